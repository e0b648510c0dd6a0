"""Runs make on the CPU time that the host's tests leave idle. They mostly wait for the kernel."""

import contextlib
import os
import signal
import threading
import time
from collections.abc import Iterator, Sequence

from support import ROOT, Fixtures, Process, has

from .outcome import Listener, Outcome


def _report(name: str, make: Process, listener: Listener) -> None:
    start = time.monotonic()
    status = make.popen.wait()
    listener.ended(Outcome(name, "failed" if status else "passed", time.monotonic() - start,
                           make.stdout + make.stderr))


@contextlib.contextmanager
def making(goals: Sequence[str], listener: Listener) -> Iterator[None]:
    """The goals have one outcome, and are made by the end of the block."""
    if not goals:
        yield
        return
    with Fixtures() as fixtures:
        # Unlike nice and SCHED_IDLE, cpu.idle gives way at once to other sessions and cgroups.
        cgroup = fixtures.cgroup() if has("root") and has("cpu-cgroup") else None
        idle = cgroup.controller("cpu") / "cpu.idle" if cgroup else None
        if idle:
            idle.write_text("1")
        make = fixtures.start("make", "--silent", "--keep-going", f"-j{os.cpu_count()}", "say=",
                              *goals, cwd=ROOT, cgroup=cgroup)
        reporter = threading.Thread(target=_report, args=(f"make {' '.join(goals)}", make, listener))
        reporter.start()
        try:
            if not idle:  # It would disturb the tests' timing, so it goes first.
                reporter.join()
            yield
            if idle:
                idle.write_text("0")
            reporter.join()
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(make.pid, signal.SIGTERM)  # make then deletes half-written files.
            reporter.join()
