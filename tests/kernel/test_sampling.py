"""Samples come from inside windows only, and divide their time as the workload did."""

from support import (IN_GUEST, MS, TestCase, also_in_guests, needs, on_every_kernel, time_limit,
                     workload_path)

from .scripted import PAIR, SCRIPT, SYSCALL_PAIR, ScriptCase

FUNCTIONS = ("sixty", "thirty", "ten")


class Shares(TestCase):
    def check_shares(self, workload, *options):
        recording = self.record("-p", workload.pid, "--during", "func:request", *options)
        workload.finish()
        capture = recording.stop()
        [truth] = workload.log("total")
        self.assertEqual(capture.json()["windows"]["seen"], truth["windows"])
        profile = capture.folded().sampled()
        self.assertEqual(profile.weight("outside"), 0, profile.under("outside"))
        # The rest is the probes' own time.
        inside = sum(profile.weight("main", "request", function) for function in FUNCTIONS)
        self.assertGreater(inside, 0.7 * profile.total, profile)
        for function in FUNCTIONS:
            self.assertNear(100 * profile.weight("main", "request", function) / inside,
                            100 * truth[function] / sum(truth[name] for name in FUNCTIONS),
                            plus=8 if IN_GUEST else 3, detail=f"{function} in\n{profile}")
        return recording

    def check_pacer(self, pacer, *options):
        rate = ("-F", 500) if IN_GUEST else ()
        workload = self.workload("shares", 30, 30_000, 5000)
        recording = self.check_shares(workload, "--pacer", pacer, *rate, *options)
        self.assertIn(pacer, recording.stderr)

    @also_in_guests
    @on_every_kernel
    def test_timer_pacer(self):
        self.check_pacer("timer")

    @also_in_guests
    def test_ioctl_pacer(self):
        self.check_pacer("ioctl")

    @also_in_guests
    def test_always_pacer(self):
        self.check_pacer("always")

    def test_frame_pointer_stacks(self):
        self.check_pacer("timer", "--stacks", "fp")

    @time_limit(180)
    def test_windows_far_shorter_than_a_period(self):
        self.check_shares(self.workload("tiny_windows", 100_000), "-F", 5000)

    @also_in_guests
    def test_the_timer_takes_the_stacks_of_kernel_and_user_code(self):
        script = self.workload("script", "go getppid repeat:10 { touch:4000 work:20 } getsid")
        recording = self.record("-p", script.pid, *SYSCALL_PAIR, "--pacer", "timer", "-F", 500)
        script.finish()
        profile = recording.stop().folded().sampled()
        self.assertGreater(profile.under("touch").share("asm_exc_page_fault_[k]"), 20, profile)
        self.assertGreater(profile.weight("main", "work"), 100 * MS, profile)

    @needs("program:perf")
    def test_softirq_time_is_seen_as_perf_sees_it(self):
        # Alone, perf's even ticks fall into step with this loop, and its share is off by up to
        # 7 points. So both watch one run, in which the timer's uneven ticks break the rhythm.
        perf = self.start("perf", "record", "-e", "cpu-clock", "-F", 5000, "-g", "--no-buildid",
                          "--no-bpf-event", "--", workload_path("udp_loop"), 2000)
        [ready] = perf.wait_for_log("ready")
        recording = self.record("--during", "func:exchange", "-p", ready["pid"], "--pacer", "timer")
        perf.close_stdin()
        perf.wait()
        capture = recording.stop()
        chains = self.execute("perf", "script", "-F", "ip,sym").stdout.strip().split("\n\n")
        expected = 100 * sum("net_rx_action" in chain for chain in chains) / len(chains)
        self.assertGreater(expected, 10)
        profile = capture.folded().sampled()
        self.assertNear(profile.share("net_rx_action_[k]"), expected, plus=4, detail=profile)


class Events(ScriptCase):
    def test_several_events_follow_one_gate(self):
        for pacer in "auto", "ioctl", "always":
            with self.subTest(pacer):
                capture = self.profile(
                    "touch:70 outside:20 open repeat:10 { work:10 touch:30 } close touch:90 "
                    "outside:20", *PAIR, "-e", "cpu-clock", "-e", "page-faults/period=1/",
                    "-F", 2000, "--stacks", "fp", "--pacer", pacer)
                faults = capture.folded("--event", "page-faults")
                # On a busy CPU the ioctl pacer starts late after each switch, and must say so.
                self.assertBetween(faults.weight("touch"), 300 if pacer == "always" else 150, 300)
                clock = capture.folded("--event", "cpu-clock")
                [window] = capture.kept()
                # A virtual CPU that stalls adds running time, in which no clock can tick.
                self.assertBetween(clock.total, 0.75 * min(window["time_ns"]["running"], 100 * MS),
                                   1.25 * window["duration_ns"], window)
                self.assertGreater(window["time_ns"]["running"] + window["time_ns"]["unsampled"],
                                   90 * MS)
                self.assertGreater(clock.share("work"), 70, clock)
                self.assertEqual(clock.weight("outside"), 0)

    @also_in_guests
    @needs("two-cpus")
    def test_count_is_exact_across_cpus(self):
        # The first window also faults in the program's own code. The thread is a distraction.
        capture = self.profile(
            "cpu:0 thread { repeat:20 { touch:50 sleep:1 } } "
            "repeat:2 { open cpu:1 touch:100 sleep:2 cpu:0 touch:23 close touch:9 } "
            "open touch:7 close open sleep:1 close join", *PAIR, "--count", "page-faults")
        counts = [window["counts"]["page-faults"] for window in capture.kept()]
        self.assertEqual(counts[1:], [123, 7, 0])

    @needs("program:perf")
    def test_perf_still_gets_the_same_tracepoint(self):
        cgroup = self.cgroup()
        recording = self.record("--cgroup", cgroup, *SYSCALL_PAIR)
        for place in cgroup, None:
            self.execute("perf", "record", "-e", "syscalls:sys_enter_getppid", "--no-buildid",
                         "--no-bpf-event", "--", SCRIPT, "repeat:50 { getppid getsid }",
                         cgroup=place)
            self.assertEqual(len(self.execute("perf", "script", "-F", "tid").stdout.split()), 50)
        self.assertEqual(recording.stop().json()["windows"]["seen"], 50)
