"""Time off the CPU: how long, where, who ended it, and whose samples a wide scope admits."""

import os
from pathlib import Path

from support import IN_GUEST, MS, also_in_guests, needs, on_every_kernel

from .scripted import PACERS, PAIR, SYSCALL_PAIR, ScriptCase, wall


class Waits(ScriptCase):
    @also_in_guests
    @on_every_kernel
    def test_spin_sleep_futex_and_pipe_match_the_log(self):
        workload = self.workload("four_waits", 4, 30)
        recording = self.record("-p", workload.pid, "--during", "func:request",
                                *(("-F", 500) if IN_GUEST else ()))
        workload.finish()
        capture = recording.stop()
        kept = self.assertEnds(capture, *["close"] * 4)
        profile = capture.folded()
        self.assertNear(profile.total, sum(window["duration_ns"] for window in kept), 0.1)
        self.assertEqual(len(workload.log("part")), 4)
        # An emulated CPU that its host holds back misses ticks, and all samples share that time.
        [spun] = (part["wall_ns"] for part in workload.log("part") if part["name"] == "spinning")
        stalled = profile.sampled().total - spun + profile.weight("spinning", "[runnable]")
        for part in workload.log("part"):
            self.assertNear(profile.weight("main", "request", part["name"]), part["wall_ns"],
                            *((15, max(stalled, 0)) if IN_GUEST else (3,)), detail=f"{part} in\n{profile}")
        for function, kernel_frame in (("sleeping", "nanosleep"), ("on_futex", "futex"),
                                       ("on_pipe", "pipe_read")):
            [(stack, _)] = profile.under(function, "[blocked]").stacks.most_common(1)
            self.assertRegex(";".join(stack), rf"{kernel_frame}\w*_\[k\]")
        timeline = capture.report("--window", kept[0]["id"])
        self.assertRegex(timeline, r"(?s)futex-waker.*pipe-waker")

    @also_in_guests
    def test_a_runnable_wait_names_who_held_the_cpu(self):
        spinner = self.workload("script", "name:spinner cpu:0 go work:60000")
        self.begin("cpu:0 open work:100 close", *PAIR, "-F", 500)
        # So that nothing else on the machine gets a like share of that CPU.
        for process in spinner, self.script:
            os.setpriority(os.PRIO_PROCESS, process.pid, -15)
            if (group := Path(f"/proc/{process.pid}/autogroup")).exists():
                group.write_text("-15")
        spinner.go()
        self.script.finish()
        spinner.kill()
        capture = self.recording.stop()
        [window] = self.assertEnds(capture, "close")
        [work] = self.script.log("work")
        [opening], [closing] = self.script.log("open"), self.script.log("close")
        waited = wall(work) - work["cpu_ns"]
        self.assertGreater(waited, 30 * MS)
        self.assertNear(capture.folded().weight("work", "[runnable]"), waited, 30, 10 * MS)
        # The spinner may also take its turn just before or after the work.
        self.assertBetween(window["time_ns"]["runnable"], 0.85 * waited - 10 * MS,
                           closing["after"] - opening["before"] - 0.85 * work["cpu_ns"], window)
        self.assertIn("spinner", capture.report("--window", window["id"]))

    def test_a_wait_that_began_before_after_is_reported_whole(self):
        for pacer in PACERS:
            with self.subTest(pacer):
                capture = self.profile("open sleep:200 work:30 close", *PAIR, "--after", "100ms",
                                       "--pacer", pacer)
                self.assertEnds(capture, "close")
                profile = capture.folded()
                self.assertNear(profile.weight("nap"), wall(self.script.log("sleep")[0]), 3,
                                detail=profile)
                self.assertGreater(profile.sampled().weight("work"), 20 * MS, profile)

    @also_in_guests
    def test_a_hang_is_reported_at_the_timeout_with_its_stack(self):
        # The thread may have to wait for a CPU before it gets to hang.
        timeout = (3000 if IN_GUEST else 800) * MS
        self.begin("open hang", *PAIR, "--timeout", f"{timeout // MS}ms")
        self.script.go()
        self.recording.wait_for_kept()
        capture = self.recording.stop()
        [window] = self.assertEnds(capture, "timeout")
        self.assertGreater(window["time_ns"]["blocked"], timeout / 2)
        profile = capture.folded().under("[blocked]")
        self.assertGreater(profile.share("main", "stuck"), 80, profile)
        self.assertIn("stuck", capture.report())


class Scopes(ScriptCase):
    def sampled_functions(self, steps, scope):
        bystander = self.workload("script", "go outside:60000")
        self.begin(steps, *SYSCALL_PAIR, "--scope", scope)
        bystander.go()
        self.script.finish()
        bystander.kill()
        capture = self.recording.stop()
        [window] = self.assertEnds(capture, "close")
        self.assertEqual(window["time_ns"] is None, scope != "thread")
        profile = capture.folded().sampled()
        return {name for name in ("work", "other_work", "outside") if profile.weight(name)}

    def test_thread_process_and_all(self):
        steps = ("fork { outside:10 post:0 await:1 other:40 post:2 await:3 outside:10 } await:0 "
                 "getppid post:1 thread { work:40 } join await:2 getsid post:3 wait")
        for scope, expected in (("thread", set()), ("process", {"work"}),
                                ("all", {"work", "other_work"})):
            with self.subTest(scope):
                self.assertEqual(self.sampled_functions(steps, scope), expected)

    @needs("two-cpus")
    def test_cpu(self):
        steps = "cpu:0 getppid thread { work:40 } thread { cpu:1 other:40 } join getsid outside:10"
        self.assertEqual(self.sampled_functions(steps, "cpu"), {"work"})

    @also_in_guests
    def test_a_late_frame_samples_every_thread_while_its_own_is_blocked(self):
        capture = self.profile(
            "thread { await:0 other:4 work:200 post:1 await:0 outside:30 } "
            "open post:0 await:1 close post:0 join",
            *PAIR, "--scope", "process", "--slower-than", "16ms", "--after", "16ms", "-F", 1000)
        self.assertEnds(capture, "close")
        profile = capture.folded().sampled()
        self.assertBetween(profile.weight("work"), (80 if IN_GUEST else 160) * MS,
                           wall(self.script.log("work")[0]) + 2 * MS, profile)
        [opening], [early] = self.script.log("open"), self.script.log("other")
        if early["after"] < opening["before"] + 16 * MS:
            self.assertEqual(profile.weight("other_work"), 0, profile)
        self.assertEqual(profile.weight("outside"), 0, profile)
