"""The recorder keeps up with a target that overloads the machine, or says truly why it did not."""

import os
from pathlib import Path

from support import SANITIZED, needs, workload_path

from .scripted import SYSCALL_PAIR, ScriptCase

OVERLOAD = workload_path("overload")
TWO_CPUS = ("taskset", "-c", ",".join(map(str, sorted(os.sched_getaffinity(0))[:2])))
NO_PRIORITY = ("prlimit", "--rtprio=0", "--nice=0", "setpriv", "--bounding-set=-sys_nice")
EVERY_WINDOW = (*SYSCALL_PAIR, "--budget", "none")


def beside(threads, then):
    """The prefix that starts the workload in perfgate's own session, which shares its CPU time."""
    return (*TWO_CPUS, "sh", "-c", f"exec 3<&0; {OVERLOAD} {threads} 1000 <&3 & {then}", "sh")


def real_time_threads(pid):
    return [task for task in Path(f"/proc/{pid}/task").iterdir()
            if os.sched_getscheduler(int(task.name)) & ~os.SCHED_RESET_ON_FORK == os.SCHED_RR]


class Overload(ScriptCase):
    def counts(self, recording):
        """Once each of the workload's windows is accounted for."""
        report = recording.capture.json()
        self.assertEqual(report["windows"]["seen"], recording.log("total")[0]["windows"])
        return {**report["lost"], "windows": report["windows"]["lost"]}

    def assertKeptUp(self, recording):
        lost = self.counts(recording)
        if not SANITIZED:
            self.assertFalse(any(lost.values()), f"{lost}\n{recording}")

    def test_nothing_is_lost_under_a_command_with_5000_busy_threads(self):
        recording = self.record(*EVERY_WINDOW, "--", OVERLOAD, 5000, 1000, prefix=TWO_CPUS)
        recording.finish()
        self.assertKeptUp(recording)

    def test_nothing_is_lost_beside_200_busy_threads(self):
        recording = self.record(*EVERY_WINDOW, prefix=beside(200, 'exec "$@" -p $!'))
        recording.finish()
        self.assertKeptUp(recording)

    @needs("cgroup2")
    def test_real_time_ends_with_the_overload(self):
        group = self.cgroup()
        recording = self.record(*EVERY_WINDOW, "--cgroup", group, cgroup=group,
                                prefix=beside(200, 'exec "$@"'))
        recording.wait_for_log("ready")
        recording.send()
        recording.wait_until(lambda: real_time_threads(recording.pid), "real-time threads")
        recording.wait_for_log("total")
        recording.wait_until(lambda: not real_time_threads(recording.pid), "ordinary threads")
        recording.stop()
        self.assertKeptUp(recording)

    def test_without_priority_losses_are_counted_and_the_remedy_is_priority(self):
        recording = self.record(*EVERY_WINDOW, "--", OVERLOAD, 200, 1000,
                                prefix=(*TWO_CPUS, *NO_PRIORITY))
        recording.finish()
        self.assertGreater(self.counts(recording)["samples"], 0)
        for text in (recording.stderr, recording.capture.report()):
            self.assertRegex(" ".join(text.split()), "waited for a CPU.*CAP_SYS_NICE")
            self.assertNotIn("-F", text.partition("waited for a CPU")[2])
