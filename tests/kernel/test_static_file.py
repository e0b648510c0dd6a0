"""What `make static` gives, where there is nothing else. `make test-static` runs these."""

import shutil

from support import BUILD, PERFGATE, ROOT, Capture, TestCase, lengthy, needs, time_limit

SERVER = BUILD / "planted"
CULPRIT = "compact_table"


@lengthy
class Alone(TestCase):
    def setUp(self):
        if not SERVER.exists():
            self.skipTest("make test-static runs it")

    @needs("program:qemu-system-x86_64", "x86")
    @time_limit(600)
    def test_in_a_guest(self):
        guest = self.start(ROOT / "tests/guest/run", "6.1", "sh tests/guest/with-nothing-else",
                           "--add", SERVER, "--seconds", 540, cwd=ROOT)
        # It takes most of a minute of CPU time, so a busy machine can outlast the usual wait.
        self.assertEqual(guest.popen.wait(), 0, guest.stdout + guest.stderr)
        _, files, recorded, daemon = guest.stdout.split("== ")
        self.assertEqual(files.split(), ["files", "/bin/busybox", "/perfgate", "/planted"])
        self.assertIn('rule="slow",state="running"', daemon)
        for output in recorded, daemon:
            self.assertIn("on_mutex", output)
            self.assertIn(CULPRIT, output)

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
