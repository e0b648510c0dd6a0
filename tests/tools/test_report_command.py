"""The report command's output, its failures, and captures that cannot be trusted."""

import contextlib
import os
import pty
import random
import shutil
import sqlite3
import subprocess

from support import PERFGATE, TestCase
from support.made import Made, generated, ordinary

FORMATS = ("text", "json", "folded", "pprof", "perf", "html", "trace")


class Output(TestCase):
    def test_the_extension_chooses_the_format(self):
        ordinary(self, "perfgate.db").finish()
        for name, start in [("a.json", b"{"), ("A.JSON", b"{"), ("a.folded", b"app;"),
                            ("a.pb.gz", b"\x1f\x8b"), ("perf.data", b"PERFILE2"),
                            ("notes", b"perfgate.db:")]:
            self.perfgate("report", "-o", name)
            self.assertEqual((self.scratch / name).read_bytes()[:len(start)], start, name)
        self.perfgate("report", "-o", "a.json", "--format", "folded")
        self.assertEqual((self.scratch / "a.json").read_text(),
                         (self.scratch / "a.folded").read_text())

    def test_no_capture_is_overwritten(self):
        made, other = ordinary(self).finish(), ordinary(self, "other.db").finish()
        (self.scratch / "link.txt").symlink_to(other.path)
        for output in (made.path, other.path, "link.txt", f"{other.path}-wal"):
            refusal = self.perfgate("report", made.path, "-o", output, status=1)
            self.assertIn("would overwrite it", refusal.stderr)
        self.assertEqual(len(made.kept() + other.kept()), 2)

    def test_a_failure_to_read_leaves_an_earlier_report(self):
        (self.scratch / "a.txt").write_text("earlier")
        failure = self.perfgate("report", "-o", "a.txt", status=1)
        self.assertIn("perfgate.db: No such file", failure.stderr)
        self.assertEqual((self.scratch / "a.txt").read_text(), "earlier")

    def test_a_closed_pipe_is_quiet_and_a_full_disk_is_not(self):
        capture = generated(self)
        for name in FORMATS:
            with self.subTest(name):
                reading, writing = os.pipe()
                os.close(reading)
                quiet = self.perfgate("report", capture.path, "--format", name, stdout=writing)
                os.close(writing)
                self.assertEqual(quiet.stderr, "")
                with open("/dev/full", "wb") as full:
                    loud = self.perfgate("report", capture.path, "--format", name, stdout=full,
                                         status=1)
                self.assertIn("No space left", loud.stderr)

    def test_a_path_may_hold_any_byte(self):
        for name in ("é日?#%41.db", "latin-\udce9.db"):
            made = ordinary(self, name).finish()
            self.assertEqual(len(made.kept()), 1)
            self.perfgate("report", made.path, "-o", made.path, status=1)

    def test_a_path_is_refused_by_name_where_sqlite_would_not_open_it(self):
        folder = self.scratch / ("a" * 200) / ("b" * 200)
        folder.mkdir(parents=True)
        longest = folder / ("c" * (499 - len(str(folder))))
        self.assertEqual(len(ordinary(self, longest).finish().kept()), 1)
        path = longest.rename(f"{longest}c")
        self.assertIn("over 500 bytes", self.perfgate("report", path, status=1).stderr)
        self.perfgate("report", "-o", path, ordinary(self).finish().path, status=1)
        Made(self, f"{path}c").writer.wait_for_output("over 500 bytes")

    def test_formats_with_no_place_for_warnings_put_them_on_stderr(self):
        whole, empty = ordinary(self).finish(), Made(self, "empty.db").finish()
        lossy = ordinary(self, "lossy.db")
        lossy.totals(samples_lost=1234)
        lossy.commit()
        lossy.writer.popen.kill()
        lossy.writer.wait(-9)
        for name in FORMATS:
            with self.subTest(name):
                said = [self.perfgate("report", made.path, "--format", name).stderr
                        for made in (whole, empty, lossy)]
                if name in ("text", "json", "html"):
                    self.assertEqual(said, [""] * 3)
                    continue
                self.assertEqual(said[0], "")
                self.assertIn("Nothing opened the gate", said[1])
                self.assertRegex(said[2], r"is incomplete.*\n.*samples lost.*1,234")

    def on_terminal(self, *arguments, status=0, **env):
        master, slave = pty.openpty()
        self.addCleanup(os.close, master)
        process = self.start(PERFGATE, "report", *arguments, stdout=slave,
                             env={"TERM": "xterm", "NO_COLOR": "", **env})
        os.close(slave)
        shown = b""
        with contextlib.suppress(OSError):
            while chunk := os.read(master, 65536):
                shown += chunk
        process.wait(status)
        return shown

    def test_colour_is_only_for_a_terminal(self):
        made = ordinary(self).finish()
        self.assertIn(b"\x1b[", self.on_terminal(made.path))
        self.assertNotIn(b"\x1b[", self.on_terminal(made.path, NO_COLOR="1"))
        self.assertNotIn("\x1b[", made.report())
        self.assertEqual(self.on_terminal(made.path, "--format", "perf", status=2), b"")

    def test_bad_options_name_the_remedy(self):
        made = ordinary(self).finish()
        for options, status, words in [
            (("--format", "jsno"), 2, "did you mean 'json'"),
            (("--window", "first"), 2, "such as 12"),
            (("--window", "9"), 1, "no kept window 9"),
            (("--event", "cycles"), 1, "has: cpu-clock, page-faults"),
        ]:
            self.assertIn(words, self.perfgate("report", made.path, *options, status=status).stderr)


class Untrusted(TestCase):
    def setUp(self):
        self.original = ordinary(self).finish().path
        self.path = self.scratch / "suspect ?#%41 café 日本.db"

    def altered(self, sql):
        shutil.copy(self.original, self.path)
        with contextlib.closing(sqlite3.connect(self.path)) as db:
            db.executescript(sql)

    def assertRefused(self, cause):
        message = self.perfgate("report", self.path, status=1).stderr
        self.assertIn(self.path.name, message)
        self.assertIn(cause, message)

    def test_cut_and_foreign_files(self):
        whole = self.original.read_bytes()
        for content, cause in [(b"", "it is empty"), (whole[:50], "cut short"),
                               (whole[:9000], "cut short"), (whole[:-1], "cut short"),
                               (b"PERFILE2" + bytes(200), "use 'perf report'"),
                               (b"hello\n" * 99, "not a perfgate capture")]:
            with self.subTest(cause, size=len(content)):
                self.path.write_bytes(content)
                self.assertRefused(cause)
        self.path.unlink()
        os.mkfifo(self.path)
        self.assertRefused("not a regular file")

    def test_altered_captures(self):
        endless = "WITH RECURSIVE n(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n)"
        for sql, cause in [
            ("PRAGMA user_version = 3", "newer perfgate"),
            ("PRAGMA application_id = 7", "another program's database"),
            (f"DROP TABLE notices; CREATE VIEW notices AS {endless} SELECT id, 'x' text FROM n",
             "no table 'notices'"),
            ("ALTER TABLE windows ADD COLUMN bomb AS (zeroblob(1e9))", "was redefined"),
            ("DROP TABLE symbols; CREATE TABLE symbols (id, name)", "was redefined"),
            ("DELETE FROM stacks", "stack 3 is missing"),
            ("DELETE FROM frames", "is missing"),
            ("UPDATE samples SET thread = NULL", "no thread"),
            ("UPDATE samples SET event = 9", "event is missing"),
            ("UPDATE stacks SET locations = '[1, x]'", "not a list"),
            ("UPDATE samples SET weight = -1", "weight is out of range"),
            ("UPDATE samples SET weight = 1 << 60", "centuries"),
            ("UPDATE windows SET ended_by = 'magic'", "unknown scope or end"),
        ]:
            with self.subTest(sql):
                self.altered(sql)
                self.assertRefused(cause)

    def test_odd_but_readable_captures(self):
        for sql in [
            "CREATE INDEX mine ON samples (stack); CREATE VIEW also_mine AS SELECT 1",
            "DELETE FROM windows",
            "DELETE FROM settings; DELETE FROM machine; DELETE FROM progress",
            "UPDATE windows SET running_ns = 1 << 59",
            "UPDATE windows SET duration_ns = 0",
            "UPDATE waits SET start_ns = -(1 << 59), blocked_ns = 1 << 59",
            "UPDATE samples SET stack = NULL; UPDATE waits SET stack = NULL, waker = NULL",
            "UPDATE stacks SET locations = '[]'",
            "UPDATE stacks SET locations = '[' || replace(hex(zeroblob(9000)), '00', '1,') || '1]'",
            "UPDATE symbols SET name = hex(zeroblob(99999)); UPDATE locations SET address = -1",
            "UPDATE threads SET comm = x'ff1b', tid = -1; UPDATE mappings SET path = x'fe'",
        ]:
            with self.subTest(sql):
                self.altered(sql)
                before = self.path.read_bytes()
                for name in FORMATS:
                    self.perfgate("report", self.path, "--format", name)
                self.perfgate("report", self.path, "--window", 1, status=int("FROM windows" in sql))
                self.assertEqual(self.path.read_bytes(), before)
                self.assertEqual(list(self.scratch.glob("*.db-*")), [])

    def test_flipped_bytes_never_crash(self):
        whole = self.original.read_bytes()
        used = [offset for offset, byte in enumerate(whole) if byte and offset > 8192]
        dice = random.Random(1)
        statuses = set()
        for attempt in range(100):
            damaged = bytearray(whole)
            for offset in dice.sample(used, 3):
                damaged[offset] = dice.randrange(256)
            self.path.write_bytes(damaged)
            done = subprocess.run([PERFGATE, "report", self.path, "--format", FORMATS[attempt % len(FORMATS)]],
                                  capture_output=True, check=False)
            self.assertRegex(done.stderr, rb"\A(perfgate: .*\n)*\Z")
            statuses.add(done.returncode)
        self.assertEqual(statuses, {0, 1})
