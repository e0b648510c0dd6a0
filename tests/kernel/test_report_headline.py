"""Real recordings whose plain sums would mislead."""

from support import MS

from .scripted import PAIR, ScriptCase


class Headline(ScriptCase):
    def test_a_probes_cost_is_not_the_programs(self):
        calls = 30_000
        leaf = self.workload("short_leaf", calls)
        recording = self.record("-p", leaf.pid, "--during", "func:leaf", "--budget", "none")
        leaf.finish()
        capture = recording.stop()
        [total] = leaf.log("total")
        own = capture.folded().sampled().without("[probe overhead]")
        self.assertBetween(own.total / calls / total["call_ns"], 0.6, 1.6, own)
        self.assertGreater(capture.json()["probe_ns"], 0)
        self.assertNotRegex(capture.report(), "running (in|under) (exit_to_user|uprobe|.*exc_)")

    def stopped_in(self, steps, opens):
        self.begin(steps, *PAIR)
        self.script.go()
        self.script.wait_for_log("open", opens)
        self.script.wait_for_log("sleep", opens)
        return self.recording.stop()

    def test_an_idle_worker_is_still_open(self):
        capture = self.stopped_in("open sleep:300 close open sleep:350 hang", 2)
        closed, idle = self.assertEnds(capture, "close", "stop")
        self.assertTrue(idle["still_open"])
        self.assertEqual(capture.json()["duration_ns"]["max"], closed["duration_ns"])
        self.assertEqual(capture.folded().total, closed["duration_ns"])
        self.assertIn("all but 1 still open", capture.report())

    def test_a_window_with_none_closed_is_a_hang(self):
        capture = self.stopped_in("open sleep:50 hang", 1)
        self.assertIn("may be a hang", " ".join(capture.json()["cautions"]))
        self.assertGreater(capture.folded().weight("nap"), 45 * MS)

    def test_closes_on_another_thread_do_not_pair(self):
        capture = self.profile("repeat:20 { open thread { close } join }", *PAIR)
        for said in (capture.report().split("abandoned window")[0], self.recording.stderr):
            self.assertRegex(" ".join(said.split()), "does not pair: 20 of its 20 closes.* Try ")

    def test_abandoned_windows_that_were_not_kept_are_left_out_by_name(self):
        capture = self.profile("open open open close", *PAIR, "--slower-than", "10s")
        self.assertEqual(capture.json()["left_out"], {"abandoned": 2, "still_open": 0})
        self.assertIn("all but 2 abandoned", capture.report())
