"""A base for tests that record tests/workloads/script.c and compare with its log."""

import os

from support import US, TestCase, workload_path

SCRIPT = workload_path("script")
PAIR = ("--on", "uprobe:window_open", "--off", "uprobe:window_close")
# Tracepoints need no attaching to a new process, so they see its very first instruction.
SYSCALL_PAIR = ("--on", "tp:syscalls:sys_enter_getppid", "--off", "tp:syscalls:sys_enter_getsid")
SMALL_RINGS = ("prlimit", f"--memlock={os.cpu_count() << 18}", "setpriv", "--bounding-set=-ipc_lock")
PACERS = ("timer", "ioctl", "always")
# The kernel's fast clock and the vdso's may differ this much.
CLOCK_SLACK = 5 * US


def wall(step):
    return step["after"] - step["before"]


class ScriptCase(TestCase):
    def begin(self, steps, *options):
        """Arms a recording of STEPS, which wait for self.script.go()."""
        self.script = self.workload("script", "go", steps)
        self.recording = self.record("-p", self.script.pid, *options)

    def profile(self, steps, *options):
        """Records STEPS to their end."""
        self.begin(steps, *options)
        self.script.finish()
        return self.recording.stop()

    def assertLasts(self, window, opening, closing):
        """The window's edges fell within these two logged steps."""
        self.assertBetween(window["duration_ns"],
                           closing["before"] - opening["after"] - CLOCK_SLACK,
                           closing["after"] - opening["before"] + CLOCK_SLACK, window)

    def assertEnds(self, capture, *ends, strays=0):
        """Returns the kept windows, which ended in these ways and whose times add up."""
        report, kept = capture.json(), capture.kept()
        self.assertEqual([window["end"] for window in kept], list(ends))
        self.assertEqual(report["stray_closes"], strays)
        counts = report["windows"]
        self.assertEqual(counts["kept"], len(ends))
        self.assertEqual(counts.pop("seen"), sum(counts.values()))
        for window in kept:
            if window["time_ns"] is not None:
                self.assertEqual(sum(window["time_ns"].values()), window["duration_ns"], window)
        return kept
