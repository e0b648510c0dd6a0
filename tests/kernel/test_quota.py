"""Time that a cgroup's CPU quota takes is called that, and nobody is blamed for it."""

import os
import re
import sqlite3
from contextlib import closing
from pathlib import Path

from support import IN_GUEST, MS, also_in_guests, needs, on_every_kernel

from .scripted import PAIR, ScriptCase


def limit(folder, quota_us, period_us):
    if (folder / "cpu.max").exists():
        (folder / "cpu.max").write_text(f"{quota_us} {period_us}")
    else:
        (folder / "cpu.cfs_period_us").write_text(str(period_us))
        (folder / "cpu.cfs_quota_us").write_text(str(quota_us))


def subgroup(folder, name):
    if (folder / "cgroup.subtree_control").exists():
        (folder / "cgroup.subtree_control").write_text("+cpu")
    (folder / name).mkdir()
    return folder / name


def throttled_by_kernel(folder):
    unit, value = re.search(r"throttled_(time|usec) (\d+)",
                            (folder / "cpu.stat").read_text()).groups()
    return int(value) * (1000 if unit == "usec" else 1)


def cpu_cgroup_of(pid):
    text = Path(f"/proc/{pid}/cgroup").read_text()
    return (re.search(r"[:,]cpu\b[\w,]*:(.*)", text) or re.search(r"(?m)^0::(.*)", text))[1]


def waits_of(capture):
    with closing(sqlite3.connect(capture.path)) as database:
        database.row_factory = sqlite3.Row
        return [dict(row) for row in database.execute("SELECT * FROM waits")]


@needs("cpu-cgroup")
class Quota(ScriptCase):
    def setUp(self):
        super().setUp()
        self.group = self.cgroup().controller("cpu")
        # So that other work on the machine seldom has the CPU while the group may.
        if (weight := self.group / "cpu.weight").exists():
            weight.write_text("10000")
        else:
            (self.group / "cpu.shares").write_text("102400")

    def profile_in(self, folder, steps, *options):
        self.begin(steps, *PAIR, "-F", 200, *options)
        (folder / "cgroup.procs").write_text(str(self.script.pid))
        self.path = cpu_cgroup_of(self.script.pid)
        self.script.finish()
        return self.recording.stop()

    def assertThrottled(self, capture, path):
        """Returns for how long."""
        [throttled] = capture.json()["throttled"]
        self.assertEqual((throttled["cgroup"], throttled["quota_ns"], throttled["period_ns"]),
                         (path, 20 * MS, 100 * MS))
        return throttled["time_ns"]

    def check_one_request(self, limited, member, levels_up):
        limit(limited, 20_000, 100_000)
        capture = self.profile_in(member, "cpu:0 sleep:110 open work:100 close")
        time_ns = self.assertThrottled(capture, self.path.rsplit("/", levels_up)[0])
        self.assertGreater(time_ns, 200 * MS)
        # The kernel's figure also has what came before and after the window.
        self.assertBetween(time_ns, throttled_by_kernel(limited) - (200 if IN_GUEST else 100) * MS,
                           throttled_by_kernel(limited) + 10 * MS)
        self.assertGreater(time_ns, 0.85 * capture.kept()[0]["time_ns"]["runnable"])
        self.assertRegex(self.recording.stderr, r"top cause: .*throttled")

    def test_the_idle_task_is_not_blamed(self):
        self.check_one_request(self.group, self.group, 0)

    @also_in_guests
    def test_a_bystander_is_not_blamed_for_the_quota_of_a_group_above(self):
        bystander = self.workload("script", "name:bystander cpu:0 go work:60000")
        os.setpriority(os.PRIO_PROCESS, bystander.pid, 19)
        bystander.go()
        limited = subgroup(self.group, "pod")
        member = subgroup(subgroup(limited, "container"), "worker")
        # A quota further up that is never reached.
        limit(self.group, 90_000, 100_000)
        self.check_one_request(limited, member, 2)

    @also_in_guests
    @on_every_kernel
    def test_threads_that_wake_and_move_while_their_siblings_use_the_quota(self):
        limit(self.group, 20_000, 100_000)
        capture = self.profile_in(
            self.group, "repeat:5 { thread { open repeat:5 { work:5 sleep:7 } close } } join")
        time_ns = self.assertThrottled(capture, self.path)
        # Each thread can wait for the others only while they run, and they run a fifth of the time.
        kept = capture.kept()
        others_ran = sum(window["time_ns"]["running"] for window in kept) * (len(kept) - 1)
        runnable = sum(window["time_ns"]["runnable"] for window in kept)
        self.assertGreater(time_ns, max(runnable - others_ran - 100 * MS, runnable / 2), kept)
        # A wait that spans several periods meets the others' turn in each.
        for wait in waits_of(capture):
            self.assertLess(wait["runnable_ns"] - wait["throttled_ns"],
                            max(70 * MS, 0.4 * wait["runnable_ns"]), wait)

    @also_in_guests
    def test_a_window_that_times_out_while_it_is_throttled(self):
        limit(self.group, 30_000, 1_000_000)
        self.begin("open work:60000", *PAIR, "-F", 200, "--timeout", "500ms")
        (self.group / "cgroup.procs").write_text(str(self.script.pid))
        self.script.go()
        self.recording.wait_for_kept()
        limit(self.group, 1_000_000, 1_000_000)
        [window] = self.assertEnds(self.recording.stop(), "timeout")
        self.assertGreater(window["throttled_ns"], 100 * MS, window)

    def test_a_wait_within_the_quota_still_names_who_held_the_cpu(self):
        limit(self.group, 200_000, 100_000)
        capture = self.profile_in(
            self.group, "cpu:0 thread { name:rival work:60 } open work:50 close join")
        self.assertEqual(capture.json()["throttled"], [])
        self.assertRegex(capture.report(), "CPU held by (thread )?rival")
