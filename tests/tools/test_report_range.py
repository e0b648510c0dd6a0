"""Looking back: folders, ranges of time, labels and uids."""

import contextlib
import fcntl
import json
import os
import shutil
import signal
import sqlite3
import subprocess
import unittest
from pathlib import Path

from support import MS, PERFGATE, US, TestCase, needs
from support.machine import SANITIZED
from support.made import ROTATION, SECOND, Made, Step, generated, ordinary, rotated
from support.recording import Capture

VERSION_1 = Path(__file__).parent.parent / "fixtures" / "version-1.db"
NOON = 1769860800 * SECOND  # 2026-01-31 12:00 UTC
FORMATS = ("text", "json", "folded", "pprof", "perf", "html")


def at(seconds):
    minutes, rest = divmod(seconds, 60)
    return f"2026-01-31T12:{int(minutes):02}:{rest:06.3f}Z"


def between(since, until):
    return "--since", at(since), "--until", at(until)


def alter(path, sql):
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.executescript(sql)


class LookingBack(TestCase):
    def setUp(self):
        super().setUp()
        (self.scratch / "captures/api").mkdir(parents=True)
        self.folder = Capture(self.scratch / "captures")

    def incident(self, name="api/a.db", start=0, **settings):
        """Ten seconds, each with 100 fast windows and a kept one for each of two labels.

        From the fifth on, POST's fast ones take 3 ms, and its kept ones 80 ms in another function.
        """
        made = Made(self, f"captures/{name}", **{
            "rule_name": "api", "slower_than": 5 * MS, "counts_labels": 1,
            "started_realtime": NOON + start * SECOND, **settings})
        for second in range(10):
            post = (80 * MS, "main|flush") if second >= 5 else (20 * MS, "main|update_cart")
            made.steps(second * SECOND + 100 * MS, [Step("running", 10 * MS, "main|find")],
                       "GET /items/:id")
            made.steps(second * SECOND + 700 * MS, [Step("running", *post)], "POST /cart")
            made.totals(windows_too_fast=100, duration=100 * US, label="GET /items/:id")
            made.totals(windows_too_fast=100, duration=3 * MS if second >= 5 else 100 * US,
                        label="POST /cart", samples_lost=int(second == 7))
            made.send_commit(time=(second + 1) * SECOND)
        return made.finish(time=10 * SECOND)

    def report(self, *options, zone="UTC0", **more):
        return self.execute("env", f"TZ={zone}", PERFGATE, "report", self.folder.path, *options,
                            **more)

    def words(self, *options, **more):
        return " ".join(self.report(*options, **more).stdout.split())

    def assert_about(self, ns, expected):
        self.assertAlmostEqual(ns, expected, delta=0.03 * expected)


class Ranges(LookingBack):
    def test_counts_percentiles_and_labels_follow_the_range(self):
        self.incident()
        self.incident("api/b.db", start=10)
        calm, bad = self.folder.json(*between(10, 15)), self.folder.json(*between(5, 10))
        for report, p99, longest in ((calm, 100 * US, 20 * MS), (bad, 3 * MS, 80 * MS)):
            self.assertEqual(len(report["captures"]), 1)
            self.assertEqual((report["windows"]["seen"], report["windows"]["kept"],
                              len(report["kept"])), (1010, 10, 10))
            self.assert_about(report["duration_ns"]["p99"], p99)
            self.assertEqual(report["duration_ns"]["max"], longest)
            post = report["labels"][0]
            self.assertEqual((post["label"], post["seen"], post["kept"]), ("POST /cart", 505, 5))
            self.assert_about(post["duration_ns"]["p50"], p99)
            self.assertEqual(report["range"]["edge_ns"], 0)
        self.assertEqual((calm["lost"]["samples"], bad["lost"]["samples"]), (0, 1))
        self.assertEqual(self.folder.json(*between(8, 13))["windows"]["seen"], 1010)
        whole, wide = self.folder.json(), self.folder.json("--since", "2026-01-01")
        for field in ("windows", "duration_ns", "labels", "counters", "causes", "kept"):
            self.assertEqual(whole[field], wide[field])

    def test_at_an_edge_kept_windows_are_exact_and_the_rest_say_how_near(self):
        self.incident()
        for until, seen, longest, edge in ((5.3, 1011, 20 * MS, 300), (5.6, 1211, 20 * MS, 400),
                                           (5.9, 1212, 80 * MS, 100)):
            report = self.folder.json(*between(0, until))
            self.assertEqual((report["windows"]["seen"], report["duration_ns"]["max"],
                              report["range"]["edge_ns"]), (seen, longest, edge * MS))
            self.assertEqual(sum(label["seen"] for label in report["labels"]), seen)
            rest = self.folder.json(*between(until, 10))
            self.assertEqual(rest["windows"]["seen"], 2020 - seen)
        self.assertIn("counted to within 300 ms of the range's ends", self.words(*between(0, 5.3)))
        self.assertEqual(self.folder.json(*between(5.75, 5.85))["windows"]["seen"], 201)

    def test_times_of_day_follow_the_steps_of_the_clock(self):
        """After 4 s the machine sleeps for ten minutes. After 8 s its clock is set far back."""
        path = self.incident(start=1200).path
        self.incident("api/b.db", start=3000)
        uids = [window["uid"] for window in Capture(path).kept()]
        steps = [[4 * SECOND, NOON + 1804 * SECOND], [8 * SECOND, NOON + 100 * SECOND]]
        alter(path, f"UPDATE settings SET value = '{steps}' WHERE name = 'clock_steps'")
        for since, first, count in ((1200, 0, 8), (1804, 8, 8), (100, 16, 4)):
            report = self.folder.json(*between(since - 50, since + 50))
            kept = sorted(report["kept"], key=lambda window: window["start_ns"])
            self.assertEqual([window["uid"] for window in kept], uids[first:first + count])
            self.assertEqual(kept[0]["started"], at(since + 0.1).replace("Z", "000Z"))
            self.assertEqual(report["windows"]["seen"], 101 * count)
        self.assertEqual(self.folder.json(*between(1300, 1700))["windows"]["seen"], 0)
        for name in (*FORMATS, "trace"):
            self.report("--format", name, "-o", self.scratch / name)
        alter(path, "UPDATE settings SET value = '[[2, 1], [1, 1]]' WHERE name = 'clock_steps'")
        self.assertRegex(self.perfgate("report", path, status=None).stderr, r"steps\s+of\s+its")

    def test_a_quiet_time_has_no_slice(self):
        made = Made(self, "captures/a.db", started_realtime=NOON)
        made.totals(windows_too_fast=50, duration=MS)
        made.finish(time=30 * SECOND, quiet_until=29 * SECOND)
        self.assertEqual(self.folder.json(*between(28, 40))["windows"]["seen"], 50)
        self.assertIn("No window ended in the part of this range", self.words(*between(0, 28)))

    def test_every_format_follows_every_filter(self):
        self.incident()
        self.incident("other.db", rule_name="other")
        for options in (between(5, 7), ("--label", "POST*", "--since", at(8)),
                        ("--slower-than", "50ms")):
            for name in ("text", "json", "folded"):
                with self.subTest(options=options, format=name):
                    output = self.folder.report("--rule", "api", "--format", name, *options)
                    self.assertIn("flush", output)
                    self.assertNotIn("update_cart", output)
            for name in FORMATS:
                sizes = [len(self.folder.report("--format", name, *chosen))
                         for chosen in (("--rule", "api", *options), ())]
                self.assertLess(*sizes, name)
        self.assertEqual(self.folder.folded("--rule", "api", *between(5, 7)).total, 180 * MS)

    def test_rules_that_saw_nothing_take_one_line(self):
        self.incident()
        Made(self, "captures/idle.db", rule_name="idle", started_realtime=NOON).finish(time=SECOND)
        self.assertIn("These saw no such window: idle. == Rule 1 of 1: api", self.words(*between(0, 5)))
        self.assertIn("== Rule 2 of 2: idle", self.words())
        self.assertIn("1 rule has no capture of this range: idle.", self.words(*between(5, 9)))

    def test_reports_show_local_time(self):
        self.incident()
        text = self.words("--since", "2026-01-31 17:30:05", "--until", "17:30:06", zone="IST-5:30")
        self.assertIn("1.00 s of pid 100 (app), from 2026-01-31 17:30:05 IST to 17:30:06", text)
        self.assertIn("at 17:30:05.700, uid", text)
        self.assertEqual(self.folder.kept()[0]["started"], "2026-01-31T12:00:00.100000Z")
        self.incident("api/b.db", start=86400)
        self.assertIn("at 2026-01-31 12:00:05.700, uid", self.words())

    def test_an_empty_range_says_what_is_covered(self):
        self.incident()
        self.incident("api/b.db", start=600)
        said = ("The captures run from 2026-01-31 12:00:00 UTC to 12:10:10, with a gap from "
                "2026-01-31 12:00:10 UTC to 12:10:00.")
        for name in FORMATS:
            self.assertIn(said, self.report(*between(200, 300), "--format", name, "-o", "out").stderr)
        self.assertIn(said, self.words(*between(200, 300)))
        report = self.folder.json("--since", "2026-02-01T00:00:00Z")
        self.assertEqual((report["windows"]["seen"], report["kept"], report["labels"]), (0, [], []))
        self.assertIn("must be before", self.report(*between(9, 8), status=2).stderr)

    def test_a_window_is_found_in_a_capture_that_began_after_it(self):
        self.incident()
        late = Made(self, "captures/api/b.db", rule_name="api", started_realtime=NOON + 10 * SECOND)
        late.window(start=-3 * SECOND, blocked=SECOND, label="stored late")
        late.window(start=-3 * SECOND, blocked=4 * SECOND)
        late.finish(time=10 * SECOND)
        self.assertIn("stored late", [kept["label"] for kept in self.folder.json(*between(5, 9))["kept"]])
        self.assertIn(f"window {late.json()['kept'][1]['uid']} took 4.00 s, and was still open",
                      self.words(*between(5, 9)))

    def test_an_older_capture_says_what_its_figures_cover(self):
        shutil.copy(VERSION_1, self.folder.path)
        whole = self.folder.json()
        for options, what, kept in ((("--until", "2026-12-25T12:06:57.5Z"), "time", 0),
                                    (("--until", "2026-12-25T12:06:57.6Z"), "time", 1),
                                    (("--label", "GET*"), "label", 1)):
            report = self.folder.json(*options)
            self.assertEqual((report["windows"]["seen"], report["windows"]["too_fast"],
                              len(report["kept"])), (100, None, kept))
            self.assertEqual(report["duration_ns"], whole["duration_ns"])
            self.assertRegex(report["cautions"][0], f"by {what}: .* cover the whole capture")
        self.assertEqual(self.folder.json("--since", "2026-01-01")["cautions"], [])

    def test_slices_grow_longer_rather_than_fill_the_disk(self):
        made = Made(self, "captures/a.db", counts_labels=1, started_realtime=NOON)
        for second in range(120):
            for label in range(200):
                made.totals(windows_too_fast=1, duration=MS, label=f"route {label}")
            made.send_commit(time=(second + 1) * SECOND)
        made.finish(time=120 * SECOND)
        self.assertLess(made.path.stat().st_size - Made(self).finish().path.stat().st_size, 200_000)
        report = self.folder.json(*between(60, 100))
        self.assertEqual((report["windows"]["seen"], report["range"]["edge_ns"]), (8000, 0))
        edge = report["range"]["label_edge_ns"] / SECOND
        self.assertTrue(1 < edge < 12, edge)
        self.assertAlmostEqual(report["labels"][0]["seen"], 40, delta=2 * edge)
        self.assertIn("each label's windows that were not kept are counted to within",
                      self.words(*between(60, 100)))
        self.assertEqual(self.folder.json(*between(0, 119.9))["labels"][0]["seen"], 120)


class Filters(LookingBack):
    def test_a_label_has_its_own_percentiles(self):
        self.incident()
        for options, seen, p50 in (((), 1010, 3 * MS), (between(0, 5), 505, 100 * US)):
            report = self.folder.json("--label", "POST /c*", *options)
            self.assertEqual(report["windows"]["seen"], seen)
            self.assert_about(report["duration_ns"]["p50"], p50)
            self.assertEqual([label["label"] for label in report["labels"]], ["POST /cart"])
            self.assertEqual({kept["label"] for kept in report["kept"]}, {"POST /cart"})
        self.assertIn("No window has a label like 'cart'", self.words("--label", "cart"))

    def test_statements_match_by_shape_or_as_they_are(self):
        made = Made(self, "captures/a.db", counts_labels=1)
        made.window(running=9 * MS, label="SELECT a[1] FROM t WHERE id = 42")
        made.totals(windows_too_fast=5, duration=MS, label="SELECT a[1] FROM t WHERE id = 7")
        made.totals(windows_over_limit=2, duration=8 * MS, label="other")
        made.totals(windows_too_fast=3, duration=MS)
        shape = made.finish().json()["labels"][0]["label"]
        report = self.folder.json("--label", shape)
        self.assertEqual((report["windows"]["seen"], report["windows"]["too_fast"],
                          len(report["kept"]), report["cautions"]), (6, None, 1, []))
        self.assertIn("3 windows had no label", self.words("--label", shape))
        self.assertIn("1 kept window by literals", self.folder.json("--label", "*= 42")["cautions"][0])

    def test_slower_than_leaves_the_percentiles(self):
        self.incident()
        whole, slow = self.folder.json(), self.folder.json("--slower-than", "20ms")
        self.assertEqual(slow["windows"], {**whole["windows"], "kept": 10, "too_fast": 2010})
        self.assertEqual(slow["duration_ns"], whole["duration_ns"])
        self.assertEqual({kept["duration_ns"] for kept in slow["kept"]}, {20 * MS, 80 * MS})
        self.assertIn("none is slower than 1 s", self.words("--slower-than", "1s"))
        self.assertIn("own threshold was as high as 5.00 ms", self.words("--slower-than", "1ms"))

    def test_waiting_for_the_client_is_not_slowness(self):
        made = Made(self)
        made.window(blocked=90 * MS, status=200, client=80 * MS)
        made.window(blocked=60 * MS, status=200)
        self.assertEqual([kept["id"] for kept in made.finish().json("--slower-than", "50ms")["kept"]],
                         [2])

    def test_a_wide_window_keeps_the_samples_that_it_shares(self):
        made = Made(self, scope="process")
        made.window(duration=10 * MS, label="first")
        made.samples("main|alone", time=MS)
        made.samples("main|shared", time=6 * MS)
        made.window(start=5 * MS, duration=10 * MS, label="second")
        self.assertEqual(list(made.finish().folded("--label", "second").stacks),
                         [("app", "main", "shared")])


class Folders(LookingBack):
    def test_a_folder_is_the_captures_in_and_below_it(self):
        first = self.incident()
        self.incident("renamed.backup", start=10, target="pid 200 (app)", slower_than=9 * MS)
        (self.folder.path / "api/loop").symlink_to(self.folder.path)
        (self.folder.path / "link.db").symlink_to(first.path)
        (self.folder.path / "notes.txt").write_text("words\n" * 5000)
        os.mkfifo(self.folder.path / "pipe.db")
        done = self.report(first.path, "--format", "json")
        report = json.loads(done.stdout)
        self.assertEqual((len(report["captures"]), len(report["rules"]), len(report["kept"]),
                          done.stderr), (2, 1, 40, ""))
        shutil.copy(first.path, self.folder.path / "copy.db")
        self.assertIn("are copies of one capture", self.words())
        (self.scratch / "empty").mkdir()
        self.assertIn("no capture in or below empty", self.perfgate("report", "empty", status=1).stderr)

    def test_only_the_captures_of_the_range_are_opened(self):
        paths = rotated(self.incident("../one.db"), self.folder.path, 5, NOON)
        alter(paths[0], "DROP TABLE samples")
        alter(paths[3], "PRAGMA page_size = 8192; VACUUM")
        report = self.folder.json(*between(1200, 1900))
        self.assertEqual([capture["path"] for capture in report["captures"]],
                         [str(path) for path in paths[2:4]])
        self.assertEqual(report["skipped"], [])

    def test_damaged_files_are_named_and_skipped(self):
        paths = rotated(self.incident("../one.db"), self.folder.path, 7, NOON)
        paths[0].write_bytes(b"")
        os.truncate(paths[1], 20_000)
        alter(paths[2], "UPDATE samples SET stack = 999 WHERE id = (SELECT max(id) FROM samples)")
        alter(paths[4], "UPDATE labels SET seen = -1")
        alter(paths[5], "UPDATE slices SET start_ns = 0")
        damaged = [str(paths[number]) for number in (0, 1, 2, 4, 5)]
        options = ("--until", at(3005))
        report = self.folder.json(*options)
        self.assertEqual(sorted(file["path"] for file in report["skipped"]), damaged)
        self.assertEqual((report["windows"]["seen"], len(report["kept"])), (2020, 20))
        self.assertEqual(self.folder.folded(*options).stacks, Capture(paths[3]).folded().stacks)
        for name in FORMATS:
            warnings = self.report(*options, "--format", name, "-o", "out").stderr
            self.assertEqual([path for path in damaged if path in warnings], damaged, name)
        self.assertIn("no other is left", self.perfgate("report", *damaged[:3], status=1).stderr)
        self.assertIn("No such file", self.report("typo.db", status=1).stderr)

    def test_a_capture_deleted_before_it_is_summed_is_left_out(self):
        first, second, last = rotated(self.incident("../one.db"), self.folder.path, 3, NOON)
        self.addCleanup(signal.signal, signal.SIGIO, signal.signal(signal.SIGIO, signal.SIG_IGN))
        with open(last) as leased:
            fcntl.fcntl(leased, fcntl.F_SETLEASE, fcntl.F_WRLCK)
            report = self.start(PERFGATE, "report", self.folder.path, "--format", "json")
            report.wait_until(lambda: fcntl.fcntl(leased, fcntl.F_GETLEASE) != fcntl.F_WRLCK,
                              "the report to reach the last capture")
            first.unlink()
        report.wait(0)
        self.assertEqual((json.loads(report.stdout)["windows"]["kept"], report.stderr), (40, ""))
        self.assertEqual(self.perfgate("report", first, second, "--format", "folded").stdout,
                         Capture(second).report("--format", "folded"))

    def test_a_capture_deleted_while_the_report_is_written_is_no_error(self):
        paths = rotated(generated(self, windows=1000, samples=5), self.folder.path, 3, NOON)
        with subprocess.Popen([PERFGATE, "report", self.folder.path, "--format", "json"], bufsize=0,
                              stdout=subprocess.PIPE, stderr=subprocess.PIPE) as report:
            start = report.stdout.read(1)
            paths[1].unlink()
            rest, warnings = report.communicate()
        self.assertEqual((report.returncode, len(json.loads(start + rest)["kept"])), (0, 2000))
        self.assertIn(b"the totals include 1 capture that had been deleted", warnings)

    def test_a_live_capture_is_not_taken_for_a_killed_one(self):
        made = ordinary(self, "captures/live.db")
        made.writer.wait_until((self.folder.path / "live.db-shm").exists, "the capture")
        self.assertIn("only just begun", self.words())
        made.commit()
        self.assertIn("still recording", self.words())
        self.assertNotRegex(self.words(), "killed|incomplete")
        self.assertEqual(self.report("--format", "folded").stderr, "")
        self.assertTrue(self.folder.json()["captures"][0]["live"])
        made.writer.signal(signal.SIGKILL)
        made.writer.wait(-signal.SIGKILL)
        self.assertIn("is incomplete: its recorder was killed", self.words())
        self.assertFalse(self.folder.json()["captures"][0]["live"])

    @unittest.skipIf(SANITIZED, "needs a build without sanitizers")
    @needs("program:time")
    def test_memory_does_not_follow_the_addresses_of_many_captures(self):
        paths = rotated(generated(self, windows=100, stacks=2000), self.folder.path, 30, NOON)
        peaks = [int(self.execute("time", "-f", "%M", PERFGATE, "report", *some).stderr)
                 for some in (paths[:3], paths)]
        self.assertLess(peaks[1], 1.3 * peaks[0])

    def test_many_rules_need_few_descriptors(self):
        for number, path in enumerate(rotated(ordinary(self).finish(), self.folder.path, 30, NOON)):
            alter(path, f"UPDATE settings SET value = 'rule{number}' WHERE name = 'name'")
        for name in ("text", "json", "html"):
            self.execute("prlimit", "--nofile=12", PERFGATE, "report", self.folder.path, "--format",
                         name, "-o", name)
        self.assertIn("Rule 30 of 30", (self.scratch / "text").read_text())
        self.assertNotIn("skipped", (self.scratch / "text").read_text())


class Uids(LookingBack):
    def test_a_uid_names_one_window_whatever_is_read(self):
        self.incident()
        second = self.incident("api/b.db", start=ROTATION // SECOND)
        self.incident("c.db", rule_name="other")
        uids = [kept["uid"] for kept in self.folder.json()["kept"]]
        self.assertEqual(len(set(uids)), 60)
        window = second.kept()[11]
        self.assertIn(window["uid"], uids)
        second.path.rename(self.folder.path / "moved")
        chosen, = self.folder.json("--window", window["uid"].upper())["kept"]
        self.assertEqual({**chosen, "cause": None}, {**window, "cause": None})
        self.assertIn(f"at 2026-01-31 12:10:05.700 UTC, uid {window['uid']}",
                      self.words("--window", window["uid"]))
        self.assertIn(f"such as {uids[11]} or {uids[51]}", self.report("--window", 12, status=1).stderr)
        self.assertIn("none of these captures has the window 0000000-1",
                      self.report("--window", "0000000-1", status=1).stderr)
        self.assertIn("or its uid", self.report("--window", "k3-1", status=2).stderr)

    def test_the_uids_of_a_released_capture_never_change(self):
        self.assertEqual(Capture(VERSION_1).kept()[0]["uid"], "gn5y7kb-1")
