"""A QEMU guest that runs one shell command: software emulation, and no network."""

import argparse
import contextlib
import os
import select
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from support import ROOT
from support.machine import KERNEL_TROUBLE

from . import monitor
from .guest_image import GUESTS, KERNELS, Architecture, kernel_image, write_initramfs

BOOT_SECONDS = 180
# Emulated timers run late on a busy host, so the kernel must not judge its clocks by them.
KERNEL_OPTIONS = ("loglevel=5 panic=-1 oops=panic softlockup_panic=1 "
                  "no_timer_check tsc=reliable mitigations=off cryptomgr.notests "
                  "unknown_nmi_panic panic_print=0x40")
LAST_WORDS_SECONDS = 30
# While one emulated CPU patches kernel code, QEMU 7.2 can keep a stale breakpoint in its cache.
# Linux 6.12 then oopses, and 6.1 retries the instruction for ever. Flipping kernel.sched_schedstats
# in a loop shows it within seconds, with no perfgate.
STALE_CODE = "QEMU ran stale code"
STALE_CODE_OOPS = "int3: 0000 [#1]"
LOOK_SECONDS = 8  # Well before the kernel would call it a soft lockup.


def _serial_options(architecture: Architecture) -> list[str]:
    device = architecture.serial_device
    return ["-serial", "file:console",
            "-chardev", "stdio,id=output", "-device", f"{device},chardev=output",
            "-chardev", "file,id=status,path=status", "-device", f"{device},chardev=status"]


class Guest:
    def __init__(self, name: str, command: str, extras: Sequence[Path] = ()) -> None:
        machine = GUESTS[name]
        architecture = KERNELS[machine.kernel].architecture
        console, output, status = architecture.ports
        self._temporary = tempfile.TemporaryDirectory(prefix="perfgate-guest-")
        self._folder = Path(self._temporary.name)
        self._monitor = self._folder / "monitor"
        job = (f"cd {shlex.quote(str(ROOT))}\nexport BUILD={shlex.quote(str(architecture.build))}\n"
               f'PATH="$BUILD:$BUILD/tests/workloads:$PATH"\n{command}\n')
        initramfs = write_initramfs(self._folder, architecture, job, [*machine.extras, *extras])
        self._qemu = subprocess.Popen(
            ["setpriv", "--pdeathsig", "KILL", *architecture.qemu, "-accel", machine.accelerator,
             "-smp", str(machine.cpus), "-m", "1536", "-nic", "none", "-nodefaults",
             "-display", "none", "-no-reboot",
             "-kernel", kernel_image(machine.kernel), "-initrd", initramfs, "-append",
             f"console={console} {KERNEL_OPTIONS} {machine.options} OUTPUT={output} STATUS={status}",
             *_serial_options(architecture),
             "-monitor", "unix:monitor,server=on,wait=off"],
            cwd=self._folder, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
        self._deadline = 0.0
        self._is_stale = False
        self.allow(BOOT_SECONDS)

    def __enter__(self) -> "Guest":
        return self

    def __exit__(self, *exception: object) -> None:
        with self._qemu:
            self._qemu.kill()
        self._temporary.cleanup()

    def allow(self, seconds: float) -> None:
        """The guest counts as hung after SECONDS from now."""
        self._deadline = time.monotonic() + seconds

    def _wait_for_output(self, fd: int) -> bool:
        while not self._is_stale and (left := self._deadline - time.monotonic()) > 0:
            if select.select([fd], [], [], min(left, LOOK_SECONDS))[0]:
                return True
            self._is_stale = monitor.runs_stale_breakpoint(self._monitor)
        return False

    def lines(self) -> Iterator[str]:
        """The command's output, until the guest powers off, dies or hangs."""
        assert self._qemu.stdout
        fd, rest = self._qemu.stdout.fileno(), b""
        while self._wait_for_output(fd):
            if not (chunk := os.read(fd, 65536)):
                break
            *lines, rest = (rest + chunk).split(b"\n")
            yield from (line.decode(errors="replace") for line in lines)
        if rest:
            yield rest.decode(errors="replace")

    def _port(self, name: str) -> str:
        path = self._folder / name
        return path.read_text(errors="replace") if path.exists() else ""

    @property
    def status(self) -> int | None:
        """The command's exit status, or None if it never ended."""
        text = self._port("status").strip()
        return int(text) if text else None

    def _force_panic(self) -> None:
        """Has the kernel of a hung guest log each CPU's stack."""
        monitor.ask(self._monitor, "nmi")
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._qemu.wait(LAST_WORDS_SECONDS)

    def trouble(self) -> str | None:
        """What went wrong with the guest itself, with the end of its kernel's log."""
        if self._is_stale or STALE_CODE_OOPS in self._port("console"):
            return STALE_CODE
        if self.status is None:
            self._force_panic()
            last_words = self._port("console")[-16000:]
            return f"the guest hung or died; its kernel's last words:\n{last_words}"
        console = self._port("console")
        if found := KERNEL_TROUBLE.search(console):
            return f"the kernel logged trouble:\n{console[max(0, found.start() - 500):][:8000]}"
        return None


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="tests/guest/run",
        description="Runs a shell command as root in a fresh guest, in a copy of this folder, with "
        "perfgate, the workloads, bpftool, perf and python3 on its PATH. Exits with the command's "
        "status, or 125 if the guest hangs or its kernel logs trouble.")
    parser.add_argument("guest", choices=GUESTS)
    parser.add_argument("command")
    parser.add_argument("--add", metavar="PATH", type=Path, action="append", default=[],
                        help="also copy in this file or folder, with the libraries that it needs")
    parser.add_argument("--seconds", type=float, default=120, help="give up after this long")
    arguments = parser.parse_args()
    extras = [Path(os.path.abspath(path)) for path in arguments.add]
    with Guest(arguments.guest, arguments.command, extras) as guest:
        guest.allow(arguments.seconds)
        for line in guest.lines():
            print(line, flush=True)
        if trouble := guest.trouble():
            print(trouble, file=sys.stderr)
            return 125
        return guest.status or 0
