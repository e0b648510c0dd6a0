"""Triggers inside the kernel's timer, interrupt, scheduler and lock code must not hang it."""

import re
from pathlib import Path

from support import PERFGATE, TestCase, has, on_every_kernel, only_in_guests, time_limit

from .scripted import SCRIPT

EVENTS = Path("/sys/kernel/tracing/events")
CATEGORIES = ("timer", "irq", "sched", "lock", "ipi" if has("arm64") else "irq_vectors")
BUSY = ("repeat:3 { thread { repeat:5 { work:2 sleep:1 touch:20 cpu:0 cpu:1 } } } "
        "fork { exec work:5 } wait join")


def tracepoints(category):
    return [f"tp:{category}:{path.name}" for path in (EVENTS / category).iterdir() if path.is_dir()]


@only_in_guests
@time_limit(120)
class RiskyTriggers(TestCase):
    def record_or_be_refused(self, probes, pacer):
        """Returns the probes that a refusal names, or none if the recording worked."""
        options = [word for probe in probes for word in ("--on", probe)]
        process = self.start(PERFGATE, "record", "-a", *options, "--for", "2ms", "--pacer", pacer,
                             "-F", 500, "--stacks", "fp", "--limit", "200/1s", "-o", "risky.db")
        process.wait_until(lambda: "perfgate: recording" in process.stderr or not process.running,
                           "a start or a refusal")
        if "perfgate: recording" not in process.stderr:
            process.wait(125)
            named = set(re.findall(r"tp:\w+:\w+", process.stderr)) & set(probes)
            self.assertTrue(named, process)
            return named
        self.execute(SCRIPT, BUSY)
        process.popen.terminate()
        process.wait()
        return set()

    def check(self, pacer):
        """One probe can change the pacer for its whole rule, so each pacer is asked for by name."""
        probes = {probe for category in CATEGORIES for probe in tracepoints(category)}
        self.assertGreater(len(probes), 45 if has("arm64") else 60)
        while refused := self.record_or_be_refused(sorted(probes), pacer):
            probes -= refused
        self.assertIn("tp:sched:sched_process_fork", probes)
        report = self.perfgate("report", "risky.db", "--format", "json").stdout
        self.assertRegex(report, r'"kept": *[1-9]')

    def test_auto_pacer(self):
        self.check("auto")

    @on_every_kernel
    def test_timer_pacer(self):
        self.check("timer")

    def test_ioctl_pacer(self):
        self.check("ioctl")
