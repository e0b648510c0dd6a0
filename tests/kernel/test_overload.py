"""The recorder keeps up with a target that overloads the machine, or says truly why it did not."""

import os
import re
import shutil
import signal
from pathlib import Path

from support import SANITIZED, needs, wait_until, workload_path
from support.threads import stopped_thread

from .scripted import SCRIPT, SYSCALL_PAIR, ScriptCase

OVERLOAD = workload_path("overload")
TWO_CPUS = ("taskset", "-c", ",".join(map(str, sorted(os.sched_getaffinity(0))[:2])))
NO_PRIORITY = ("prlimit", "--rtprio=0", "--nice=0", "setpriv", "--bounding-set=-sys_nice")
EVERY_WINDOW = (*SYSCALL_PAIR, "--budget", "none")
QUEUED_STACKS_LIMIT = 64 << 20
# Pointers to the arguments lie on the stack, so these give each sample's copy its full size.
PADDING = ("",) * 4096


def beside(threads, then):
    """The prefix that starts the workload in perfgate's own session, which shares its CPU time."""
    return (*TWO_CPUS, "sh", "-c", f"exec 3<&0; {OVERLOAD} {threads} 1000 <&3 & {then}", "sh")


def is_real_time(tid):
    try:
        return os.sched_getscheduler(tid) & ~os.SCHED_RESET_ON_FORK == os.SCHED_RR
    except ProcessLookupError:
        return False


def real_time_threads(pid):
    return [task for task in Path(f"/proc/{pid}/task").iterdir() if is_real_time(int(task.name))]


def heap_bytes(pid):
    return int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) << 10


def is_idle(pid):
    """Its capture's thread then holds no lock."""
    return any("(pg-capture) S " in stat.read_text() and "futex" in (stat.parent / "wchan").read_text()
               for stat in Path(f"/proc/{pid}/task").glob("*/stat"))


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

    @needs("cgroup2", "cpu-cgroup")
    def test_nothing_is_lost_beside_one_thread_in_a_cgroup_of_great_weight(self):
        """They share one CPU, so whatever holds that up holds up both."""
        one_cpu = ("taskset", "-c", min(os.sched_getaffinity(0)))
        group = self.cgroup()
        group.favour()
        script = self.workload(Path(shutil.which("taskset")), *one_cpu[1:], SCRIPT,
                               "go getppid work:500 getsid", *PADDING, cgroup=group)
        recording = self.record(*EVERY_WINDOW, "-p", script.pid, prefix=one_cpu)
        script.finish()
        report = recording.finish().json()
        self.assertGreater(report["samples"], 0)
        if not SANITIZED:
            self.assertEqual(report["lost"]["samples"], 0, recording)

    def test_without_priority_losses_are_counted_and_the_remedy_is_priority(self):
        recording = self.record(*EVERY_WINDOW, "--", OVERLOAD, 200, 1000,
                                prefix=(*TWO_CPUS, *NO_PRIORITY))
        recording.finish()
        self.assertGreater(self.counts(recording)["samples"], 0)
        for text in (recording.stderr, recording.capture.report()):
            self.assertRegex(" ".join(text.split()), "waited for a CPU.*CAP_SYS_NICE")
            self.assertNotIn("lower -F", text)


class Stalls(ScriptCase):
    def test_a_stalled_capture_keeps_to_its_queue_when_the_clock_ends_the_windows(self):
        recording = self.record("--on", "tp:syscalls:sys_enter_getppid", "--for", "20ms", "-F", 10_000,
                                "--stacks", "auto,32768", "--budget", "none", "--", SCRIPT,
                                "go repeat:300 { getppid work:5 } go", *PADDING)
        recording.wait_for_log("ready")
        wait_until(lambda: is_idle(recording.pid), "the start to end")
        before = heap_bytes(recording.pid)
        with stopped_thread(recording.pid, "pg-capture"):
            recording.send()
            recording.wait_for_log("ready", 2)
            growth = heap_bytes(recording.pid) - before
        capture = recording.finish()
        if not SANITIZED:
            self.assertLess(growth, 1.1 * QUEUED_STACKS_LIMIT)
        self.assertGreater(capture.json()["lost"]["samples"], 0)
        self.assertEqual(capture.json()["windows"]["lost"], 0)
        # The very last one's samples may still have been in the ring when the capture went on.
        self.assertTrue(all(window["lost_samples"] for window in capture.kept()[-20:-10]))
        self.assertIn("waited for a disk", recording.stderr)

    def test_a_stopped_recorder_does_not_blame_the_rate(self):
        self.begin("getppid work:500 getsid go", *EVERY_WINDOW, "-F", 20_000)
        self.recording.signal(signal.SIGSTOP)
        self.script.go()
        self.script.wait_for_log("ready", 2)
        self.recording.signal(signal.SIGCONT)
        report = self.recording.stop().report()
        self.assertIn("while perfgate was stopped", self.recording.stderr)
        self.assertNotIn("lower -F", self.recording.stderr + report)
