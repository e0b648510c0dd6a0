"""Counts are exact on a machine with many CPUs, and the pacer reaches the last of them."""

import os

from support import in_guests, lengthy, time_limit

from .scripted import SYSCALL_PAIR, ScriptCase
from .served import query

WINDOWS = 5
PAGES = 64


@in_guests("32-cpus")
@lengthy
@time_limit(120)
class ManyCpus(ScriptCase):
    def test_every_cpu_has_its_windows_counted(self):
        cpus = range(os.cpu_count())
        each = f"repeat:{WINDOWS} {{ getppid touch:{PAGES} getsid }}"
        steps = "".join(f"thread {{ cpu:{cpu} {each} }} " for cpu in cpus)
        capture = self.profile(f"{steps} join cpu:{cpus[-1]} getppid other:1000 getsid", *SYSCALL_PAIR,
                               "--scope", "process", "-F", 20, "--stacks", "fp", "--timeout", "300s",
                               "--count", "page-faults")
        total = WINDOWS * len(cpus) + 1
        self.assertEnds(capture, *["close"] * total)
        self.assertFalse(any(capture.json()["lost"].values()))
        self.assertEqual(query(capture.path, "SELECT sum(windows) FROM histogram"), [(total,)])
        self.assertEqual(query(capture.path, "SELECT hits FROM triggers"), [(total,), (total,)])
        # The log can fault too, but not in each of a thread's windows.
        self.assertEqual(query(capture.path, """
            SELECT cpu, count(*), min(value) FROM windows JOIN counts ON window = id
            WHERE start_ns < (SELECT max(start_ns) FROM windows) GROUP BY cpu"""),
            [(cpu, WINDOWS, PAGES) for cpu in cpus])
        self.assertTrue(capture.folded().weight("other_work"))
