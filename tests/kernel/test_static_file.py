"""What `make static` gives, where there is nothing else. `make test-static` runs these."""

import shutil

from support import BUILD, PERFGATE, Capture, TestCase, lengthy

CULPRIT = "compact_table"


@lengthy
class Alone(TestCase):
    def setUp(self):
        if not (BUILD / "perfgate.map").exists():
            self.skipTest("make test-static runs it")

    def test_in_an_empty_container(self):
        """The server is outside it, and its C library is read through /proc."""
        root = self.mount("tmpfs")
        shutil.copy(PERFGATE, root)
        for kind, name in ("proc", "proc"), ("sysfs", "sys"):
            (root / name).mkdir()
            self.execute("mount", "-t", kind, kind, root / name)
        server = self.workload("planted", "mutex", 3, 50, "serve")
        recording = self.record("-p", server.pid, prefix=("chroot", root), program="/perfgate",
                                output="/capture.db")
        server.finish()
        recording.wait()
        report = self.execute("chroot", root, "/perfgate", "report", "/capture.db").stdout
        self.assertIn(CULPRIT, report)
        self.assertRegex(str(Capture(root / "capture.db").folded()), "on_mutex;.*pthread_mutex_lock")
