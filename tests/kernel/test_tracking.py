"""The stream of mappings, forks and exits: whom it follows, and whom it leaves alone."""

import re
import signal
import sys
import time
from datetime import datetime
from pathlib import Path

from support import PERFGATE, SECOND, Capture, also_in_guests, needs, only_in_guests
from support.daemon import Daemon

from .scripted import SCRIPT, SMALL_RINGS, SYSCALL_PAIR, ScriptCase

WINDOW = "getppid work:30 getsid"
BORN_INTO_CGROUP = """
import ctypes, os, signal, sys
SYS_CLONE3, CLONE_INTO_CGROUP = 435, 1 << 33
arguments = (ctypes.c_uint64 * 11)(CLONE_INTO_CGROUP, 0, 0, 0, signal.SIGCHLD, 0, 0, 0, 0, 0,
                                   os.open(sys.argv[1], os.O_RDONLY))
if not ctypes.PyDLL(None).syscall(SYS_CLONE3, arguments, ctypes.c_long(ctypes.sizeof(arguments))):
    os.execv(sys.argv[2], sys.argv[2:])
os.wait()
"""
IN_TIME_NAMESPACE = """
import ctypes, os, sys
CLONE_NEWTIME = 0x80
libc = ctypes.CDLL(None)
assert not libc.unshare(CLONE_NEWTIME)
with open("/proc/self/timens_offsets", "w") as offsets:
    offsets.write(f"monotonic {sys.argv[1]} 0")
assert not libc.setns(os.open("/proc/self/ns/time_for_children", os.O_RDONLY), CLONE_NEWTIME)
os.execv(sys.argv[2], sys.argv[2:])
"""


def wake_ups(pid):
    """Of all its threads."""
    return sum(int(re.search(r"^voluntary_ctxt_switches:\s*(\d+)", status.read_text(), re.M)[1])
               for status in Path(f"/proc/{pid}/task").glob("*/status"))


@needs("cgroup2")
class Cgroups(ScriptCase):
    @needs("program:strace")
    def test_a_cgroup_rule_opens_the_same_perf_events_as_a_pid_rule(self):
        """One that is bound to a cgroup makes every context switch on the machine dearer."""
        group = self.cgroup()
        script = self.workload("script", "go", cgroup=group)

        def events(*target):
            log = self.scratch / "calls"
            self.execute("strace", "-o", log, "-e", "trace=perf_event_open", PERFGATE, "record",
                         *target, *SYSCALL_PAIR, "-d", "1ms")
            return re.findall(r"config=(\w+).*}, (-?\d+), -?\d+, -?\d+, ([\w|]+)\)",
                              log.read_text())

        by_pid = events("-p", script.pid)
        self.assertTrue(by_pid)
        self.assertEqual(events("--cgroup", group), by_pid)

    @also_in_guests
    def test_processes_are_named_however_they_came_in(self):
        group = self.cgroup()
        below = group.path / "below"
        below.mkdir()
        moved = self.workload("script", f"go name:moved {WINDOW} "
                                        f"fork {{ name:its-child {WINDOW} }} wait go")
        recording = self.record("--cgroup", group, *SYSCALL_PAIR, "--slower-than", "20ms",
                                "--after", "0", "-F", 1000)
        (below / "cgroup.procs").write_text(str(moved.pid))
        moved.go()
        self.execute(*group.command_prefix(), SCRIPT, f"name:started {WINDOW}")
        self.execute(sys.executable, "-ISc", BORN_INTO_CGROUP, below, SCRIPT, f"name:born {WINDOW}")
        self.execute(SCRIPT, f"name:outsider {WINDOW}")
        moved.wait_for_log("ready", 2)
        profile = recording.stop().folded().sampled()
        for name in ("moved", "its-child", "started", "born"):
            self.assertGreater(profile.under(name).share("main", "work"), 50, name)
        self.assertFalse(profile.weight("outsider"))


class Trees(ScriptCase):
    def assertAllNamed(self, *names):
        profile = self.recording.stop().folded().sampled()
        for name in names:
            self.assertGreater(profile.under(name).share("main", "work"), 50, name)

    def test_a_reused_pid_is_named_by_its_new_mappings(self):
        self.begin(f"fork {{ exec name:first {WINDOW} }} wait refork {{ name:second {WINDOW} }} wait go",
                   *SYSCALL_PAIR, "-F", 1000)
        self.script.go()
        self.script.wait_for_log("ready", 2)
        self.assertAllNamed("first", "second")

    def test_a_process_whose_birth_was_lost_is_followed(self):
        self.script = self.workload("script", "go repeat:1000 { fork { } wait } "
                                    f"fork {{ getppid getsid go exec name:late {WINDOW} }} wait go")
        self.recording = self.record("-p", self.script.pid, *SYSCALL_PAIR, "-F", 1000,
                                     prefix=SMALL_RINGS)
        self.recording.signal(signal.SIGSTOP)
        self.script.go()
        self.script.wait_for_log("ready", 2)
        self.recording.signal(signal.SIGCONT)
        self.recording.wait_for_kept()
        self.script.go()
        self.script.wait_for_log("ready", 3)
        self.assertAllNamed("late")
        self.assertGreater(self.recording.capture.json()["lost"]["tracking"], 0)


class Outsiders(ScriptCase):
    @needs("cgroup2")
    def test_they_do_not_wake_an_idle_daemon(self):
        group = self.cgroup()
        script = self.workload("script", "go work:30 go", cgroup=group)
        targets = ({"pid": script.pid}, {"cgroup": group}) * 2
        daemon = Daemon(self, {f"r{number}": {**target, "during": "func:work"}
                               for number, target in enumerate(targets)}).start()
        before, start = wake_ups(daemon.process.pid), time.monotonic()
        self.execute("sh", "-c", "for i in $(seq 500); do /bin/true; done")
        woken = wake_ups(daemon.process.pid) - before
        # Its own ticks, and what is left of its start.
        self.assertLess(woken, 100 + 30 * (time.monotonic() - start))
        script.go()
        script.wait_for_log("ready", 2)
        daemon.stop()
        for rule in daemon.rules:
            [capture] = daemon.captures(rule)
            self.assertTrue(Capture(capture).folded().weight("main", "work"), rule)

    @needs("program:strace")
    def test_no_event_asks_for_build_ids(self):
        """Kernels without the fix then mark every other tool's record as holding one too."""
        log = self.scratch / "calls"
        self.execute("strace", "-v", "-o", log, "-e", "trace=perf_event_open", PERFGATE, "record",
                     *SYSCALL_PAIR, "--", SCRIPT, "work:1")
        self.assertEqual(set(re.findall(r"mmap2=1,.* build_id=(\d)", log.read_text())), {"0"})


class TimeNamespace(ScriptCase):
    @only_in_guests
    def test_windows_and_times_of_day_are_true(self):
        for offset in (-5, 100_000):
            with self.subTest(offset):
                script = self.workload("script", "go repeat:5 { getppid sleep:150 getsid } go")
                recording = self.record("-p", script.pid, *SYSCALL_PAIR, prefix=(
                    sys.executable, "-ISc", IN_TIME_NAMESPACE, offset))
                script.go()
                recording.wait_for_kept(5)
                capture = recording.stop()
                kept = self.assertEnds(capture, *["close"] * 5)
                started = datetime.fromisoformat(capture.json()["captures"][0]["started"])
                booted = time.time() - time.monotonic()
                for window, *edges in zip(kept, script.log("getppid"), script.log("getsid")):
                    self.assertLasts(window, *edges)
                    self.assertAlmostEqual(started.timestamp() + window["start_ns"] / SECOND,
                                           booted + edges[0]["before"] / SECOND, delta=1)
