"""Runs tests/workloads/planted.c, and holds a report's causes to what it logged."""

import os
import signal
import sqlite3
import time
from contextlib import closing
from pathlib import Path

from support import IN_GUEST, MS, TestCase, has, wait_until

CALLS = ("--during", "func:request")
ROUNDS = 2
UNIT_MS = 100 if IN_GUEST else 50
# Emulation takes a millisecond for a sample.
RATE = ("-F", 200) if IN_GUEST else ()


def total(causes):
    return sum(cause["time_ns"] for cause in causes)


def chain_of(cause):
    return [*cause.get("through", []), *filter(None, [cause["root"]])]


def shown(causes):
    def link(it):
        return f"{it.get('comm', '')} {it['reason']} {it['resource']} {';'.join(it['stack'][-6:])}"

    return "\n".join(f"{cause['time_ns'] / MS:8.1f} " + " -> ".join(map(link, [cause, *chain_of(cause)]))
                     for cause in causes[:20])


class PlantedCase(TestCase):
    def setUp(self):
        super().setUp()
        self.group = self.favoured_group()

    def favoured_group(self):
        """Other work on the machine seldom has the CPU while this group wants it."""
        group = self.cgroup()
        if has("cpu-cgroup"):
            self.cpu_folder = group.favour()
        return group

    def plant(self, name, *mode, unit_ms=UNIT_MS, rounds=ROUNDS, **options):
        workload = self.workload("planted", name, rounds, unit_ms, *mode,
                                 **{"cgroup": self.group, **options})
        workload.name = name
        workload.rounds = rounds
        return workload

    def explain(self, workloads, *rule, target=None, slower_than="2ms"):
        """Runs them one after another, under one recording."""
        pids = ",".join(str(workload.pid) for workload in workloads)
        self.recording = self.record(*(target or ("-p", pids)), *RATE, *(rule or CALLS),
                                     "--slower-than", slower_than)
        for workload in workloads:
            workload.go()
            getattr(self, f"hold_{workload.name}", lambda _: None)(workload)
            workload.finish()
        self.capture = self.recording.stop()
        self.report = self.capture.json()
        with closing(sqlite3.connect(self.capture.path)) as database:
            self.started_ns = int(*database.execute(
                "SELECT value FROM settings WHERE name = 'started_monotonic_ns'").fetchone())
        self.assertEqual(total(self.report["causes"]),
                         sum(window["duration_ns"] for window in self.report["kept"]))

    def hold(self, workload, release):
        start = time.monotonic_ns()
        time.sleep(UNIT_MS / 1000)
        workload.held_ns = getattr(workload, "held_ns", 0) + time.monotonic_ns() - start
        release()

    def hold_sigstop(self, workload):
        for number in range(workload.rounds):
            workload.wait_for_log("stopping", number + 1)
            os.waitpid(workload.pid, os.WUNTRACED)
            self.hold(workload, lambda: workload.signal(signal.SIGCONT))

    def hold_freezer(self, workload):
        switch = self.group.path / "cgroup.freeze"
        for number in range(workload.rounds):
            workload.wait_for_log("freezing", number + 1)
            wait_until(lambda: "poll" in Path(f"/proc/{workload.pid}/wchan").read_text(), "its wait")
            switch.write_text("1")
            wait_until(lambda: "frozen 1" in (self.group.path / "cgroup.events").read_text(),
                       "the freezer")
            self.hold(workload, lambda: switch.write_text("0"))

    def windows_of(self, workload):
        """For each planted request, what it logged and the causes of its window."""
        if not hasattr(workload, "windows"):
            workload.windows = []
            for entry in workload.log("planted"):
                middle = entry["start_ns"] + entry["duration_ns"] // 2 - self.started_ns
                [window] = [window for window in self.report["kept"] if window["pid"] == workload.pid
                            and 0 <= middle - window["start_ns"] <= window["duration_ns"]]
                workload.windows.append((entry, self.capture.json("--window", window["id"])["causes"]))
        return workload.windows

    def causes_in(self, workload):
        return sorted((cause for _, causes in self.windows_of(workload) for cause in causes),
                      key=lambda cause: -cause["time_ns"])

    def logged(self, workload, field):
        return sum(entry[field] for entry in workload.log("planted"))

    def blocked_ns(self, workload):
        return getattr(workload, "held_ns", None) or (
            self.logged(workload, "duration_ns") - self.logged(workload, "running_ns")
            - self.logged(workload, "runnable_ns"))

    def assertPlanted(self, workload, reason, resource=None, planted_ns=None):
        """REASON has 80% of the planted time, and is first unless the machine was the cause."""
        causes = self.causes_in(workload)
        found = [cause for cause in causes
                 if (cause["reason"], cause["resource"]) == (reason, resource)]
        planted_ns = planted_ns or self.blocked_ns(workload)
        self.assertGreaterEqual(total(found), 0.8 * planted_ns, shown(causes))
        for entry, own in self.windows_of(workload):
            others = [cause for cause in own if cause not in found]
            if total(others) < entry["duration_ns"] / 10:
                self.assertIn(own[0], found, shown(own))
        self.assertIn("on_" + workload.name.replace("-", "_"), found[0]["stack"], shown(causes))
        return found

    def assertRootedIn(self, workload, function, unit_ms=UNIT_MS):
        """The culprit ran FUNCTION for one unit each round. No decoy is blamed but for its CPU."""
        causes = self.causes_in(workload)
        rooted = [cause for cause in causes if cause["root"] and function in cause["root"]["stack"]]
        self.assertGreaterEqual(total(rooted), 0.8 * workload.rounds * unit_ms * MS, shown(causes))
        for cause in causes:
            for before, link in zip([cause, *chain_of(cause)], chain_of(cause)):
                if link["comm"].startswith(("decoy", "crowd")):
                    self.assertEqual(before["reason"], "preempted", shown([cause]))
