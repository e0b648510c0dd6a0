"""Drives tests/workloads/variables."""

import socket
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

from support import workload_path
from support.fixtures import Fixtures
from support.recording import Capture

VARIABLES = workload_path("variables")
SHIFTED = workload_path("variables-shifted")


class Visitor:
    def __init__(self, fixtures: Fixtures, *argv: Any, **options: Any) -> None:
        self.process = fixtures.workload(*(argv or [VARIABLES]), **options)
        self.pid = self.process.pid
        self._socket = fixtures.scratch / f"{self.pid}.socket"

    def _await(self, event: str, *lines: str) -> None:
        before = len(self.process.log(event))
        self.process.write("".join(f"{line}\n" for line in lines))
        self.process.wait_for_log(event, before + len(lines))

    def do(self, *lines: str) -> None:
        self._await("done", *lines)

    def become(self, program: Path) -> None:
        self._await("ready", f"exec {program}")

    def request(self, target: str = "/") -> None:
        """Has it listen, and answer one."""
        done = len(self.process.log("done"))
        self._await("listening", f"serve {self._socket}")
        with socket.socket(socket.AF_UNIX) as client:
            client.connect(str(self._socket))
            client.sendall(f"GET {target} HTTP/1.1\r\n\r\n".encode())
            while client.recv(4096):
                pass
        self.process.wait_for_log("done", done + 1)


def matches(capture: Capture) -> dict[str, int]:
    """How often each opening probe has met its condition."""
    with closing(sqlite3.connect(f"file:{capture.path}?mode=ro", uri=True)) as database:
        return dict(database.execute("SELECT probe, matches FROM triggers WHERE opens"))
