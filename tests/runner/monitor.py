"""Looking at a guest's CPUs from outside, through QEMU's monitor."""

import contextlib
import re
import socket
import time
from pathlib import Path

PROMPT = b"(qemu) "


def ask(monitor: Path, command: str) -> str:
    """Returns QEMU's answer, or as much as it gave before it ended."""
    answer = b""
    with socket.socket(socket.AF_UNIX) as connection, contextlib.suppress(OSError):
        connection.settimeout(10)
        connection.connect(str(monitor))
        connection.sendall(command.encode() + b"\n")
        while answer.count(PROMPT) < 2 and (chunk := connection.recv(65536)):
            answer += chunk
    return answer.decode(errors="replace")


def _kernel_breakpoints_hit(monitor: Path) -> set[str]:
    """Their addresses, over a moment."""
    log = monitor.with_name("interrupts")
    log.write_bytes(b"")
    ask(monitor, f"logfile {log}")
    ask(monitor, "log int")
    time.sleep(0.05)
    ask(monitor, "log none")
    return set(re.findall(r"v=03 .*cpl=0 .*pc=(\w+)", log.read_text()))


def runs_stale_breakpoint(monitor: Path) -> bool:
    """Whether a CPU keeps hitting a breakpoint that is no longer in the guest's memory."""
    removed = {address for address in _kernel_breakpoints_hit(monitor)
               if re.search(r": 0x(?!cc)", ask(monitor, f"x/1bx 0x{address}"))}
    return bool(removed and removed & _kernel_breakpoints_hit(monitor))
