"""A real-time kernel has no BPF timers, and finishes each irq_work in a thread."""

from support import in_guests, lengthy, time_limit

from .planted import CALLS, PlantedCase
from .served import query


@in_guests("rt-6.1", "rt-6.12")
@lengthy
@time_limit(120)
class PreemptRt(PlantedCase):
    def check_lock(self, rule, *mode):
        workload = self.plant("flock", *mode, rounds=1)
        self.explain([workload], *rule)
        self.assertIn("using the ioctl pacer", self.recording.stderr)
        self.assertPlanted(workload, "lock", str(self.scratch / "planted.lock"))
        self.assertRootedIn(workload, "rebuild_index")

    def test_calls(self):
        self.check_lock(CALLS)
        # Such a stack would have the thread preempted again.
        self.assertEqual(query(self.capture.path, """
            SELECT count(*) > 0, count(stack) FROM waits JOIN threads ON threads.id = holder
            WHERE comm LIKE 'irq_work/%' AND NOT blocked_ns"""), [(1, 0)])

    def test_requests(self):
        self.check_lock(("--during", "request"), "serve")

    def test_the_timer_pacer_is_refused(self):
        refusal = self.perfgate("record", "-o", self.scratch / "none.db", "--pacer", "timer",
                                "--during", "syscall:getppid", "--", "true", status=None)
        self.assertTrue(refusal.status)
        self.assertRegex(refusal.stderr, r"(?s)PREEMPT_RT.*--pacer\s+auto")
