"""The default pacer samples fairly, whatever the target's rhythm or priority."""

import os

from support import TestCase


class RealTimeTarget(TestCase):
    REQUESTS = 12

    def sampled_share(self, priority, *options, shares_cpu=False):
        """The percentage of the work after each sleep that samples account for."""
        workload = self.workload("real_time", priority, self.REQUESTS)
        prefix = ("taskset", "-c", max(os.sched_getaffinity(0))) if shares_cpu else ()
        recording = self.record("-p", workload.pid, "--during", "func:request", "--budget", "none",
                                *options, prefix=prefix)
        workload.finish()
        capture = recording.stop()
        self.assertEqual(len(capture.kept()), self.REQUESTS)
        profile = capture.folded("--event", "cpu-clock").sampled()
        return 100 * profile.weight("after_sleep") / workload.log("total")[0]["after_sleep"]

    def test_a_sampled_context_switch_does_not_stop_the_clock(self):
        self.assertGreater(self.sampled_share(50, "-e", "cpu-clock,context-switches"), 85)

    def test_the_pacer_outranks_a_target_on_its_only_cpu(self):
        self.assertGreater(self.sampled_share(98, "--scope", "process", shares_cpu=True), 85)

    def test_a_pacer_that_is_kept_waiting_leaves_the_clock_on(self):
        # Only the first request is missed.
        self.assertGreater(self.sampled_share(99, "--scope", "process", shares_cpu=True), 75)
