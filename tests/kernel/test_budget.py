"""The default budget of `record`, and the time in which a budget leaves a rule blind."""

import json
import re
import time

from support import MS, SECOND, TestCase, needs
from support.daemon import Daemon, Service

HOT = ("--during", "func:request", "--slower-than", "1s")


@needs("uprobes")
class DefaultBudget(TestCase):
    def test_a_hot_function_is_shed_and_the_user_is_told_at_once(self):
        cgroup = self.cgroup()
        service = Service(self, cgroup=cgroup)
        for target in ("-p", service.pid), ("--cgroup", cgroup):
            with self.subTest(target[0]):
                recording = self.record(*target, *HOT)
                # A storm's length is in wall time, of which a busy machine gives it only a part.
                while "detached for a while" not in recording.stderr:
                    service.do("storm", 200)
                recording.stop()
                self.assertRegex(recording.stderr, "note: the default budget .*--budget none")

    def test_none_lifts_it(self):
        service = Service(self)
        recording = self.record("-p", service.pid, *HOT, "--budget", "none")
        requests = service.do("storm", 1200)
        self.assertEqual(recording.stop().json()["windows"]["too_fast"], requests)
        self.assertNotIn("budget", recording.stderr)


@needs("uprobes")
class BlindTime(TestCase):
    def test_it_covers_every_call_that_was_missed(self):
        service = Service(self)
        start = time.monotonic_ns()
        recording = self.record("-p", service.pid, "--during", "func:request", "--label", "arg0",
                                "--after", "1s", "--budget", "0.1")
        while recording.capture.json()["counters"]["detaches"] < 3:
            service.do("serve", 500, 0, 500)
        capture = recording.stop()
        elapsed = time.monotonic_ns() - start
        report = capture.json()
        kept = {int(window["label"]) for window in report["kept"]}
        calls = service.process.log("request")
        gaps = sorted(later["end_ns"] - call["end_ns"] for call, later in zip(calls, calls[1:])
                      if kept.isdisjoint((call["number"], later["number"])))
        # A shed window was seen, though not kept. Each may account for one of the gaps.
        missed = sum(gaps) - report["windows"]["over_budget"] * gaps[len(gaps) // 2]
        seen = sum(later["end_ns"] - call["end_ns"] for call, later in zip(calls, calls[1:])
                   if kept.issuperset((call["number"], later["number"])))
        blind = report["counters"]["detached_ns"]
        self.assertBetween(blind, missed - 40 * MS, elapsed - seen)
        percent = float(re.search(r"blind for ([\d.]+)% of the time", recording.stderr)[1])
        seconds = float(re.search(r"windows in ([\d.]+) s,", recording.stderr)[1])
        self.assertNear(percent, 100 * blind / SECOND / seconds, plus=1)

    def test_the_metrics_and_status_give_its_share(self):
        service = Service(self)
        rule = {"pid": service.pid, "during": "func:request", "slower_than": "1s"}
        start = time.monotonic_ns()
        daemon = Daemon(self, {"hot": {**rule, "budget": 0.001},
                               "calm": {**rule, "during": "func:outside"}}).start()
        service.do("storm", 200)
        daemon.wait_for_count("hot", "detached_seconds", 1)
        metrics = daemon.metrics()
        recorded = metrics['perfgate_recording_seconds_total{rule="hot"}']
        blind = metrics['perfgate_detached_seconds_total{rule="hot"}']
        self.assertBetween(recorded, blind, (time.monotonic_ns() - start) / SECOND)
        self.assertNear(metrics['perfgate_blind_ratio{rule="hot"}'], blind / recorded, percent=0.01)
        self.assertEqual(metrics['perfgate_blind_ratio{rule="calm"}'], 0)
        shares = {rule["name"]: rule["blind_share"]
                  for rule in json.loads(daemon.status("--json"))["rules"]}
        self.assertEqual(shares["calm"], 0)
        self.assertNear(shares["hot"], blind / recorded, plus=0.3)
        self.assertEqual(re.findall(r"(\w+): blind for [\d.]+% of the time", daemon.status()),
                         ["hot"])
