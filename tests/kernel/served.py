"""tests/workloads/socket_server.c, clients of it, and the windows that their requests became."""

import re
import socket
import sqlite3
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from support import Capture, Fixtures, Workload
from support.process import Json


@dataclass(frozen=True)
class Listener:
    family: socket.AddressFamily
    address: str | tuple[str, int]
    name: str  # as perfgate should spell it
    thread: int


class Server:
    def __init__(self, fixtures: Fixtures, **options: object) -> None:
        self.fixtures = fixtures
        self.process: Workload = fixtures.workload("socket_server", **options)
        self.pid = self.process.pid

    def listen(self, where: str = "127.0.0.1", options: str = "") -> Listener:
        """WHERE may be "unix" for a new path."""
        count = len(self.process.log("listening"))
        if where == "unix":
            where = str(self.fixtures.scratch / f"{self.pid}-{count}.sock")
        self.process.send(f"{where} {options}")
        entry = self.process.wait_for_log("listening", count + 1)[-1]
        port, thread = entry["port"], entry["tid"]
        if not port:
            return Listener(socket.AF_UNIX, re.sub("^@", "\0", where), where, thread)
        if ":" in where:
            return Listener(socket.AF_INET6, (where, port), f"[{where}]:{port}", thread)
        name = f"{where.replace('0.0.0.0', '')}:{port}"
        return Listener(socket.AF_INET, ("127.0.0.1", port), name, thread)

    def served(self, name: str) -> Json:
        """Waits for what the server logs of the request NAME."""
        return self.process.wait_until(
            lambda: [entry for entry in self.process.log("request") if entry["name"] == name],
            f"the request {name}")[0]


class Client:
    def __init__(self, listener: Listener, channel: socket.socket | None = None) -> None:
        self.listener = listener
        self.socket = channel or socket.socket(listener.family)
        self.socket.settimeout(60)
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
        if listener.family != socket.AF_UNIX:
            self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket.connect(listener.address)
        self.reader = self.socket.makefile("rb")

    def send(self, data: str) -> int:
        """Returns the time just before."""
        before = time.monotonic_ns()
        self.socket.sendall(data.encode())
        return before

    def get(self, target: str) -> int:
        return self.send(f"GET /{target} HTTP/1.1\r\nHost: test\r\n\r\n")

    def read_reply(self) -> None:
        length = -1
        while (line := self.reader.readline()) != b"\r\n":
            assert line, "the server closed the connection"
            if line.startswith(b"Content-Length"):
                length = int(line.split()[1])
        self.reader.read(length)

    def fetch(self, target: str) -> int:
        before = self.get(target)
        self.read_reply()
        return before

    def close(self) -> None:
        self.reader.close()
        self.socket.close()


@dataclass
class Window:
    """A row of the capture, with times by CLOCK_MONOTONIC."""

    id: int
    label: str
    start: int
    end: int
    ended_by: str
    tid: int
    gave_up: int
    status: int | None
    client_ns: int
    baseline: int


def query(path: Path, sql: str) -> list[tuple[object, ...]]:
    with closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as database:
        return database.execute(sql).fetchall()


def windows_of(capture: Capture) -> list[Window]:
    rows = query(capture.path, """
        SELECT w.id, label, value + start_ns, value + start_ns + duration_ns, ended_by, tid,
               gave_up, status, client_ns, baseline
        FROM windows w JOIN threads t ON t.id = w.thread, settings
        WHERE name = 'started_monotonic_ns' ORDER BY start_ns""")
    return [Window(*row) for row in rows]  # type: ignore[arg-type]
