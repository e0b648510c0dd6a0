"""--bpf: a user's own programs open and close the gate through gate.bpf.h."""

import os
import re
import signal

from support import (BUILD, IN_GUEST, MS, PERFGATE, also_in_guests, lengthy, needs, only_in_guests,
                     time_limit, wait_until, workload_path)

from .scripted import PACERS, SCRIPT, ScriptCase, wall

RATE = ("-F", 500 if IN_GUEST else 5000)


def steered(variant):
    return ("--bpf", workload_path(f"steered-{variant}.bpf.o"))


def sampled(capture):
    profile = capture.folded().sampled()
    return {name for name in ("work", "other_work", "outside") if profile.weight(name)}


class ThreadWindows(ScriptCase):
    STEPS = "outside:10 open getppid work:60 sleep:60 getsid outside:10"

    def assertExplained(self, capture):
        [window] = self.assertEnds(capture, "close")
        profile = capture.folded()
        self.assertNear(profile.total, window["duration_ns"], 0.1)
        waited = sum(profile.weight("main", "nap", state) for state in ("[blocked]", "[runnable]"))
        # Brief waits elsewhere may be filed under the last of them.
        self.assertBetween(waited, 55 * MS, wall(self.script.log("sleep")[0]) + MS, profile)
        [work] = self.script.log("work")
        # The bare samples: a stall of the virtual CPU anywhere in the window inflates their shares.
        clock = capture.folded("--event", "cpu-clock")
        # An emulator on a busy host delivers only some of the ticks.
        least = MS if IN_GUEST else 30 * MS
        self.assertBetween(clock.weight("main", "work"), least, wall(work) * 1.2, clock)
        self.assertEqual(sampled(capture), {"work"})
        return window

    @also_in_guests
    def test_it_is_explained_like_any_other(self):
        for pacer in ("auto",) if IN_GUEST else PACERS:
            with self.subTest(pacer):
                capture = self.profile(self.STEPS, *steered("thread"), *RATE, "--pacer", pacer)
                self.assertLasts(self.assertExplained(capture), *self.script.log("getppid"),
                                 *self.script.log("getsid"))

    @only_in_guests
    @needs("kprobes")
    def test_from_other_kinds_of_program(self):
        (self.scratch / "script").symlink_to(SCRIPT)
        for kind in ("raw", "kprobe", "uprobe"):
            with self.subTest(kind):
                self.assertExplained(self.profile(self.STEPS, *steered(kind), *RATE))

    def test_opens_nest_and_only_slow_windows_are_kept(self):
        capture = self.profile("getsid repeat:20 { getppid getsid } "
                               "getppid getppid getsid sleep:300 getsid",
                               *steered("thread"), "--slower-than", "250ms")
        self.assertEnds(capture, "close", strays=1)
        self.assertEqual(capture.json()["windows"]["too_fast"], 20)

    def test_a_thread_outside_the_target_has_no_window(self):
        self.begin("getppid getsid", *steered("thread"))
        self.execute(SCRIPT, "repeat:50 { getppid getsid }")
        self.script.finish()
        [window] = self.assertEnds(self.recording.stop(), "close")
        self.assertEqual(window["pid"], self.script.pid)

    def test_tracefs_need_not_be_mounted(self):
        script = self.workload("script", "go getppid getsid")
        hide = ("unshare", "-m", "sh", "-c", 'umount -l /sys/kernel/tracing; exec "$@"', "sh")
        recording = self.record("-p", script.pid, *steered("thread"), prefix=hide)
        script.finish()
        self.assertEnds(recording.stop(), "close")

    def test_the_example_profiles_large_writes_only(self):
        workload = self.workload("writer", 10)
        recording = self.record("-p", workload.pid, "--bpf", BUILD / "examples/large_writes.bpf.o")
        workload.finish()
        capture = recording.stop()
        self.assertEnds(capture, *["close"] * 10)
        self.assertGreater(capture.folded().sampled().share("ksys_write_[k]"), 80)


# A switch hears every process named "script", so these have a machine to themselves.
@only_in_guests
class Switches(ScriptCase):
    TWO_CPUS = ("cpu:0 outside:10 getppid getppid getsid "
                "thread { cpu:1 other:60 } work:60 join getsid getsid outside:20")

    @lengthy
    def test_one_cpu_or_all(self):
        for variant, pacer, expected in (("all", "auto", {"work", "other_work"}),
                                         ("cpu0", "ioctl", {"work"}), ("cpu0", "timer", {"work"})):
            with self.subTest(f"{variant} {pacer}"):
                capture = self.profile(self.TWO_CPUS, *steered(variant), *RATE, "--pacer", pacer)
                [window] = self.assertEnds(capture, "close")
                self.assertLasts(window, self.script.log("getppid")[0],
                                 self.script.log("getsid")[1])
                self.assertEqual(sampled(capture), expected)
                self.assertEqual("--pacer always" in self.recording.stderr, pacer == "auto")

    def test_a_missed_off_does_not_wedge_the_switch(self):
        self.begin("getppid getppid go getppid getsid", *steered("all"), *RATE, "--timeout", "3s")
        self.script.go()
        self.recording.wait_for_kept()
        self.script.finish()
        self.assertEnds(self.recording.stop(), "timeout", "close")

    def test_two_cpus_that_race_leave_it_closed(self):
        workload = self.workload("steered", "storm:2000")
        recording = self.record("-p", workload.pid, *steered("all"), *RATE, "--slower-than", "5s")
        workload.finish()
        counts = recording.stop().json()["windows"]
        self.assertBetween(counts["seen"], 100, 4000, counts)
        self.assertEqual(counts["kept"], 0)

    @time_limit(120)
    @lengthy
    def test_the_demonstration_samples_every_cpu_only_inside_write(self):
        workload = self.workload("writer", 20, 1 << 20)
        # Two faster clocks would leave an emulated CPU on a busy host no time for anything else.
        common = ("-a", "-F", 200, "--stacks", "fp")
        recording = self.record(*common, "--bpf", BUILD / "examples/write_switch.bpf.o")
        ungated = self.record(*common, "--manual", "--name", "ungated")
        self.perfgate("ctl", "ungated", "open")
        workload.finish()
        gated = recording.stop().folded().sampled().under("writer")
        everything = ungated.stop().folded().sampled().under("writer")
        self.assertGreater(everything.weight("ksys_write_[k]"), 60 * MS, everything)
        self.assertNear(gated.weight("ksys_write_[k]"), everything.weight("ksys_write_[k]"), 30)
        # The other CPU is sampled for as long as this one writes.
        self.assertNear(gated.weight("neighbour"), everything.weight("ksys_write_[k]"), 50)
        # Other processes write too, now and then.
        self.assertLess(gated.weight("between_writes"), everything.weight("between_writes") / 20)


class Control(ScriptCase):
    @staticmethod
    def links_of(process):
        targets = []
        for fd in os.scandir(f"/proc/{process.pid}/fdinfo"):
            try:
                with open(fd.path) as info:
                    targets += re.findall(r"link_type:\s*perf", info.read())
            except FileNotFoundError:
                pass
        return len(targets)

    def test_a_pause_detaches_the_programs(self):
        self.begin("getppid go getsid go getppid getsid", *steered("thread"), "--name", "own")
        attached = self.links_of(self.recording)
        self.script.go()
        self.script.wait_for_log("getppid")
        self.perfgate("ctl", "own", "pause")
        wait_until(lambda: self.links_of(self.recording) == 0, "the programs to go")
        self.script.go()
        self.script.wait_for_log("getsid")
        self.perfgate("ctl", "own", "resume")
        wait_until(lambda: self.links_of(self.recording) == attached, "the programs to return")

        def is_heard():
            self.execute(SCRIPT, "getppid getsid")
            return re.search(r'"probe_hits": *(?!1\b)[1-9]',
                             self.perfgate("status", "own", "--json").stdout)

        wait_until(is_heard, "the gate to be armed")
        self.script.finish()
        self.assertEnds(self.recording.stop(), "stop", "close")

    @needs("two-cpus")
    def test_a_storm_is_detached_for_the_budget(self):
        workload = self.workload("steered", "storm:100000000")
        recording = self.record("-p", workload.pid, *steered("thread"), "--slower-than", "5s",
                                "--budget", "1")
        workload.go()
        recording.wait_for_output("detached for a while")
        workload.kill()
        recording.stop()
        self.assertRegex(recording.stderr, r"\([1-9]\d* probe hits")

    @needs("two-cpus")
    def test_what_a_stopped_loader_misses_is_counted(self):
        pairs = 70000  # more than its wake-up rings hold
        for variant in ("thread", "own_cpu"):
            with self.subTest(variant):
                # LeakSanitizer calls getppid(), which would open windows.
                workload = self.workload("steered", f"storm:{pairs}",
                                         env={"ASAN_OPTIONS": "detect_leaks=0"})
                # Each CPU has a ring, and two could hold it all.
                os.sched_setaffinity(workload.pid, {min(os.sched_getaffinity(0))})
                recording = self.record("-p", workload.pid, *steered(variant),
                                        "--slower-than", "50s")
                recording.signal(signal.SIGSTOP)
                workload.finish()
                recording.signal(signal.SIGCONT)
                counts = recording.stop().json()["windows"]
                self.assertGreater(counts["lost"], 0)
                self.assertEqual(counts["seen"], 2 * pairs, counts)


class Refusals(ScriptCase):
    def assertRefused(self, path, pattern):
        process = self.execute(PERFGATE, "record", "--bpf", path, "--", "touch", "ran", status=125)
        self.assertRegex(process.stderr, rf"(?s){re.escape(str(path))}: .*{pattern}")
        self.assertEqual([*self.scratch.glob("ran"), *self.scratch.glob("*.db")], [])

    def test_files_that_cannot_serve(self):
        os.mkfifo(self.scratch / "fifo")
        (self.scratch / "empty").touch()
        self.assertRefused("absent.o", "No such file")
        for path in (SCRIPT, __file__, "fifo", "empty", self.scratch):
            self.assertRefused(path, "not a BPF object.*clang -target bpf")
        self.assertRefused(workload_path("plain.bpf.o"), "does not include <perfgate/gate.bpf.h>")

    def test_programs_that_cannot_serve(self):
        for variant, pattern in (
                ("idle", "nothing in it opens the gate"),
                ("unsafe", "the kernel refused it.*invalid mem access"),
                ("nowhere", r'opens, in SEC\("kprobe"\): .*cannot attach'),
                ("misspelled", "no such tracepoint.*syscalls/sys_enter_getppid"),
                ("uprobe", r"opens, in SEC.*cannot attach")):
            with self.subTest(variant):
                self.assertRefused(steered(variant)[1], pattern)

    @only_in_guests
    def test_places_that_could_hang_the_kernel(self):
        for variant in ("timer", "lock"):
            self.assertRefused(steered(variant)[1], "could hang the kernel")
