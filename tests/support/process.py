"""Child processes whose output goes to files, and waiting on conditions."""

import contextlib
import json
import os
import re
import select
import shlex
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from .machine import PATIENCE

T = TypeVar("T")
Json = dict[str, Any]
SANITIZER_REPORT = re.compile(r"(ERROR|WARNING|FATAL): \w+Sanitizer|:\d+: runtime error: ")


def wait_until(condition: Callable[[], T | None], what: str, seconds: float = 30) -> T:
    """Returns the condition's first true value. WHAT completes "timed out waiting for"."""
    start = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - start
        if waited > seconds * PATIENCE:
            raise AssertionError(f"timed out waiting for {what}")
        # Late by a twentieth at most, and a long wait costs little.
        time.sleep(min(0.002 + waited / 20, 0.05 * PATIENCE))
    return value


class Process:
    """A child in a process group of its own. ENV adds to ours; OPTIONS go to Popen."""

    def __init__(self, argv: Sequence[object], folder: Path,
                 env: Mapping[str, str] | None = None, **options: Any) -> None:
        self.argv = [str(word) for word in argv]
        logs = Path(tempfile.mkdtemp(prefix=".output-", dir=folder))
        self._stdout, self._stderr = logs / "stdout", logs / "stderr"
        with self._stdout.open("ab") as stdout, self._stderr.open("ab") as stderr:
            defaults: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": stdout,
                                        "stderr": stderr, "cwd": folder, "bufsize": 0}
            self.popen = subprocess.Popen(self.argv, env={**os.environ, **(env or {})},
                                          start_new_session=True, **(defaults | options))
        self.pid = self.popen.pid

    def __str__(self) -> str:
        status = self.popen.poll()
        state = "running" if status is None else f"status {status}"
        return f"$ {shlex.join(self.argv)}  ({state})\n{self.stderr[-4000:]}"

    @property
    def stdout(self) -> str:
        return self._stdout.read_bytes().decode(errors="surrogateescape")

    @property
    def stderr(self) -> str:
        return self._stderr.read_bytes().decode(errors="backslashreplace")

    @property
    def running(self) -> bool:
        return self.popen.poll() is None

    @property
    def status(self) -> int:
        """The exit status, or minus the signal; waits for the end."""
        if self.running:
            with open(os.pidfd_open(self.pid), "rb", buffering=0) as pidfd:
                ending = select.poll()
                ending.register(pidfd, select.POLLIN)
                if not ending.poll(120_000 * PATIENCE):
                    raise AssertionError(f"timed out waiting for {self.argv[0]} to end")
        return self.popen.wait()

    def wait(self, status: int | None = 0) -> None:
        """Waits for the end, and fails on any status but STATUS, unless that is None."""
        if self.status != status and status is not None:
            raise AssertionError(f"expected status {status} from\n{self}")

    def wait_until(self, condition: Callable[[], T | None], what: str) -> T:
        """Like wait_until(), but fails at once if the process ends first."""
        def check() -> T | None:
            ended = not self.running
            value = condition()
            if ended and not value:
                raise AssertionError(f"ended while waiting for {what}:\n{self}")
            return value

        return wait_until(check, f"{what} from {self.argv[0]}")

    def wait_for_output(self, text: str) -> None:
        self.wait_until(lambda: text in self.stderr or text in self.stdout, repr(text))

    def write(self, text: str) -> None:
        assert self.popen.stdin
        self.popen.stdin.write(text.encode(errors="surrogateescape"))

    def send(self, line: str = "") -> None:
        self.write(f"{line}\n")

    def close_stdin(self) -> None:
        if self.popen.stdin:
            self.popen.stdin.close()

    def signal(self, number: int) -> None:
        self.popen.send_signal(number)

    def kill(self) -> None:
        """Kills the process and what it left in its group."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self.popen.wait()
        self.close_stdin()

    def check_sanitizers(self) -> None:
        """The status cannot tell: a test may kill the process, or expect it to fail."""
        if report := SANITIZER_REPORT.search(self.stderr):
            raise AssertionError(f"$ {shlex.join(self.argv)}\n{self.stderr[report.start():][:8000]}")

    def log(self, event: str | None = None) -> list[Json]:
        """The JSON lines on stdout so far, as workload.h writes them; or those of one EVENT."""
        whole_lines = self.stdout.split("\n")[:-1]
        entries = [json.loads(line) for line in whole_lines if line.startswith("{")]
        return [entry for entry in entries if event in (None, entry.get("event"))]

    def wait_for_log(self, event: str, count: int = 1) -> list[Json]:
        self.wait_until(lambda: len(self.log(event)) >= count, f"{count} of {event!r}")
        return self.log(event)


class Workload(Process):
    """A program from tests/workloads, held at its wait_for_go()."""

    def breakpoints(self, only_in: Path | None = None) -> int:
        """How many bytes of the code of its own files are no longer as on disk."""
        program = Path(f"/proc/{self.pid}/exe").resolve()
        count = 0
        with open(f"/proc/{self.pid}/mem", "rb", buffering=0) as memory:
            for line in Path(f"/proc/{self.pid}/maps").read_text().splitlines():
                span, access, offset, *_, name = line.split()
                path = Path(name)
                if "x" in access and (path == only_in if only_in else path.parent == program.parent):
                    start, end = (int(edge, 16) for edge in span.split("-"))
                    code = os.pread(memory.fileno(), end - start, start)
                    count += sum(a != b for a, b in zip(code, path.read_bytes()[int(offset, 16):]))
        return count

    def go(self) -> None:
        """Lets it pass one wait_for_go()."""
        self.send()

    def finish(self, status: int | None = 0) -> None:
        """Lets it pass every wait_for_go(), and waits for its end."""
        self.close_stdin()
        self.wait(status)
