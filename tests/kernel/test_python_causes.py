"""With no rule given, the first cause of a slow request in gunicorn names the planted function."""

import threading

from support import MS, needs
from support.clients import HttpClient
from support.web_servers import Gunicorn

from .planted import PlantedCase, chain_of, shown, total

UNIT_MS = 120
# The request's reason, and the function that the chain must lead to.
PLANTED = {
    "cpu": ("cpu", None), "sleep": ("sleep", None), "child": ("child", None), "peer": ("peer", None),
    "lock": ("lock", "rebuild_index"), "condition": ("lock", "rebuild_index"),
    "flock": ("lock", "rebuild_index"), "chain": ("lock", "flush_journal"),
    "convoy": ("lock", "flush_journal"), "pipe": ("pipe", "flush_journal"),
    "gil": ("gil", "rebuild_index"),
}


@needs("program:gunicorn")
class Gunicorns(PlantedCase):
    def serve(self, *flags, **options):
        """Fast requests come first, so that the planted ones are the slow ones."""
        self.server = Gunicorn(self, *flags, application="planted:application", cgroup=self.group,
                               **options)
        self.client = HttpClient(self.server.port)
        self.addCleanup(self.client.close)
        self.client.request("/")
        self.recording = self.record("-p", self.server.pid)
        for _ in range(100):
            self.client.request("/")

    def causes_of(self, capture, label):
        window = max((window for window in capture.kept() if window["label"] == label),
                     key=lambda window: window["duration_ns"])
        return capture.json("--window", window["id"])["causes"]

    def assertFirst(self, causes, reason, own, culprit):
        found = [cause for cause in causes if cause["reason"] == reason
                 and (not own or own in cause["stack"])
                 and (not culprit or any(culprit in link["stack"] for link in chain_of(cause)))]
        # On a busy machine, some of the planted time passes while the thread is ready to run.
        waited = [cause for cause in causes if cause["reason"] not in {"preempted", "cpu"} - {reason}]
        self.assertTrue(found, shown(causes))
        self.assertGreaterEqual(total(found), 0.8 * min(UNIT_MS * MS, total(waited)), shown(causes))
        if total(causes) - total(found) < max(cause["time_ns"] for cause in found):
            self.assertIn(causes[0], found, shown(causes))
        return found[0]

    def test_causes_in_a_threaded_worker(self):
        peer = Gunicorn(self)
        self.serve("--threads=4", env={"PEER_PORT": str(peer.port)})
        for name in PLANTED:
            self.client.request(f"/{name}?{UNIT_MS}")
        capture = self.recording.stop()
        for name, (reason, culprit) in PLANTED.items():
            with self.subTest(name):
                cause = self.assertFirst(self.causes_of(capture, f"GET /{name}"), reason,
                                         f"on_{name}", culprit)
                if reason == "peer":
                    self.assertEqual(cause["resource"], peer.address)

    def test_a_queue_behind_the_only_worker(self):
        self.serve()
        busy = threading.Thread(target=self.client.request, args=[f"/busy?{UNIT_MS * 4}"])
        busy.start()
        self.server.process.wait_for_output("busy")
        second = HttpClient(self.server.port)
        self.addCleanup(second.close)
        second.request("/queued")
        busy.join()
        self.assertFirst(self.causes_of(self.recording.stop(), "GET /queued"), "queue", None, "on_busy")
