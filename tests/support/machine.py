"""Where the tests run: paths, private mounts and the kernel log."""

import ctypes
import functools
import os
import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("BUILD", "build")
PERFGATE = BUILD / "perfgate"
IN_GUEST = "PERFGATE_GUEST" in os.environ
SANITIZED = "PERFGATE_SANITIZED" in os.environ
IN_BACKGROUND = "PERFGATE_IN_BACKGROUND" in os.environ
# Stretches every deadline, for CPUs that are emulated or that others may take for a while.
PATIENCE = 5 if IN_BACKGROUND else 3 if IN_GUEST else 1

US = 1_000
MS = 1_000_000
SECOND = 1_000_000_000

CLONE_NEWNS = 0x20000
KERNEL_TROUBLE = re.compile(
    r"WARNING:|BUG:|Oops|Kernel panic|general protection fault[,:]|LOCKUP|soft lockup"
    r"|detected stall|blocked for more than|unchecked MSR|UBSAN:|refcount_t:"
)


def workload_path(name: str) -> Path:
    """The program built from tests/workloads/NAME.c."""
    return BUILD / "tests" / "workloads" / name


def runtime_path(name: str) -> Path:
    """Where a line of scripts/runtimes.txt is installed. The sanitized builds share these."""
    return (BUILD.parent if SANITIZED else BUILD) / "runtimes" / name


def mount_points(kind: str, option: str | None = None) -> list[Path]:
    rows = (line.split() for line in Path("/proc/self/mounts").read_text().splitlines())
    return [Path(row[1]) for row in rows
            if row[2] == kind and (option is None or option in row[3].split(","))]


@functools.cache
def enter_private_mounts() -> None:
    """Gives this process and its children mounts of their own, with tracefs and an empty bpffs."""
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNS):
        raise OSError(ctypes.get_errno(), "cannot make a mount namespace")
    subprocess.run(["mount", "--make-rprivate", "/"], check=True)
    subprocess.run(["mount", "-t", "bpf", "bpf", "/sys/fs/bpf"], check=True)
    if Path("/sys/kernel/tracing") not in mount_points("tracefs"):
        subprocess.run(["mount", "-t", "tracefs", "tracefs", "/sys/kernel/tracing"], check=True)


class KernelLog:
    """What the kernel logs from now on."""

    def __init__(self) -> None:
        self._fd = os.open("/dev/kmsg", os.O_RDONLY | os.O_NONBLOCK)
        os.lseek(self._fd, 0, os.SEEK_END)

    def _lines(self) -> list[str]:
        lines: list[str] = []
        while True:
            try:
                record = os.read(self._fd, 8192).decode(errors="replace")
            except BlockingIOError:
                return lines
            except BrokenPipeError:  # The oldest records were overwritten.
                continue
            lines.append(record.partition(";")[2].partition("\n")[0])

    def check_and_close(self) -> None:
        lines = self._lines()
        os.close(self._fd)
        if any(KERNEL_TROUBLE.search(line) for line in lines):
            raise AssertionError("the kernel logged trouble:\n" + "\n".join(lines))
