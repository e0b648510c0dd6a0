"""Finds and runs the unittest modules in tests/kernel and tests/tools."""

import importlib
import signal
import time
import traceback
import unittest
from collections.abc import Iterator, Sequence
from typing import Any

from support import ROOT, TestCase
from support.machine import IN_GUEST, PATIENCE

from .outcome import Listener, Outcome, Status, selected

ATTEMPTS = 1 if IN_GUEST else 3


def name_of(test: unittest.TestCase) -> str:
    """Such as kernel/test_windows.Endings.test_timeout."""
    return test.id().replace(".", "/", 1)


def _flatten(suite: unittest.TestSuite) -> Iterator[unittest.TestCase]:
    for item in suite:
        yield from _flatten(item) if isinstance(item, unittest.TestSuite) else [item]


def all_modules() -> list[str]:
    return [f"{folder}.{path.stem}" for folder in ("tools", "kernel")
            for path in sorted(ROOT.glob(f"tests/{folder}/test_*.py"))]


def find(modules: Sequence[str], filters: Sequence[str],
         listener: Listener) -> list[unittest.TestCase]:
    tests: list[unittest.TestCase] = []
    for module in modules:
        try:
            suite = unittest.TestLoader().loadTestsFromModule(importlib.import_module(module))
        except Exception:  # A module that does not load is a failure, and the rest still run.
            name = module.replace(".", "/")
            if selected(name, filters) or any(name.split("/")[1] in text for text in filters):
                listener.ended(Outcome(name, "failed", 0, traceback.format_exc()))
            continue
        tests += [test for test in _flatten(suite) if selected(name_of(test), filters)]
    return tests


def runs_in(test: unittest.TestCase, place: str) -> bool:
    return test.runs_in(place) if isinstance(test, TestCase) else place == "host"


def guests_of(test: unittest.TestCase) -> tuple[str, ...]:
    return test.guests() if isinstance(test, TestCase) else ()


def records(test: unittest.TestCase) -> bool:
    return isinstance(test, TestCase) and "btf" in test.features()


def _limit_class_fixtures() -> None:
    """They run between tests, where no test's own limit holds."""
    def time_out(*_: object) -> None:
        raise AssertionError("setting a class up, or tearing it down, took too long")

    signal.signal(signal.SIGALRM, time_out)
    signal.alarm(120 * PATIENCE)


class _Result(unittest.TestResult):
    """Gives the listener one outcome for each test, however many parts of it failed."""

    def __init__(self, listener: Listener, may_repeat: bool) -> None:
        super().__init__()
        self.repeats: list[unittest.TestCase] = []
        self._listener = listener
        self._may_repeat = may_repeat
        self._excuse = ""
        self._start = 0.0

    def _look_for_excuse(self, test: unittest.TestCase, error: Any) -> None:
        """A failure arrives before the test's captures are deleted."""
        if self._may_repeat and not self._excuse and isinstance(test, TestCase):
            if spoiler := test.spoilt_by():
                failure = str(error[1]).partition("\n")[0]
                self._excuse = f"[repeated for {spoiler}, after: {failure[:80]}]"

    def _repeat(self, test: unittest.TestCase) -> None:
        fresh = type(test)(test.id().rpartition(".")[2])
        assert isinstance(fresh, TestCase)
        fresh.excuses = getattr(test, "excuses") + self._excuse
        self.repeats.append(fresh)
        self.errors, self.failures, self._excuse = [], [], ""

    def _report(self, test: unittest.TestCase, seconds: float) -> None:
        status: Status = "passed"
        detail = ""
        if problems := self.errors + self.failures:
            status = "failed"
            detail = "".join(text if part is test else f"{part}\n{text}" for part, text in problems)
            detail += getattr(test, "last_words", "")
        elif self.skipped:
            status, detail = "skipped", self.skipped[0][1]
        self.errors, self.failures, self.skipped = [], [], []
        note = getattr(test, "note", "") + getattr(test, "excuses", "")
        self._listener.ended(Outcome(name_of(test), status, seconds, detail, note))

    def startTest(self, test: unittest.TestCase) -> None:
        super().startTest(test)
        signal.alarm(0)
        self._start = time.monotonic()
        self._listener.started(name_of(test),
                               test.seconds_allowed() if isinstance(test, TestCase) else 60)

    def stopTest(self, test: unittest.TestCase) -> None:
        super().stopTest(test)
        if self._excuse:
            self._repeat(test)
        else:
            self._report(test, time.monotonic() - self._start)
        self._start = 0
        _limit_class_fixtures()

    def addFailure(self, test: unittest.TestCase, err: Any) -> None:
        super().addFailure(test, err)
        self._look_for_excuse(test, err)

    def addSubTest(self, test: unittest.TestCase, subtest: unittest.TestCase, err: Any) -> None:
        super().addSubTest(test, subtest, err)
        if err:
            self._look_for_excuse(test, err)

    # What setUpClass() raises arrives between tests.
    def addError(self, test: unittest.TestCase, err: Any) -> None:
        super().addError(test, err)
        self._look_for_excuse(test, err)
        if not self._start:
            self._report(test, 0)

    def addSkip(self, test: unittest.TestCase, reason: str) -> None:
        super().addSkip(test, reason)
        if not self._start:
            self._report(test, 0)


def run(tests: Sequence[unittest.TestCase], listener: Listener) -> None:
    _limit_class_fixtures()
    try:
        for attempts_left in reversed(range(ATTEMPTS)):
            result = _Result(listener, attempts_left > 0)
            unittest.TestSuite(tests).run(result)
            tests = result.repeats
    except KeyboardInterrupt:
        for test in tests:
            test.doCleanups()
            test.doClassCleanups()
        raise
    finally:
        signal.alarm(0)
