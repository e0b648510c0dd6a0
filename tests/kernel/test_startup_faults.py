"""Whichever step of start-up fails, record works or fails cleanly, and leaves nothing behind.

strace makes one system call fail in each run. Calls that differ only in their numbers count as one
step, of which the last is tried; with EVERY_FAULT=1, each call is.
"""

import json
import os
import re
import subprocess
from collections import Counter

from support import PERFGATE, Capture, TestCase, lengthy, needs, time_limit, wait_until

from .scripted import SCRIPT

ERRORS = {"bpf": "ENOMEM", "perf_event_open": "EMFILE", "mmap": "ENOMEM", "openat": "EMFILE",
          "clone3": "EAGAIN", "clone": "EAGAIN", "ioctl": "EINVAL", "epoll_create1": "EMFILE",
          "eventfd2": "EMFILE", "timerfd_create": "EMFILE", "signalfd4": "EMFILE",
          "mkdir": "ENOSPC", "mkdirat": "ENOSPC", "rename": "EACCES", "pwrite64": "ENOSPC"}
EVERY_FAULT = "EVERY_FAULT" in os.environ
AT_ONCE = 4


def step_of(call, arguments):
    """What tells this call from its like; None for what memory allocation does."""
    if call == "mmap":
        return None if "MAP_ANONYMOUS" in arguments else arguments.split(", ")[2:4]
    if call == "openat":
        return re.sub(r"\d+|[^/]*\.so.*", "N", arguments.split('"')[1])
    if call == "perf_event_open":
        return re.search(r"config=(\w+)", arguments)[1]
    if call == "bpf":
        return arguments.partition(",")[0], "libbpf_mmap" in arguments
    return arguments if call == "clone3" else ""


def loaders():
    """The pids whose BPF programs are in the kernel, as each one's settings name them."""
    def bpftool(*words):
        return subprocess.run(["bpftool", "-j", "map", *words], text=True, capture_output=True,
                              check=False).stdout

    ids = [row["id"] for row in json.loads(bpftool("show"))
           if re.fullmatch(r"pg.*rodata", row.get("name", ""))]
    return {int(pid) for number in ids
            for pid in re.findall(r'"self_pid":(\d+)', bpftool("dump", "id", str(number)))}


class Attempt:
    """A recording over an earlier capture, under strace, which sees only its first thread."""

    def __init__(self, test, earlier, *injection):
        self.output, self.pins = test.folder("output") / "new.db", test.bpffs()
        self.log = test.folder("log") / "calls"
        self.output.write_bytes(earlier)
        self.process = test.start(
            "strace", "-o", self.log, "-e", f"trace=getpid,write,pipe2,{','.join(ERRORS)}",
            *injection, PERFGATE, "record", "-o", self.output, "--name", "faulty", "--bpffs",
            self.pins, "--during", "func:work", "--", SCRIPT, "work:1",
            env={"ASAN_OPTIONS": "detect_leaks=0"})

    def find(self, pattern):
        """In its calls, once it has ended."""
        self.process.wait(None)
        return re.findall(pattern, self.log.read_text().split("perfgate: recording")[0], re.M)

    def steps(self):
        """Each as a call and its ordinal, from the command's fork until the rule is armed."""
        counts, steps, begun = Counter(), {}, False
        for call, arguments in self.find(r"^(\w+)\((.*)"):
            counts[call] += 1
            begun |= call == "pipe2"
            if begun and call in ERRORS and (step := step_of(call, arguments)) is not None:
                # Each look at a process's status decides whether it is followed.
                apart = EVERY_FAULT or '/status"' in arguments
                steps[call, counts[call] if apart else str(step)] = call, counts[call]
        return list(steps.values())


@needs("program:strace", "program:bpftool", "uprobes")
class StartupFaults(TestCase):
    def assertClean(self, attempt, earlier):
        process = attempt.process
        self.assertIn(process.status, (0, 125), process)
        files = {path.name: path.read_bytes() for path in attempt.output.parent.iterdir()}
        self.assertEqual(list(attempt.pins.glob("perfgate/*")), [])
        self.assertRaises(ProcessLookupError, os.killpg, process.pid, 0)
        if process.status == 0:
            self.assertEqual(sorted(files), ["new.db", "new.db.old"], process)
            self.assertTrue(files["new.db.old"] == earlier)
            self.assertEqual(len(Capture(attempt.output).kept()), 1, process)
            return
        self.assertRegex(process.stderr, r"(?m)^perfgate: (?!note)\S")
        self.assertEqual(process.stdout, "", "the command ran")
        self.assertEqual(list(files), ["new.db"], process)
        self.assertTrue(files["new.db"] == earlier)

    @time_limit(3600 if EVERY_FAULT else 300)
    @lengthy
    def test_each_step(self):
        first = self.record("--during", "func:work", "--", SCRIPT, "go work:1")
        self.assertIn(first.pid, loaders())
        earlier = first.finish().path.read_bytes()
        steps, pids, failures = Attempt(self, earlier).steps(), {first.pid}, 0
        for at in range(0, len(steps), AT_ONCE):
            for attempt in [Attempt(self, earlier, f"-einject={call}:error={ERRORS[call]}:when={n}")
                            for call, n in steps[at:at + AT_ONCE]]:
                pids.update(map(int, attempt.find(r"^getpid\(\) += (\d+)")))
                failures += attempt.process.status != 0
                with self.subTest(attempt.find(r"^(.{1,150}).*INJECTED")):
                    self.assertClean(attempt, earlier)
        self.assertGreater(failures, 20)
        wait_until(lambda: pids.isdisjoint(loaders()), "the BPF programs to go")
