"""Windows counted by label, and --slower-than auto."""

import json

from support import MS, TestCase, also_in_guests, needs
from support.daemon import Daemon
from support.recording import Capture

PAIR = ("--on", "uprobe:begin", "--off", "uprobe:finish")


def by_label(report):
    return {row["label"]: row for row in report["labels"]}


@needs("uprobes")
class Labels(TestCase):
    def test_a_flood_of_labels_crowds_out_none_before_or_after_it(self):
        jobs = self.workload("jobs", *"many:3:100 flood:12000 wait".split(),
                             *"begin:7 finish:7".split() * 40, "begin:8", "sleep:60", "finish:8")
        recording = self.record("-p", jobs.pid, *PAIR, "--label", "arg0", "--slower-than", "50ms",
                                "--budget", "none")
        jobs.finish()
        capture = recording.finish()
        report = capture.json()
        labels = by_label(report)
        self.assertEqual([labels[label]["seen"] for label in "01278"], [1, 1, 1, 40, 1])
        self.assertEqual(len(labels), 257)
        self.assertEqual(sum(row["seen"] for row in labels.values()), 12044)
        self.assertEqual(labels["[other]"]["seen"], 12044 - 40 - 255)
        [slow] = [window for window in report["kept"] if window["label"] == "8"]
        self.assertEqual((labels["8"]["kept"], labels["8"]["kept_ns"],
                          labels["8"]["duration_ns"]["max"]),
                         (1, slow["duration_ns"], slow["duration_ns"]))
        self.assertRegex(capture.report(), r"1 slow of 1 .* 8\n(.*\n)*.* of 11,749 .*\[other\]")

    @also_in_guests
    def test_auto_keeps_the_slow_of_a_short_recording_with_their_samples(self):
        jobs = self.workload("jobs", *"flood:100 begin:1 sleep:100 finish:1 wait".split() * 3)
        recording = self.record("-p", jobs.pid, *PAIR, "--label", "str(arg1)",
                                "--slower-than", "auto")
        jobs.finish()
        report = recording.finish().json()
        slow = [window for window in report["kept"] if window["label"] != "flood"]
        self.assertEqual(len(slow), 3)
        for window in slow:
            self.assertGreater(window["time_ns"]["blocked"], 99 * MS)
        self.assertGreaterEqual(min(window["duration_ns"] for window in report["kept"]), MS)
        self.assertEqual(sorted(row["seen"] for row in report["labels"]), [3, 300])

    def test_the_daemon_follows_an_always_slow_service_across_rotations(self):
        jobs = self.workload("jobs", "many:300:8000", "wait")
        daemon = Daemon(self, {"api": {"pid": jobs.pid, "on": PAIR[1], "off": PAIR[3],
                                       "label": "str(arg1)", "slower_than": "auto",
                                       "budget": "none"}}, rotate="1s").start()
        jobs.go()
        jobs.wait_for_log("ready", 2)
        daemon.wait_for_count("api", "windows_seen", 300)
        threshold = daemon.metrics()['perfgate_slower_than_seconds{rule="api"}']
        self.assertGreater(threshold, 0.016)
        self.assertGreater(json.loads(daemon.status("--json"))["rules"][0]["slower_than_ns"],
                           16 * MS)
        self.assertIn("api: keeps windows over", daemon.status())
        daemon.stop()
        captures = daemon.captures("api")
        self.assertGreater(len(captures), 1)
        report = Capture(captures[0]).json(*captures[1:])
        self.assertEqual([(row["label"], row["seen"], row["kept"]) for row in report["labels"]],
                         [("many", 300, report["windows"]["kept"])])
        typical = [window for window in report["kept"] if window["duration_ns"] < 16 * MS]
        self.assertLess(len(typical), 100)
        self.assertRegex(Capture(captures[-1]).report(*captures[:-1]), r"kept, over [\d.]+ ms")
