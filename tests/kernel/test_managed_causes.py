"""With no rule given, the first cause in a Java or Node service names the planted function."""

from concurrent.futures import ThreadPoolExecutor

from support import MS, needs
from support.clients import HttpClient
from support.web_servers import JavaShop, NodeShop

from .planted import PlantedCase, Unreported, again_if_unreported, chain_of, shown, total

UNIT_MS = 200


class ServiceCase(PlantedCase):
    def connect(self):
        client = HttpClient(self.server.port)
        self.addCleanup(client.close)
        return client

    def serve(self, server, *planted):
        """Asks for each path twice, the first time unrecorded, and then queues behind a stall."""
        self.server = server
        client, victim = self.connect(), self.connect()
        for path in planted:
            client.request(path)
        recording = self.record("-p", server.pid)
        for path in ["/"] * 30 + list(planted):
            client.request(path)
        victim.request("/")
        with ThreadPoolExecutor() as pool:
            # On a slow machine, the victim may come too late.
            for stalls in range(1, 10):
                stall = pool.submit(client.request, f"/stall?ms={2 * UNIT_MS * stalls}")
                server.process.wait_for_log("stalling", stalls)
                victim.request("/victim")
                stall.result()
                if victim.log[-1].answered_ns - victim.log[-1].sent_ns > UNIT_MS * MS:
                    break
        self.capture = recording.stop()
        self.kept = self.capture.kept()
        self.retry_after_losses(self.kept)

    def retry_after_losses(self, kept):
        """The host of a virtual machine can hold perfgate's CPU for longer than a ring lasts."""
        if self.attempts_left and any(window["lost_samples"] for window in kept):
            raise Unreported

    def assertFirst(self, path, reason, own=None, culprit=None, resource=None, least_ms=0):
        """The planted cause comes first, unless the machine was busy."""
        window = max((window for window in self.kept if window["label"] == f"GET {path}"),
                     key=lambda window: window["duration_ns"])
        causes = self.capture.json("--window", window["id"])["causes"]
        found = [cause for cause in causes if cause["reason"] == reason
                 and own in (None, *cause["stack"]) and resource in (None, cause["resource"])
                 and (not culprit or any(culprit in link["stack"] for link in chain_of(cause)))]
        noise = [cause for cause in causes
                 if any(link["reason"] == "preempted" for link in (cause, *chain_of(cause)))]
        self.assertTrue(found, shown(causes))
        self.assertGreaterEqual(total(found), 0.8 * least_ms * MS, shown(causes))
        if total(noise) < total(causes) / 10:
            self.assertIn(causes[0], found, shown(causes))


class Services(ServiceCase):
    @needs("program:javac", "program:node")
    @again_if_unreported
    def test_the_jdks_http_server(self):
        peer = NodeShop(self, cgroup=self.group)
        self.serve(JavaShop(self, "-XX:+PerfDisableSharedMem", "-Dthreads=1", cgroup=self.group),
                   f"/locked?ms={UNIT_MS}", f"/sleep?ms={UNIT_MS}", f"/rates?port={peer.port}",
                   "/collect")
        self.assertEqual({cause["resource"] for cause in self.capture.json()["causes"]
                          if cause["reason"] == "queue"}, {self.server.address})
        self.assertFirst("/locked", "lock", "Shop.lookUpItem", "Shop.rebuildIndex")
        self.assertFirst("/sleep", "sleep", "Shop.pause", least_ms=UNIT_MS)
        self.assertFirst("/rates", "peer", "Shop.fetchRates", resource=peer.address)
        self.assertFirst("/collect", "gc", "Shop.collect")
        self.assertFirst("/stall", "cpu", "Shop.rebuildIndex")
        self.assertFirst("/victim", "queue", culprit="Shop.rebuildIndex")

    @needs("program:node")
    @again_if_unreported
    def test_nodes_http(self):
        peer = NodeShop(self, cgroup=self.group)
        self.serve(NodeShop(self, flags=("--expose-gc", "--no-compact"), cgroup=self.group),
                   f"/rates?port={peer.port}", "/collect")
        self.assertFirst("/rates", "peer", resource=peer.address)
        self.assertFirst("/collect", "gc", "collect")
        self.assertFirst("/stall", "cpu", "rebuildIndex")
        self.assertFirst("/victim", "queue", culprit="rebuildIndex")

    @needs("program:node")
    @again_if_unreported
    def test_a_timer_in_node_is_not_charged_to_a_request_that_sleeps(self):
        self.server = NodeShop(self, cgroup=self.group)
        client = self.connect()
        client.request("/housekeep")
        recording = self.record("-p", self.server.pid, "--slower-than", "10ms", "-F", 500)
        client.request("/sleep?ms=500")
        capture = recording.stop()
        self.retry_after_losses(capture.kept())
        self.assertEqual(capture.folded().sampled().weight("expireCarts"), 0)
        self.assertGreater(capture.folded("--follow").weight("expireCarts"), 0)
        self.assertIn("meanwhile thread", capture.report())
        self.assertRegex(recording.stderr, r"perfgate: \d+ requests? in ")
