"""--count in windows that no trigger ends: exact, or null."""

import os

from support import IN_GUEST, US, also_in_guests, needs

from .scripted import PAIR, ScriptCase

# The program's own pages must not fault, however the machine reclaims memory.
WARM_UP = "lock open touch:1 work:1 other:1 sleep:1 close"
COUNTS = ("--count", "page-faults,context-switches,task-clock", "-F", 500)


class ClockEnded(ScriptCase):
    def undisturbed(self, steps, *options):
        """The script runs in real time, so that only its own sleeps take it off the CPU."""
        self.begin(f"{WARM_UP} {steps}", *options, *COUNTS)
        os.sched_setscheduler(self.script.pid, os.SCHED_FIFO, os.sched_param(1))
        self.script.finish()
        return self.recording.stop().kept()[-1]

    def timed_out(self, steps):
        window = self.undisturbed(f"open {steps} close", *PAIR, "--timeout", "200ms")
        self.assertEqual(window["end"], "timeout")
        return window

    def test_a_thread_that_is_asleep_at_the_deadline(self):
        counts = self.timed_out("touch:30 sleep:300 touch:50 sleep:1")["counts"]
        self.assertEqual(counts["page-faults"], 30)
        # Those into the first sleep, and out to perfgate's own real-time threads.
        self.assertGreaterEqual(counts["context-switches"], 1)

    @also_in_guests
    def test_a_counter_that_stands_still_at_the_deadline(self):
        window = self.timed_out("touch:30 work:300 touch:50")
        self.assertEqual(window["counts"]["page-faults"], 30)
        self.assertNear(window["counts"]["task-clock"], window["time_ns"]["running"],
                        plus=(2000 if IN_GUEST else 50) * US, detail=window)

    def test_a_counter_that_moves_at_the_deadline_is_null(self):
        window = self.undisturbed("sleep:20 open touch:30000", *PAIR[:2], "--for", "5ms")
        self.assertIsNone(window["counts"]["page-faults"], window)
        self.assertNear(window["counts"]["task-clock"], window["time_ns"]["running"],
                        plus=50 * US, detail=window)

    @also_in_guests
    @needs("two-cpus")
    def test_a_thread_that_is_running_when_the_recording_stops(self):
        # With no clock and no deadline, nothing but the stop itself reads its counter.
        self.begin(f"cpu:1 {WARM_UP} open touch:30 other:1 work:60000", *PAIR, "--count",
                   "page-faults", "-e", "major-faults", "--timeout", 0)
        self.script.go()
        self.script.wait_until(lambda: len(self.script.log("other")) == 2, "the second window")
        window = self.assertEnds(self.recording.stop(), "close", "stop")[-1]
        self.assertEqual(window["counts"]["page-faults"], 30)
