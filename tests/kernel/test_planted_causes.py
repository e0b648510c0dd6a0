"""Each planted cause of one step comes first, with its resource and its root."""

import os
import shutil

from support import IN_GUEST, also_in_guests, needs, on_every_kernel, only_in_guests, workload_path

from .planted import CALLS, PlantedCase, shown, total
from .test_quota import cpu_cgroup_of, limit

# The reason, and the function at the root.
WAITS = {
    "rwlock": ("lock", "rebuild_index"),
    "condition": ("lock", "rebuild_index"),
    "flock": ("lock", "rebuild_index"),
    "latch": ("lock", "rebuild_index"),
    "pipe": ("pipe", "rebuild_index"),
    "polled-pipe": ("pipe", "rebuild_index"),
    "polled-peer": ("peer", None),
    "selected-client": ("client", None),
    "child": ("child", "render_in_child"),
    "sleep": ("sleep", None),
    "poll-timeout": ("sleep", None),
    "sigstop": ("stopped", None),
    "freezer": ("stopped", None),
}


@needs("cgroup2")
class Planted(PlantedCase):
    def check_waits(self, names, *mode, rule=CALLS, rounds=2):
        workloads = [self.plant(name, *mode, rounds=rounds) for name in names]
        self.explain(workloads, *rule)
        for workload in workloads:
            reason, function = WAITS[workload.name]
            resource = str(self.scratch / "planted.lock") if workload.name == "flock" else None
            for address in workload.log("address"):
                resource = address["text"]
            with self.subTest(workload.name):
                self.assertPlanted(workload, reason, resource)
                if function:
                    self.assertRootedIn(workload, function)

    def assertHolderThrottled(self, workload, path):
        causes = self.causes_in(workload)
        throttled = [cause for cause in causes if cause["root"] and
                     (cause["root"]["comm"], cause["root"]["reason"], cause["root"]["resource"]) ==
                     ("culprit", "throttled", path)]
        self.assertGreater(total(throttled), self.blocked_ns(workload) / 2, shown(causes))

    @also_in_guests
    @on_every_kernel
    @needs("uprobes")
    def test_waits_in_calls(self):
        if IN_GUEST:
            self.check_waits(["flock", "polled-peer", "selected-client", "child", "freezer"], rounds=1)
        else:
            self.check_waits(WAITS)

    def test_waits_in_requests(self):
        self.check_waits(["rwlock", "flock", "pipe", "child", "sleep", "sigstop"], "serve",
                         rule=("--during", "request"))

    @needs("uprobes")
    def test_disk_names_the_file(self):
        workloads = [self.plant("fsync"), self.plant("major-faults")]
        self.explain(workloads, *CALLS, "--after", 0)
        for workload in workloads:
            with self.subTest(workload.name):
                # A fast disk leaves much of the time to the CPU, and a host may steal that.
                waits = [cause for cause in self.causes_in(workload)
                         if cause["reason"] not in ("cpu", "preempted", "probe")]
                self.assertPlanted(workload, "disk", str(self.scratch / "planted.data"), total(waits))
                self.assertGreater(total(waits), self.blocked_ns(workload) / 4, shown(waits))

    @needs("uprobes", "cpu-cgroup")
    def test_quota_of_the_window_and_of_a_holder(self):
        own, holder = self.plant("cpu"), self.plant("rwlock")
        path = cpu_cgroup_of(own.pid)
        limit(self.cpu_folder, 10_000, 50_000)
        self.explain([own, holder])
        preempted = [cause for cause in self.causes_in(own) if cause["reason"] == "preempted"]
        self.assertPlanted(own, "throttled", path, self.logged(own, "runnable_ns") - total(preempted))
        self.assertEqual(self.causes_in(own)[0]["reason"], "throttled")
        self.assertHolderThrottled(holder, path)

    @only_in_guests
    @on_every_kernel
    @needs("uprobes", "cpu-cgroup", "memory-cgroup")
    def test_limits_on_the_whole_machine(self):
        tight = self.cgroup()
        holder, hungry = self.plant("rwlock", rounds=1), self.plant("memory-high", rounds=1, cgroup=tight)
        limit(self.cpu_folder, 10_000, 50_000)
        (tight.path / "memory.high").write_text(str(2 << 20))
        self.explain([holder, hungry], "--during", f"func:{workload_path('planted')}:request",
                     target=["-a"])
        self.assertHolderThrottled(holder, f"/{self.group.name}")
        self.assertPlanted(hungry, "memory", f"/{tight.name}")

    @needs("uprobes", "cpu-cgroup")
    def test_noisy_neighbour_is_named(self):
        program = self.scratch / "neighbour"
        shutil.copy(workload_path("planted"), program)
        neighbour = self.workload(program, "cpu", 1, 600_000, cgroup=self.group)
        victim = self.plant("cpu", unit_ms=20)
        for process in neighbour, victim:
            os.sched_setaffinity(process.pid, {min(os.sched_getaffinity(0))})
        os.setpriority(os.PRIO_PROCESS, victim.pid, 8)
        self.hold_cpu = lambda _: neighbour.go()
        self.explain([victim])
        found = self.assertPlanted(victim, "preempted", None, self.logged(victim, "runnable_ns"))
        root = found[0]["root"]
        self.assertEqual((root["pid"], root["comm"], root["stack"]), (neighbour.pid, "neighbour", []))
        self.assertEqual(root["cgroup"], f"/{self.group.name}")

    @needs("uprobes", "memory-cgroup")
    def test_memory_limit_names_the_cgroup(self):
        group = self.cgroup(memory_limit=8 << 20)
        workload = self.plant("memory", cgroup=group)
        self.explain([workload])
        running = [cause for cause in self.causes_in(workload) if cause["reason"] != "preempted"]
        self.assertEqual(running[0]["reason"], "memory", shown(running))
        self.assertIn("/perfgate-test-", running[0]["resource"])
        memory = [cause for cause in running if cause["reason"] == "memory"]
        self.assertGreater(total(memory), 0.6 * total(running), shown(running))
