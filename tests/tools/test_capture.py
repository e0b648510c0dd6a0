"""The capture as a file: crashes, readers, a full disk, its schema and old versions."""

import contextlib
import json
import re
import shutil
import sqlite3

from support import MS, PERFGATE, ROOT, Capture, TestCase, needs
from support.made import Made, generated, ordinary, throttled

NOBODY = 65534
FIXTURES = ROOT / "tests" / "fixtures"


def undated(report):
    """Without what depends on when it was recorded."""
    return re.sub(r"\b\w{7}-1\b|\d{4}-\d\d-\d\d[T ][\d:.]+( [\w+-]+)?|[\d:]{8}\.\d{3}", "", report)


class File(TestCase):
    def files(self):
        return sorted(path.name for path in self.scratch.glob("made.db*"))

    @needs("root")
    def test_a_killed_writer_leaves_all_that_it_committed(self):
        made = ordinary(self, owner=NOBODY)
        made.commit()
        made.window(running=1 * MS)
        made.writer.kill()
        self.assertEqual(self.files(), ["made.db", "made.db-shm", "made.db-wal"])
        for path in self.scratch.glob("made.db*"):
            self.assertEqual((path.stat().st_uid, path.stat().st_mode & 0o777), (NOBODY, 0o600))
            path.chmod(0o400)
        program = shutil.copy(PERFGATE, self.scratch)
        for _ in ("with the log's index", "without"):
            report = json.loads(self.execute(program, "report", made.path, "--format", "json",
                                             user=NOBODY).stdout)
            self.assertEqual((len(report["kept"]), report["samples"]), (1, 46))
            (self.scratch / "made.db-shm").unlink(missing_ok=True)
        self.assertIn("is incomplete", made.words())

    def test_a_reader_never_holds_up_the_writer(self):
        made = ordinary(self)
        made.commit()
        with contextlib.closing(sqlite3.connect(made.path)) as reader:
            reader.execute("BEGIN")
            self.assertEqual(reader.execute("SELECT count(*) FROM kept").fetchone(), (1,))
            for _ in range(3):
                made.window(running=1 * MS)
                made.samples("main|busy", 30_000)
                self.assertEqual(made.commit(), "")
            self.assertEqual(len(made.kept()), 4)
            made.finish()
            self.assertEqual(self.files(), ["made.db"])
            self.assertEqual(reader.execute("SELECT count(*) FROM kept").fetchone(), (1,))
        report = made.json()
        self.assertEqual((report["samples"], report["captures"][0]["complete"]), (90_046, True))
        self.assertEqual(made.path.stat().st_mode & 0o777, 0o600)

    def test_a_stale_log_is_not_replayed_into_a_new_capture(self):
        crashed = ordinary(self)
        crashed.commit()
        crashed.writer.kill()
        crashed.path.unlink()
        self.assertEqual(Made(self).finish().kept(), [])
        self.assertEqual(self.files(), ["made.db"])

    def test_no_link_is_followed(self):
        victim = self.scratch / "victim"
        (self.scratch / "made.db").symlink_to(victim)
        (self.scratch / "other.db-wal").symlink_to(victim)
        Made(self).writer.wait(1)
        ordinary(self, "other.db").finish()
        self.assertFalse(victim.exists())

    @needs("root")
    def test_writing_resumes_after_a_full_disk(self):
        disk = self.mount("tmpfs", "size=1m")
        made = Made(self, disk / "made.db")
        first = made.window(running=1 * MS)
        made.samples("main|before", 10)
        self.assertEqual(made.commit(), "")

        with open(disk / "filler", "wb", buffering=0) as filler:
            filler.write(bytes(1 << 20))
        lost = made.window(running=1 * MS)
        made.samples("main|first_seen_when_full", 50_000)
        made.samples("main|before", 7, window=first)
        made.wait("main|nap", blocked=1)
        made.window(update=first, running=2 * MS)
        made.totals(notice="said while full")
        self.assertIn("No space left on device", made.commit())
        self.assertEqual(made.json()["samples"], 10)

        (disk / "filler").unlink()
        made.samples("main|orphan", 5, window=lost)
        last = made.window(running=1 * MS)
        made.samples("main|first_seen_when_full", 20)
        report = made.finish().json()
        self.assertEqual([(window["id"], window["duration_ns"], window["lost_samples"])
                          for window in report["kept"]],
                         [(first, 2 * MS, True), (last, 1 * MS, False)])
        self.assertEqual([report["windows"][key] for key in ("seen", "kept", "lost")], [3, 2, 1])
        self.assertEqual(report["lost"], {"samples": 50_012, "tracking": 0, "waits": 1})
        self.assertEqual(report["notices"], ["said while full"])
        self.assertEqual(made.folded().weight("first_seen_when_full"), 2 * MS)

    def test_a_sample_takes_few_bytes(self):
        self.assertLess(generated(self, samples=1000).path.stat().st_size, 32 * 100_000)


class Schema(TestCase):
    manual = (ROOT / "docs" / "capture.md").read_text()

    def test_the_documented_queries_run(self):
        made = ordinary(self).finish()
        queries = re.findall(r"```sql\n(.*?)```", self.manual, re.DOTALL)
        with contextlib.closing(sqlite3.connect(made.path)) as db:
            answers = [db.execute(query).fetchall() for query in queries]
        self.assertEqual(answers, [
            [(1, 40.0, 20.0, "GET /cart")],
            [("inner", 30), ("render", 15)],
            [("db", 1, 20.0)],
            [(name,) for name in ("__schedule", "schedule", "ep_poll", "do_syscall_64", "fetch",
                                  "request", "main")],
        ])

    def test_every_column_is_documented(self):
        with contextlib.closing(sqlite3.connect(Made(self).finish().path)) as db:
            columns = db.execute("SELECT t.name, c.name FROM sqlite_schema t, "
                                 "pragma_table_info(t.name) c").fetchall()
        self.assertGreater(len(columns), 80)
        counters = Made(self, "other.db").finish().json()["counters"]
        for table, column in columns:
            if table == "slices" and column in counters:
                continue
            self.assertRegex(self.manual, rf"\| `{table}` \|.*`{column}`")

    def test_a_version_1_capture_opens_whole(self):
        old = Capture(FIXTURES / "version-1.db")
        new = ordinary(self).finish()
        for field in ("windows", "duration_ns", "time_ns", "events", "notices", "kept"):
            self.assertEqual(undated(str(old.json()[field])), undated(str(new.json()[field])))
        for options in ((), ("--event", "page-faults"), ("--window", 1)):
            self.assertEqual(old.folded(*options).stacks, new.folded(*options).stacks)
            self.assertEqual(undated(old.words(*options)).partition("--during")[2],
                             undated(new.words(*options)).partition("--during")[2])
        self.assertEqual(old.folded().total, 40 * MS)

    def test_a_version_2_capture_opens_whole(self):
        old, new = Capture(FIXTURES / "version-2.db"), throttled(self)
        for field in ("windows", "duration_ns", "time_ns", "events", "throttled", "kept"):
            self.assertEqual(undated(str(old.json()[field])), undated(str(new.json()[field])))
        self.assertEqual(old.folded().stacks, new.folded().stacks)

    def test_a_capture_from_arm64_gives_the_causes_that_it_gave_there(self):
        causes = Capture(FIXTURES / "arm64.db").json()["causes"]
        found = {(cause["reason"], *cause["stack"][3:]): cause["time_ns"] for cause in causes}
        self.assertEqual(found, {
            ("cpu", "sixty", "spin", "burn"): 106639344,
            ("preempted", "sixty", "spin"): 96244272,
            ("cpu", "thirty", "spin", "burn"): 35546448,
            ("cpu", "ten", "spin", "burn"): 35546448,
            ("cpu", "sixty", "spin", "cpu_ns", "clock_ns", "clock_gettime", "__kernel_clock_gettime",
             "__arm64_sys_clock_gettime", "thread_cpu_clock_get"): 35546448})

    def test_each_version_has_a_fixture_and_the_last_has_this_schema(self):
        def layout(path):
            with contextlib.closing(sqlite3.connect(f"file:{path}?immutable=1", uri=True)) as db:
                return (db.execute("PRAGMA user_version").fetchone()[0],
                        db.execute("SELECT t.name, c.name FROM sqlite_schema t, "
                                   "pragma_table_info(t.name) c").fetchall())

        version, columns = layout(Made(self).finish().path)
        fixtures = [layout(FIXTURES / f"version-{number + 1}.db") for number in range(version)]
        self.assertEqual([number for number, _ in fixtures], list(range(1, version + 1)))
        self.assertEqual(fixtures[-1][1], columns)
