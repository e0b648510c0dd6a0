"""The base of every end-to-end test, and the markers that say where a test runs."""

import signal
import sqlite3
import unittest
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any, TypeVar

from .features import has
from .fixtures import Fixtures
from .machine import IN_GUEST, PATIENCE, KernelLog, enter_private_mounts

Marked = TypeVar("Marked")


def _marker(name: str, value: object) -> Callable[[Marked], Marked]:
    def mark(method_or_class: Marked) -> Marked:
        setattr(method_or_class, name, value)
        return method_or_class

    return mark


def also_in_guests(test: Marked) -> Marked:
    return _marker("marked_places", {"host", "guest"})(test)


def only_in_guests(test: Marked) -> Marked:
    """For what could harm a machine: -a, hotplug, sysctls and new kinds of kernel trigger."""
    return _marker("marked_places", {"guest"})(test)


def in_guests(*names: str) -> Callable[[Marked], Marked]:
    """It runs in each of these of runner.guest_image.GUESTS, and nowhere else."""
    def mark(test: Marked) -> Marked:
        return _marker("marked_guests", names)(only_in_guests(test))

    return mark


def on_every_kernel(test: Marked) -> Marked:
    """For what the guests' kernels differ in: even `make test` runs it on each."""
    return _marker("marked_every_kernel", True)(test)


def lengthy(test: Marked) -> Marked:
    """Only `make test-all` has the time for it."""
    return _marker("marked_lengthy", True)(test)


def needs(*features: str) -> Callable[[Marked], Marked]:
    """Skips, naming the feature, where one is missing. See features.has()."""
    def mark(test: Marked) -> Marked:
        return _marker("marked_needs", features + getattr(test, "marked_needs", ()))(test)

    return mark


def time_limit(seconds: int) -> Callable[[Marked], Marked]:
    return _marker("marked_seconds", seconds)


class TestCase(Fixtures, unittest.TestCase):
    """Adds a time limit, and a check of the kernel log. Tests in tests/kernel need root."""

    marked_places = {"host"}
    marked_guests: tuple[str, ...] = ()
    marked_every_kernel = False
    marked_lengthy = False
    marked_needs: tuple[str, ...] = ()
    marked_seconds = 60
    last_words = ""  # what the test's processes wrote to stderr
    note = ""  # printed after the test's name, such as a seed
    excuses = ""  # likewise: why it was run again
    # Counters by which a capture shows that the machine, not perfgate, spoilt a test.
    spoilers: tuple[str, ...] = ("switches_unreported",)

    def _mark(self, name: str) -> Any:
        return getattr(getattr(self, self._testMethodName), name, getattr(self, name))

    def runs_in(self, place: str) -> bool:
        return place in self._mark("marked_places")

    def is_lengthy_in(self, place: str) -> bool:
        """Emulation makes any test so, unless a guest is needed to show what it shows."""
        repeats_host = (self.runs_in("host") and not self.needs_every_kernel()
                        and all(map(has, self.features())))
        return bool(self._mark("marked_lengthy")) or (place == "guest" and repeats_host)

    def guests(self) -> tuple[str, ...]:
        return tuple(self._mark("marked_guests"))

    def needs_every_kernel(self) -> bool:
        return bool(self._mark("marked_every_kernel"))

    def features(self) -> tuple[str, ...]:
        implied = ("root", "btf") if type(self).__module__.startswith("kernel.") else ()
        return (*implied, *self.marked_needs, *self._mark("marked_needs"))

    def seconds_allowed(self) -> int:
        return int(self._mark("marked_seconds")) * PATIENCE

    def spoilt_by(self) -> str:
        """The first of the spoilers that one of the test's captures has counted, if any."""
        paths = self.scratch.rglob("*.db") if "scratch" in vars(self) else iter(())
        for path in (path for path in paths if path.is_file()):
            with suppress(sqlite3.Error), closing(sqlite3.connect(
                    f"{path.as_uri()}?mode=ro", uri=True)) as capture:
                for name, value in capture.execute("SELECT name, value FROM counters"):
                    if value and name in self.spoilers:
                        return f"{name}={value}"
        return ""

    def _time_out(self, *_: object) -> None:
        # subTest() carries on after a failure, so the rest must be cut short too.
        signal.alarm(5)
        raise AssertionError(f"the test took over {self.seconds_allowed()} s")

    def _skip_unless_able(self) -> None:
        if not IN_GUEST and not self.runs_in("host"):
            self.skipTest("runs only in a guest")
        if has("root"):
            enter_private_mounts()
        for feature in self.features():
            if not has(feature):
                self.skipTest(f"needs {feature}")

    def _undo(self) -> None:
        signal.alarm(0)
        self.last_words = "\n".join(str(process) for process in self.processes[-6:]
                                    if process.stderr)
        self.cleanups.close()

    def _callSetUp(self) -> None:
        """unittest's step before each test. Unlike setUp(), a subclass cannot forget it."""
        self._skip_unless_able()
        if has("root"):
            self.addCleanup(KernelLog().check_and_close)
        self.addCleanup(self._undo)
        signal.signal(signal.SIGALRM, self._time_out)
        signal.alarm(self.seconds_allowed())
        self.setUp()

    def assertBetween(self, value: float, low: float, high: float, detail: object = "") -> None:
        if not low <= value <= high:
            self.fail(f"{value} is not between {low} and {high}\n{detail}")

    def assertNear(self, value: float, expected: float, percent: float = 0, plus: float = 0,
                   detail: object = "") -> None:
        """VALUE is within PERCENT of EXPECTED, PLUS an absolute margin."""
        margin = abs(expected) * percent / 100 + plus
        self.assertBetween(value, expected - margin, expected + margin, detail)
