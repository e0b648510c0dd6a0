"""Planted causes in a service on net/http, with no rule given, beside a busy goroutine."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

from support import MS, TestCase, needs
from support.clients import HttpClient
from support.web_servers import GoShop


def functions_behind(cause):
    return [name for link in (*cause["through"], cause["root"]) if link for name in link["stack"]]


def total(causes):
    return sum(cause["time_ns"] for cause in causes)


def rooted_in(function, causes):
    return [cause for cause in causes
            if cause["reason"] == "lock" and function in functions_behind(cause)]


@needs("program:go")
class Causes(TestCase):
    def setUp(self):
        self.shop = GoShop(self, env={"GOMAXPROCS": "4"})
        self.client = HttpClient(self.shop.port)
        self.client.request("/decoy")

    def explain(self, *paths):
        """Asks for each three times. By its first word, gives the causes of each of its windows."""
        recording = self.record("-p", self.shop.pid, "--budget", "none")
        for path in 3 * paths:
            for _ in range(10):
                self.client.request("/")
            self.client.request(path)
        self.capture = recording.stop()
        causes = defaultdict(list)
        for window in self.capture.kept():
            if window["label"] != "GET /":
                causes[window["label"].removeprefix("GET /")].append(
                    self.capture.json("--window", window["id"])["causes"])
        return causes

    def assertPlanted(self, windows, reason, function, planted_ms, behind=None, resource=None):
        """A busy machine adds waits for a CPU, divides a root by them, and can hide a readier."""
        def planted(causes):
            return [cause for cause in causes
                    if cause["reason"] == reason and function in cause["stack"]
                    and (not behind or behind in functions_behind(cause))
                    and (not resource or cause["resource"] == resource)]

        self.assertTrue(windows)
        causes = max(windows, key=lambda causes: total(planted(causes)))
        others = [cause["time_ns"] for cause in causes
                  if cause not in planted(causes) and cause["reason"] not in ("preempted", "queue")]
        self.assertGreater(total(planted(causes)), max([0.8e6 * planted_ms, *others]), causes)
        self.note += f" {reason}:" + ",".join(f"{total(planted(causes)) / 1e4 / planted_ms:.0f}%"
                                              for causes in windows)

    def test_each_is_named(self):
        rates = GoShop(self)
        causes = self.explain("/sleep?ms=100", "/locked?ms=150", f"/rates?port={rates.port}",
                              f"/quote?port={rates.port}", "/child?ms=100", "/chain?ms=100",
                              "/collect")
        self.assertPlanted(causes["sleep"], "sleep", "main.pause", 100)
        self.assertPlanted(causes["locked"], "lock", "main.lookUpItem", 150, "main.rebuildIndex")
        self.assertPlanted(causes["rates"], "peer", "main.fetchRates", 100, resource=rates.address)
        self.assertPlanted(causes["quote"], "peer", "main.fetchQuote", 100, resource=rates.address)
        self.assertPlanted(causes["child"], "child", "main.convert", 100)
        self.assertPlanted(causes["chain"], "lock", "main.lookUpItem", 100, "main.saveIndex")
        self.assertPlanted(causes["collect"], "gc", "main.collect", 1)
        self.assertEqual(self.capture.folded().weight("main.busy"), 0)

    def convoy(self):
        recording = self.record("-p", self.shop.pid, "--budget", "none", "--during", "request",
                                "--slower-than", "50ms", "--after", "1ms")
        clients = [HttpClient(self.shop.port) for _ in range(20)]
        with ThreadPoolExecutor(len(clients)) as pool:
            list(pool.map(lambda client: client.request(f"/convoy?count={len(clients)}"), clients))
        return [cause for cause in recording.stop().json()["causes"]
                if "main.lookUpItem" in cause["stack"]]

    def test_a_convoy_is_rooted_in_the_slow_holder(self):
        # On a busy machine about one in eight has no root, since its first readier is not clear.
        rounds = [self.convoy()]
        while len(rounds) < 5 and total(rooted_in("main.rebuildIndex", rounds[-1])) < 20 * 140 * MS:
            self.setUp()
            rounds.append(self.convoy())
        self.assertPlanted(rounds[-1:], "lock", "main.lookUpItem", 20 * 150, "main.rebuildIndex")
