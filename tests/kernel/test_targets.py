"""Each kind of target covers its threads and children, old and new, and nothing else."""

from support import needs, only_in_guests

from .scripted import SCRIPT, SYSCALL_PAIR, ScriptCase

WINDOW = "getppid work:10 getsid"
FAMILY = (f"fork {{ fork {{ post:1 await:0 {WINDOW} }} await:0 {WINDOW} wait }} "
          f"thread {{ await:0 {WINDOW} }} await:1 go repeat:3 {{ post:0 }} "
          f"fork {{ fork {{ {WINDOW} }} {WINDOW} wait }} fork {{ exec {WINDOW} }} "
          f"thread {{ {WINDOW} }} {WINDOW} join repeat:3 {{ wait }}")
RULES = {"tracepoints": SYSCALL_PAIR, "function": ("--during", "func:work")}


class Targets(ScriptCase):
    def assertCovers(self, capture, *processes):
        expected = [(step["pid"], step["tid"]) for process in processes
                    for step in process.log("work")]
        self.assertEqual(len(set(expected)), 8 * len(processes))
        self.assertCountEqual([(window["pid"], window["tid"]) for window in capture.kept()],
                              expected)
        self.assertGreater(capture.folded().sampled().share("work"), 50, capture.folded())

    def run_bystander(self):
        self.execute(SCRIPT, "getppid work:1 getsid")

    def test_command(self):
        for name, rule in RULES.items():
            with self.subTest(name):
                recording = self.record(*rule, "--", SCRIPT, FAMILY)
                self.run_bystander()
                self.assertCovers(recording.finish(), recording)

    def test_a_command_is_covered_from_its_first_instruction(self):
        capture = self.record("--during", "func:main", "--", SCRIPT, "work:5").finish()
        self.assertEnds(capture, "close")

    def test_pids(self):
        for name, rule in RULES.items():
            with self.subTest(name):
                first, second = self.workload("script", FAMILY), self.workload("script", FAMILY)
                recording = self.record(*rule, "-p", f"{first.pid},{second.pid}")
                self.run_bystander()
                first.go()
                second.finish()
                first.finish()
                self.assertCovers(recording.stop(), first, second)

    @needs("cgroup2")
    def test_cgroup(self):
        for name, rule in RULES.items():
            with self.subTest(name):
                cgroup = self.cgroup()
                old = self.workload("script", FAMILY, cgroup=cgroup)
                recording = self.record(*rule, "--cgroup", cgroup)
                self.run_bystander()
                old.go()
                new = self.workload("script", FAMILY, cgroup=cgroup)
                new.finish()
                old.finish()
                self.assertCovers(recording.stop(), old, new)

    @needs("cgroup2")
    def test_a_process_that_is_moved_into_the_cgroup_is_covered_at_once(self):
        cgroup = self.cgroup()
        script = self.workload("script", "go repeat:5 { span { sleep:1 } }")
        recording = self.record("--cgroup", cgroup, "--during", f"func:{SCRIPT}:span")
        cgroup.add(script.pid)
        script.finish()
        self.assertEnds(recording.stop(), *["close"] * 5)

    def test_cgroup_by_its_path_with_a_group_inside(self):
        cgroup = self.cgroup()
        self.script = self.workload("script", "go getppid work:10 getsid")
        recording = self.record(*SYSCALL_PAIR, "--cgroup", cgroup.path)
        (cgroup.path / "inner").mkdir()
        (cgroup.path / "inner/cgroup.procs").write_text(str(self.script.pid))
        self.script.finish()
        capture = recording.stop()
        self.assertEnds(capture, "close")
        self.assertEqual(capture.kept()[0]["cgroup"], f"/{cgroup}/inner")

    @only_in_guests
    def test_whole_system(self):
        old = self.workload("script", FAMILY)
        recording = self.record("-a", "-F", 500, *SYSCALL_PAIR)
        old.finish()
        new = self.workload("script", FAMILY)
        new.finish()
        self.assertCovers(recording.stop(), old, new)
