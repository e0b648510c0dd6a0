"""The default pacer samples fairly, whatever the target's rhythm or priority."""

import os

from support import IN_GUEST, TestCase, also_in_guests, on_every_kernel


class PeriodicWork(TestCase):
    def check_shares(self, rhythm, milliseconds, *options):
        # A busy host delivers a guest's interrupts at its own scheduler's ticks, so the period must
        # not keep step with whole milliseconds.
        rate = 320 if IN_GUEST else 5000
        workload = self.workload("rhythm", rhythm, milliseconds, 1_000_000 // rate)
        recording = self.record("-p", workload.pid, "--during", "func:request", "-F", rate,
                                "--budget", "none", *options)
        # Other work on its CPU would break the rhythm.
        os.sched_setscheduler(workload.pid, os.SCHED_FIFO, os.sched_param(1))
        workload.finish()
        profile = recording.stop().folded("--event", "cpu-clock").sampled()
        [truth] = workload.log("total")
        parts = "first", "second", "third"
        sampled = sum(profile.weight(part) for part in parts)
        self.assertGreater(sampled, 0.6 * truth["ran_ns"], profile)
        # A guest's 960 samples scatter a share by 1.6 points. Falling into step moves it by 30.
        margin = 8 if IN_GUEST else 2 if rhythm == "calls" else 3
        for part in parts:
            self.assertNear(100 * profile.weight(part) / sampled,
                            100 * truth[part] / sum(truth[name] for name in parts),
                            plus=margin, detail=f"{part} in\n{profile}")

    def test_a_tight_loop_of_system_calls(self):
        self.check_shares("calls", 2500)

    def test_work_that_keeps_the_rhythm_of_the_ticks(self):
        self.check_shares("clock", 1500)

    @also_in_guests
    @on_every_kernel
    def test_the_same_with_a_wide_scope_and_two_events(self):
        self.check_shares("clock", 3000 if IN_GUEST else 1500,
                          "--scope", "process", "-e", "page-faults,cpu-clock")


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

    @also_in_guests
    @on_every_kernel
    def test_a_target_that_starves_ksoftirqd_is_still_sampled(self):
        workload = self.workload("real_time", 1, 1, 700, 1)
        recording = self.record("-p", workload.pid, "--during", "func:request", "--budget", "none",
                                "-F", 200)
        workload.finish()
        self.assertGreater(recording.stop().folded().sampled().weight("after_sleep"),
                           0.5 * workload.log("total")[0]["after_sleep"])

    def test_the_pacer_outranks_a_target_on_its_only_cpu(self):
        self.assertGreater(self.sampled_share(98, "--scope", "process", shares_cpu=True), 85)

    def test_a_pacer_that_is_kept_waiting_leaves_the_clock_on(self):
        # Only the first request is missed.
        self.assertGreater(self.sampled_share(99, "--scope", "process", shares_cpu=True), 75)
