"""Debian's Redis and PostgreSQL, each from a private copy of its binary, on a unix socket.

With tcp=True they also listen on `port`, on loopback.
"""

import json
import re
import shutil
import signal
import subprocess
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .ports import LOOPBACK, reserve_port
from .process import Process

if TYPE_CHECKING:
    from .fixtures import Fixtures

POSTGRES_BIN = Path("/usr/lib/postgresql/15/bin")


class Redis:
    def __init__(self, fixtures: "Fixtures", tcp: bool = False, **options: Any) -> None:
        self._fixtures = fixtures
        self.port = reserve_port(fixtures.cleanups) if tcp else 0
        folder = fixtures.folder("redis")
        self.binary = Path(shutil.copy("/usr/bin/redis-server", folder))
        self.socket = folder / "socket"
        self.server = fixtures.start(
            self.binary, "--bind", LOOPBACK, "--port", self.port, "--unixsocket", self.socket,
            "--dir", folder, "--save", "", "--enable-debug-command", "yes", **options)
        self.pid = self.server.pid
        self.server.wait_for_output("ready to accept connections")

    def command(self, *words: object) -> Any:
        reply = self._fixtures.execute("redis-cli", "-s", self.socket, "-e", "--json", *words)
        return json.loads(reply.stdout)

    def info(self, section: str) -> str:
        return self._fixtures.execute("redis-cli", "-s", self.socket, "INFO", section).stdout

    def benchmark(self, *options: object) -> Process:
        return self._fixtures.start("redis-benchmark", "-s", self.socket, "-q", *options)

    def slowlog(self) -> list[tuple[str, int]]:
        """(command, nanoseconds), oldest first."""
        entries = reversed(self.command("SLOWLOG", "GET", -1))
        return [(" ".join(entry[3]), entry[2] * 1000) for entry in entries]


class Postgres:
    """It logs the duration of every statement."""

    def __init__(self, fixtures: "Fixtures", tcp: bool = False, **options: Any) -> None:
        self._fixtures = fixtures
        self.port = reserve_port(fixtures.cleanups) if tcp else 0
        self.folder = fixtures.folder("postgres")
        shutil.chown(self.folder, "nobody")
        self.binary = Path(shutil.copy(POSTGRES_BIN / "postgres", self.folder))
        data = self.folder / "data"
        fixtures.execute(POSTGRES_BIN / "initdb", "--no-sync", "--no-locale", "--auth=trust",
                         "--username=postgres", data, user="nobody")
        settings = [f"listen_addresses={LOOPBACK if tcp else ''}", "fsync=off", "autovacuum=off",
                    "jit=off", "log_min_duration_statement=0", "log_line_prefix=%p "]
        port = ["-p", str(self.port)] if tcp else []
        self.server = fixtures.start(self.binary, "-D", data, "-k", self.folder, *port,
                                     *(f"--{setting}" for setting in settings),
                                     user="nobody", **options)
        self.pid = self.server.pid
        self.connection = ["-h", str(self.folder), "-U", "postgres", *port]
        fixtures.cleanups.callback(self._shut_down)
        self.server.wait_for_output("ready to accept connections")

    def _shut_down(self) -> None:
        # Backends leave the process group, and SIGKILL would leak the shared memory.
        self.server.signal(signal.SIGQUIT)
        self.server.wait(None)

    def session(self, *options: object) -> Process:
        """A psql that stays connected: send() it statements."""
        return self._fixtures.start(POSTGRES_BIN / "psql", *self.connection, "-XAtq", *options)

    def query(self, *statements: str, status: int = 0) -> str:
        """Runs the statements in a new backend."""
        psql = self.session(*(f"--command={statement}" for statement in statements))
        psql.wait(status)
        return psql.stdout.strip()

    def pgbench(self, *options: object) -> Process:
        return self._fixtures.start(POSTGRES_BIN / "pgbench", *self.connection, *options,
                                    "postgres", stdin=subprocess.DEVNULL)

    def logged(self) -> list[tuple[int, str, int]]:
        """(backend pid, statement, nanoseconds), in the order that they ended."""
        rows = re.findall(r"^(\d+) LOG:  duration: ([\d.]+) ms  statement: (.*)$",
                          self.server.stderr, re.MULTILINE)
        return [(int(pid), sql, round(float(ms) * 1e6)) for pid, ms, sql in rows]
