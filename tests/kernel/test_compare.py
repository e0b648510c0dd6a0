"""--compare on real recordings."""

import os
from statistics import mean

from support import MS, TestCase, needs


def checkout_ns(workload):
    return mean(entry["duration_ns"] for entry in workload.log("request")
                if entry["route"] == "checkout")


@needs("uprobes")
class Compare(TestCase):
    def test_a_planted_regression_comes_first_and_equal_runs_show_nothing(self):
        """The runs share one CPU at one time, so that whatever else it does is the same to all."""
        workloads = [self.workload("orders", *arguments)
                     for arguments in ((300, 1, 0), (300, 2, 0), (200, 3, 40))]
        recordings = [self.record("-p", workload.pid, "--during", "func:request", "--label",
                                  "str(arg0)", "--slower-than", "auto", "--budget", "none")
                      for workload in workloads]
        for workload in workloads:
            os.sched_setaffinity(workload.pid, {min(os.sched_getaffinity(0))})
        for workload in workloads:
            workload.go()
        for workload in workloads:
            workload.finish()
        old, same, slower = (recording.finish() for recording in recordings)

        for after, before in ((same, old), (old, same)):
            report = after.json("--compare", before.path)
            self.assertEqual(report["changes"], [], after.report("--compare", before.path))
            self.assertEqual(report["compared"]["rules"][0]["timed"], 300)

        report = slower.json("--compare", old.path)
        text = slower.report("--compare", old.path)
        first = report["changes"][0]
        self.assertEqual(first["label"], "checkout", text)
        self.assertNear(first["before_ns"], checkout_ns(workloads[0]), percent=25, plus=MS)
        self.assertNear(first["after_ns"], checkout_ns(workloads[2]), percent=10, plus=MS)
        [cause, *_] = [report["causes"][change["cause"]] for change in report["changes"]
                       if change["label"] is None]
        self.assertEqual(cause["reason"], "sleep", text)
        self.assertIn("audit_order", cause["stack"], text)
