"""What docs/fleet.md promises: its files, by promtool, and the limits of a served profile."""

import json
import re

from support import MS, TestCase, needs, workload_path
from support.made import PERIOD, SLEEP, Made, Step, generated, ordinary, throttled
from support.scrapers import MAX_SAMPLES, Scraped, documented

from .readers import pprof_flat

RULE = {"job": "perfgate", "instance": "db1:9477", "rule": "api"}
DAEMON = {"job": "perfgate", "instance": "db1:9477"}


def series(name, values, labels):
    return {"series": name + "{" + ",".join(f'{k}="{v}"' for k, v in labels.items()) + "}",
            "values": values}


def machine(slow=0, throttled_s=0, up=1, state="running", detached_s=0, lost=0, reloaded=1):
    """Half an hour of a daemon's metrics. The counters grow by so much in each minute."""
    def counter(name, step, **labels):
        return series(f"perfgate_{name}", f"0+{step}x30", RULE | labels)

    return [
        *(counter("window_duration_seconds_bucket", step, le=bound)
          for bound, step in (("0.1", 100), ("0.5", 100), ("1", 100 + slow), ("+Inf", 100 + slow))),
        counter("cause_seconds_total", throttled_s, reason="throttled"),
        counter("cause_seconds_total", 60, reason="lock"),
        counter("detached_seconds_total", detached_s),
        counter("recording_seconds_total", 60),
        counter("windows_lost_total", lost),
        *(series("perfgate_rule_state", f"{int(each == state)}+0x30", RULE | {"state": each})
          for each in ("starting", "running", "paused", "waiting", "failed", "ended")),
        series("up", f"{up}+0x30", DAEMON),
        series("perfgate_config_last_reload_successful", f"{reloaded}+0x30", DAEMON),
    ]


@needs("program:promtool")
class Alerts(TestCase):
    def setUp(self):
        for name in "prometheus.yml", "perfgate-alerts.yml":
            (self.scratch / name).write_text(documented(name))

    def test_promtool_accepts_the_files(self):
        self.execute("promtool", "check", "config", "prometheus.yml")
        self.execute("promtool", "check", "rules", "--lint-fatal", "perfgate-alerts.yml")

    def test_each_alert_fires_for_its_own_trouble_alone(self):
        troubles = {
            "PerfgateSlowWindows": ({"slow": 100}, RULE, "The p99 of api is 990ms"),
            "PerfgateStarved": ({"throttled_s": 30}, RULE | {"reason": "throttled"},
                                "api loses 500ms a second: throttled"),
            "PerfgateDown": ({"up": 0}, DAEMON, "The daemon does not answer"),
            "PerfgateRuleNotRecording": ({"state": "waiting"}, RULE,
                                         "api is not recording; the daemon's log says why"),
            "PerfgateBlind": ({"detached_s": 30}, RULE,
                              "api is over its budget, and blind 50% of the time"),
            "PerfgateLosingWindows": ({"lost": 5}, RULE,
                                      "api loses windows: it is overloaded, or the disk is full"),
            "PerfgateReloadRefused": ({"reloaded": 0}, DAEMON, "The config file was refused, and "
                                      "the old one is still in force"),
        }
        self.assertEqual(re.findall(r"alert: (\w+)", documented("perfgate-alerts.yml")),
                         list(troubles))
        advice = {"PerfgateSlowWindows": {
            "next": "sudo perfgate report /var/lib/perfgate/api --since 15min --compare 1d"}}

        def case(fault, expected):
            return {"interval": "1m", "input_series": machine(**fault), "alert_rule_test": [
                {"eval_time": "30m", "alertname": name, "exp_alerts": expected.get(name, [])}
                for name in troubles]}

        cases = [case(fault, {name: [{"exp_labels": labels, "exp_annotations":
                                      {"summary": summary, **advice.get(name, {})}}]})
                 for name, (fault, labels, summary) in troubles.items()]
        (self.scratch / "cases.yml").write_text(json.dumps(
            {"rule_files": ["perfgate-alerts.yml"], "tests": [case({}, {}), *cases]}))
        self.execute("promtool", "test", "rules", "cases.yml")


class ServedProfiles(TestCase):
    def scrape(self, capture, *event):
        self.path = self.scratch / "scraped.pb.gz"
        self.execute(workload_path("scraped_profile"), capture.path, self.path, *event)
        return Scraped(self.path.read_bytes())

    def test_a_small_one_has_every_stack_with_its_lines(self):
        capture = generated(self, windows=20, baseline=5, hostile=True)
        scraped = self.scrape(capture)
        self.assertTrue(scraped.has_lines)
        self.assertEqual(sorted(scraped.profile.stacks.values()),
                         sorted(capture.folded().stacks.values()))
        self.assertEqual(scraped.labels["state"], capture.json()["time_ns"])
        self.assertEqual(list(self.scrape(throttled(self)).labels["quota"].values()), [79.5 * MS])

    def test_windows_and_threads_are_summed(self):
        made = Made(self)
        for tid in range(3):
            made.steps(0, [Step("blocked", MS, "main|wait")], "GET /", (tid + 1, tid + 1, "app"))
        scraped = self.scrape(made.finish())
        self.assertEqual((scraped.samples, scraped.profile.total), (1, 3 * MS))

    def test_an_event_and_nothing_at_all(self):
        scraped = self.scrape(ordinary(self, "a.db").finish(), "page-faults")
        self.assertEqual((scraped.type, scraped.profile.total), ("page_faults", 7))
        self.assertEqual(self.scrape(Made(self).finish()).samples, 0)

    def test_too_many_labels_cost_no_stack(self):
        made = Made(self)
        for number in range(MAX_SAMPLES + 1):
            made.window(running=PERIOD, label=f"key {number}")
            made.samples(f"main|handler_{number % 5}")
        made.steps(0, [Step("blocked", 900 * MS, f"main|flush|{SLEEP}")], "COMMIT")
        scraped = self.scrape(made.finish())
        self.assertEqual(scraped.labels["label"],
                         {"[merged]": (MAX_SAMPLES + 1) * PERIOD, "COMMIT": 900 * MS})
        self.assertEqual(scraped.profile.weight("handler_1"), MAX_SAMPLES // 5 * PERIOD)
        self.assertEqual(scraped.profile.weight("[merged]"), 0)

    @needs("program:go")
    def test_the_lightest_of_too_many_stacks_stay_with_their_callers(self):
        made = Made(self)
        made.window(running=19_000 * PERIOD, blocked=50 * MS, label="GET /")
        for number in range(18_000):
            made.samples(f"main|module_{number % 3}|rare_{number}")
        made.samples("main|module_0|hot@hot.c:3", 1000)
        made.wait("main|module_1|wait", blocked=50 * MS)
        scraped = self.scrape(made.finish())
        self.assertEqual(scraped.profile.stacks, {
            **{("main", f"module_{number}", "[merged]"): 6000 * PERIOD for number in range(3)},
            ("main", "module_0", "hot"): 1000 * PERIOD,
            ("main", "module_1", "wait", "[blocked]"): 50 * MS})
        self.assertEqual(list(scraped.labels["label"]), ["GET /"])
        self.assertEqual(pprof_flat(self, self.path, "-unit=ns").total(), scraped.profile.total)

    def test_few_samples_can_be_too_many_bytes(self):
        made = Made(self)
        made.window(running=sum(range(1, 3001)) * PERIOD)
        for number in range(1, 3001):
            made.samples(f"main|{'template' * 200}_{number}", weight=number * PERIOD)
        scraped = self.scrape(made.finish())
        self.assertEqual(scraped.profile.total, sum(range(1, 3001)) * PERIOD)
        self.assertEqual(scraped.profile.weight(f"{'template' * 200}_3000"), 3000 * PERIOD)
        self.assertGreater(scraped.samples, 1500)
