"""Windows keep their durations, times of day and uids when the machine sleeps or its clock is set."""

import time
from datetime import UTC, datetime
from pathlib import Path

from support import MS, SECOND, in_guests, lengthy, time_limit

from .scripted import SYSCALL_PAIR, ScriptCase

# The alarm must not ring before the machine is asleep.
SLEEP_SECONDS = 8
HOUR = 3600 * SECOND


def typed(realtime):
    return datetime.fromtimestamp(realtime / SECOND, UTC).isoformat()


def slept_ns():
    return time.clock_gettime_ns(time.CLOCK_BOOTTIME) - time.monotonic_ns()


@in_guests("desktop")
@lengthy
@time_limit(120)
class Suspend(ScriptCase):
    def setUp(self):
        self.group = self.cgroup()
        self.recording = self.record("--cgroup", self.group, *SYSCALL_PAIR, "-F", 200,
                                     "--timeout", "300s")

    def kept_of(self, script, *options):
        return [window for window in self.recording.capture.json(*options)["kept"]
                if window["pid"] == script.pid]

    def make_window(self, cpu=0):
        """Returns it as first reported, with the times of day between which it lay."""
        script = self.workload("script", f"cpu:{cpu} go getppid other:100 getsid", cgroup=self.group)
        start = time.time_ns()
        script.finish()
        end = time.time_ns()
        [window] = self.recording.wait_until(lambda: self.kept_of(script), "its window")
        return script, window, start, end

    def test_a_suspend_and_a_clock_that_is_set_back(self):
        across = self.workload("script", "cpu:0 getppid go getsid", cgroup=self.group)
        made = [self.make_window()]
        before = slept_ns()
        Path("/sys/class/rtc/rtc0/wakealarm").write_text(f"+{SLEEP_SECONDS}")
        Path("/sys/power/mem_sleep").write_text("deep")
        Path("/sys/power/state").write_text("mem")
        self.assertGreater(slept_ns() - before, SECOND)
        # The suspend took this CPU offline. A commit comes only once its rings have been renewed.
        self.make_window()
        made.append(self.make_window(cpu=1))
        across.finish()
        self.recording.wait_until(lambda: self.kept_of(across), "the window across the suspend")
        time.clock_settime_ns(time.CLOCK_REALTIME, time.time_ns() - HOUR)
        self.make_window()
        made.append(self.make_window())
        capture = self.recording.stop()

        self.assertLasts(*self.kept_of(across), *across.log("getppid"), *across.log("getsid"))
        for script, window, start, end in made:
            self.assertLasts(window, *script.log("getppid"), *script.log("getsid"))
            opened = datetime.fromisoformat(window["started"]).timestamp() * SECOND
            self.assertBetween(opened, start - MS, end)
            self.assertTrue(capture.folded("--window", window["uid"]).weight("other_work"))
            found = capture.json("--since", typed(start), "--until", typed(end))["kept"]
            self.assertEqual([(it["uid"], it["started"]) for it in found],
                             [(window["uid"], window["started"])])
