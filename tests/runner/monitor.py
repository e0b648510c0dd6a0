"""Looking at a guest's CPUs from outside, through QEMU's monitor."""

import contextlib
import re
import socket
from pathlib import Path

PROMPT = b"(qemu) "
INTERRUPT_FLAG = 0x200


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


def all_cpus_ignore_interrupts(monitor: Path) -> bool:
    flags = re.findall(r"RFL=(\w+)", ask(monitor, "info registers -a"))
    return bool(flags) and not any(int(each, 16) & INTERRUPT_FLAG for each in flags)
