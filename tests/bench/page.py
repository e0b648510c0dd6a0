"""The HTML report of a day of captures."""

import os
import time

from support import PERFGATE
from support.browser import Browser
from support.chromium import Chromium
from support.firefox import Firefox
from support.made import rotated, ten_minutes

from .looking_back import MONDAY
from .rig import CPUS, MB, Rig


def seconds_to_choose(browser: Browser) -> float:
    """A cause, which remakes every view."""
    return float(browser.evaluate("""new Promise(done => {
        const start = performance.now();
        document.querySelector("#causes button").click();
        requestAnimationFrame(() => setTimeout(() => done((performance.now() - start) / 1000)));
    })"""))


def day_page(rig: Rig) -> None:
    """the page of 144 captures with 20 kept windows a second, against that of the first 24"""
    os.sched_setaffinity(0, CPUS[:2])
    paths = rotated(ten_minutes(rig, 20), rig.scratch / "day", 144, MONDAY)
    page = rig.scratch / "day.html"
    peaks = []
    for captures in (paths[:24], paths):
        start = time.monotonic()
        done = rig.execute("time", "-f", "%M", PERFGATE, "report", *captures, "-o", page)
        peaks.append(int(done.stderr.split()[-1]) * 1024)
        rig.say(f"{len(captures)} captures: {time.monotonic() - start:.1f} s and "
                f"{peaks[-1] / MB:.0f} MB, for a page of {page.stat().st_size / MB:.1f} MB")
    rig.judge("peak memory over that of four hours", peaks[1] / peaks[0], most=1.5)
    for kind in (Chromium, Firefox):
        browser = kind(rig.folder(kind.__name__))
        try:
            times = []
            for _ in range(3):
                start = time.monotonic()
                browser.open(page)
                times.append(time.monotonic() - start)
            assert browser.text("#chosen") == "1,728,000 kept windows" and not browser.errors
            rig.judge(f"seconds to open it in {kind.__name__}, the worst of 3", max(times), most=2)
            rig.say(f"seconds to choose a cause: {seconds_to_choose(browser):.2f}")
        finally:
            browser.close()
