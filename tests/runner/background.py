"""Runs what measures no time on the CPU time that the other tests leave idle: they mostly wait."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence

from support import ROOT, Fixtures, Process, has

from . import relay
from .outcome import Listener, Outcome


def _hear(child: Process, listener: Listener) -> None:
    assert child.popen.stdout
    for line in child.popen.stdout:
        if isinstance(message := relay.parse(line.decode(errors="replace")), Outcome):
            listener.ended(message)
    if child.popen.wait():
        listener.ended(Outcome("background", "failed", 0, str(child)))


@contextlib.contextmanager
def running(arguments: Sequence[str], listener: Listener) -> Iterator[None]:
    """tests/run with these ARGUMENTS has ended by the end of the block."""
    with Fixtures() as fixtures:
        # Unlike nice and SCHED_IDLE, cpu.idle gives way at once to other sessions and cgroups.
        cgroup = fixtures.cgroup() if has("root") and has("cpu-cgroup") else None
        idle = cgroup.controller("cpu") / "cpu.idle" if cgroup else None
        if idle:
            idle.write_text("1")
        child = fixtures.start(sys.executable, "-B", ROOT / "tests" / "run", *arguments, cwd=ROOT,
                               cgroup=cgroup, stdout=subprocess.PIPE,
                               env={"PERFGATE_IN_BACKGROUND": "1"})
        hearer = threading.Thread(target=_hear, args=(child, listener))
        hearer.start()
        try:
            if not idle:  # It would disturb the other tests' timing, so it goes first.
                hearer.join()
            yield
            if idle:
                idle.write_text("0")
            hearer.join()
        finally:
            if idle:
                idle.write_text("0")
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGTERM)  # Tests clean up, and make deletes half-files.
            hearer.join()
