"""When other threads are followed, on which CPUs, and at what cost."""

import os
import signal
from pathlib import Path

from support import MS, needs, wait_until

from .planted import CALLS, PlantedCase, total
from .scripted import PACERS, PAIR, ScriptCase


def thread_named(pid, name):
    [tid] = [int(task.name) for task in Path(f"/proc/{pid}/task").iterdir()
             if (task / "comm").read_text() == f"{name}\n"]
    return tid


@needs("uprobes", "cgroup2")
class Holders(PlantedCase):
    def reach_another_cpu(self):
        first, second = sorted(os.sched_getaffinity(0))[:2]
        workload = self.plant("rwlock", rounds=1, unit_ms=100)
        os.sched_setaffinity(workload.pid, {first})
        os.sched_setaffinity(thread_named(workload.pid, "culprit"), {second})
        self.explain([workload], *CALLS, "--pacer", self.pacer, "--after", "2ms",
                     target=("--cgroup", self.group))
        self.assertRootedIn(workload, "rebuild_index", unit_ms=100)

    @needs("two-cpus")
    def test_each_pacer_reaches_a_holder_that_already_runs_on_another_cpu(self):
        for self.pacer in PACERS:
            with self.subTest(self.pacer):
                self.reach_another_cpu()

    def test_a_wait_that_began_before_following_has_its_true_start(self):
        workload = self.plant("dozing-holder", rounds=1, unit_ms=200)
        self.explain([workload], *CALLS, "--after", "120ms", slower_than="150ms")
        self.assertRootedIn(workload, "doze", unit_ms=200)

    def test_a_crowd_does_not_hide_the_holder(self):
        workload = self.plant("condition", unit_ms=100, env={"CROWD": "1000"})
        self.explain([workload])
        self.assertPlanted(workload, "lock")
        self.assertRootedIn(workload, "rebuild_index", unit_ms=100)
        self.assertEqual(self.report["counters"]["waits_lost"], 0)

    def test_a_holder_whose_samples_were_lost_is_not_guessed_at(self):
        workload = self.plant("rwlock", rounds=80, unit_ms=10)
        # Each CPU has a ring of its own.
        for tid in workload.pid, thread_named(workload.pid, "culprit"):
            os.sched_setaffinity(tid, {min(os.sched_getaffinity(0))})

        def overflow(_):
            self.recording.signal(signal.SIGSTOP)
            os.waitpid(self.recording.pid, os.WUNTRACED)
            workload.send()
            wait_until(lambda: not workload.running, "the workload's end")
            self.recording.signal(signal.SIGCONT)

        workload.go = lambda: None
        self.hold_rwlock = overflow
        self.explain([workload], *CALLS, "--stacks", "auto,60000")
        self.assertGreater(self.report["counters"]["samples_lost"], 0)
        working = [total(cause for cause in causes if cause["root"] and
                         (cause["root"]["comm"], cause["root"]["reason"]) == ("culprit", "cpu"))
                   for _, causes in self.windows_of(workload)]
        self.assertGreater(max(working[:3]), 5 * MS, working)
        self.assertLess(working[-1], 5 * MS, working)


@needs("uprobes")
class Cost(ScriptCase):
    def ticks_of(self, steps):
        self.begin(steps, *PAIR, "-F", 5000, "--slower-than", "5ms")
        self.script.finish()
        return self.recording.stop().json()["counters"]["ticks"]

    def test_following_ends_with_the_late_window(self):
        """At the least rate, the other thread's work would take 60."""
        self.assertLess(self.ticks_of("open sleep:10 close thread { work:400 } join"), 40)

    def test_a_hung_window_is_followed_ever_more_thinly(self):
        """At the full rate, the other thread's work would take 2,000."""
        self.assertBetween(self.ticks_of("thread { work:400 } open join close"), 40, 1000)
