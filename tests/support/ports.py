"""Ports on loopback for the servers that tests start."""

import contextlib
import socket
from pathlib import Path

LOOPBACK = "127.0.0.1"
LISTENING = "0A"


def reserve_port(cleanups: contextlib.ExitStack) -> int:
    """A port that the kernel gives to nobody else, and that a server with SO_REUSEADDR can bind."""
    holder = cleanups.enter_context(socket.socket())
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind((LOOPBACK, 0))
    return int(holder.getsockname()[1])


def is_listening(port: int) -> bool:
    rows = [line.split() for table in Path("/proc/net").glob("tcp*")
            for line in table.read_text().splitlines()]
    return any(row[1].endswith(f":{port:04X}") and row[3] == LISTENING for row in rows)
