"""What the tests of the HTML report share. A class of them runs in each browser."""

import re
import shutil
import unittest
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from .browser import Browser
from .case import TestCase
from .chromium import Chromium
from .firefox import Firefox
from .fixtures import Fixtures
from .machine import MS, SECOND, US
from .made import Made, Step

Test = TypeVar("Test")

SERVE = "main|serve|"
LOCK = SERVE + "update|lock_row|futex_wait_[k]|schedule_[k]"
HOLDER = (100, 102, "holder")
BACKUP = (7, 7, "backup")
FLAME_ROW = 18
TRACK = 38
UNITS = {"ns": 1, "µs": US, "ms": MS, "s": SECOND}
# The reports' zone, and a moment at which it is 2026-01-31 14:05 there.
ZONE = "NPT-5:45"
AFTERNOON = 1_769_847_600 * SECOND


def nanoseconds(text: str) -> float:
    """The first duration in TEXT."""
    found = re.search(r"([\d.]+) (ns|µs|ms|s)\b", text)
    assert found, f"no duration in {text!r}"
    return float(found[1]) * UNITS[found[2]]


def made_server(fixtures: Fixtures) -> Made:
    """Kept: 6 SELECTs of 10 to 15 ms, 2 UPDATEs of 100 and 200 ms, and an abandoned window."""
    made = Made(fixtures, after=2 * MS, slower_than=10 * MS, started_realtime=AFTERNOON)
    unsampled = Step("unsampled", 2 * MS)
    for at in range(6):
        made.steps(at * SECOND, [unsampled, Step("running", 2 * MS, SERVE + "parse"),
                                 Step("running", (6 + at) * MS, SERVE + "select|sort", faults=5)],
                   "SELECT")
    for at, blocked in ((7, 80), (9, 180)):
        made.steps(at * SECOND, [unsampled, Step("running", 2 * MS, SERVE + "parse"),
                                 Step("blocked", blocked * MS, LOCK, HOLDER),
                                 Step("runnable", 6 * MS, LOCK, BACKUP),
                                 Step("running", 10 * MS, SERVE + "update|write", faults=10)],
                   "UPDATE", thread=(100, 103, "worker"))
    made.steps(10 * SECOND, [Step("blocked", 50 * MS, SERVE + "give_up")], end="abandoned")
    for at in range(4):
        made.steps(at * SECOND + 500 * MS, [Step("running", 4 * MS, SERVE + "parse"),
                                            Step("running", MS, SERVE + "cache_hit")],
                   baseline=1)
    for duration in range(300 * US, 900 * US, 20 * US):
        made.totals(windows_too_fast=100, duration=duration)
    return made.finish(time=11 * SECOND)


def browsers_differ(test: Test) -> Test:
    """In what it tests, so `make test` runs it in Firefox too. There the others are lengthy."""
    setattr(test, "marked_browsers_differ", True)
    return test


class PageCase(TestCase):
    marked_seconds = 180  # A browser gets only the CPU time that recording tests leave.
    program: str
    launch: Callable[[Path], Browser]
    page: Browser
    server: Made

    @classmethod
    def setUpClass(cls) -> None:
        if not shutil.which(cls.program):
            raise unittest.SkipTest(f"needs {cls.program}")
        shared = cls.enterClassContext(Fixtures())
        cls.server = made_server(shared)
        cls.page = cls.launch(shared.folder("browser"))
        cls.addClassCleanup(cls.page.close)

    def tearDown(self) -> None:
        self.page.settle()
        self.assertEqual(self.page.errors, [])
        self.assertEqual(self.page.requests, [])

    def open(self, *arguments: object, **options: Any) -> Browser:
        self.path = self.scratch / f"report-{len(self.processes)}.html"
        self.perfgate("report", *(arguments or [self.server.path]), "-o", self.path,
                      env={"TZ": ZONE})
        self.page.open(self.path, **options)
        self.assertEqual(self.page.errors, [])
        return self.page

    def rows(self, table: str) -> list[list[str]]:
        return self.page.each(f"{table} .row", "[...it.children].map(cell => cell.textContent)")

    def column(self, table: str, title: str) -> list[str]:
        index = self.page.texts(f"{table} [role=columnheader]").index(title)
        return [row[index] for row in self.rows(table)]

    def ids(self) -> list[int]:
        """Of the windows in the table."""
        return [int(uid.split("-")[1]) for uid in self.column("#windows", "Uid")]

    def picked(self) -> str:
        """Such as "8: 200 ms"."""
        return self.page.text("#picked").partition("-")[2]

    def figures(self) -> dict[str, str]:
        return dict(zip(self.page.texts("#figures dt"), self.page.texts("#figures dd")))

    def assertShows(self, selector: str, ns: float) -> None:
        """To the three digits that the page gives."""
        text = self.page.text(selector)
        self.assertNear(nanoseconds(text), ns, percent=0.51, detail=text)

    def assertFiguresAgree(self, report: dict[str, Any], seen: str = "windows") -> None:
        figures = self.figures()
        self.assertEqual(figures[seen], f"{report['windows']['seen']:,}")
        for name, key in (("median", "p50"), ("p99", "p99"), ("p99.9", "p999"), ("max", "max")):
            self.assertNear(nanoseconds(figures[name]), report["duration_ns"][key], percent=0.51,
                            detail=figures)

    def type_in(self, selector: str, text: str) -> None:
        self.page.click(selector, 0.2)
        self.page.type(text)

    def enter(self, selector: str, text: str) -> None:
        self.type_in(selector, text)
        self.page.press("Enter")

    def tab_to(self, name: str) -> None:
        for _ in range(40):
            self.page.press("Tab")
            if self.page.evaluate("document.activeElement.id") == name:
                return
        self.fail(f"Tab never reaches {name}")

    def choose(self, menu: str, *keys: str) -> None:
        self.page.evaluate(f"document.querySelector('{menu}').focus()")
        self.page.press(*keys)


class InChromium:
    program = "chromium"
    launch: Callable[[Path], Browser] = Chromium


class InFirefox:
    program = "firefox-esr"
    launch: Callable[[Path], Browser] = Firefox
    _testMethodName: str

    def is_lengthy_in(self, _: str) -> bool:
        return not hasattr(getattr(self, self._testMethodName), "marked_browsers_differ")
