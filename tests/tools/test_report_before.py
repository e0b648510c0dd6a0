"""report --before, on captures with known histories."""

import contextlib
import sqlite3

from support import MS, TestCase, needs
from support.made import INDEXER, Made, Step, ordinary, with_history

from .readers import export, perf, perf_periods, pprof_flat

HISTORY = {("app", "[before]", "main", "warm_up"): 30 * MS,
           ("indexer", "[before]", "indexer", "rebuild_index"): 70 * MS,
           ("app", "[before]", "main", "evict"): 20 * MS}


class Sums(TestCase):
    def test_a_sample_counts_once_and_each_window_has_all_of_its_own(self):
        made = with_history(self)
        self.assertEqual(made.folded("--before").under("[before]").stacks, HISTORY)
        for window, weights in [(1, (30, 70, 0)), (2, (0, 40, 20))]:
            profile = made.folded("--before", "--window", window).under("[before]")
            self.assertEqual([profile.weight(name) for name in ("warm_up", "rebuild_index", "evict")],
                             [ms * MS for ms in weights])

    def test_a_window_that_ends_later_may_have_opened_earlier(self):
        made = Made(self, before=100 * MS)
        made.history("main|tick", 0, 500 * MS)
        for start in (200, 450, 120, 380):
            made.steps(start * MS, [Step("running", MS, "main|request")])
        made.window(start=500 * MS, running=MS, baseline=1)
        self.assertEqual(made.finish().folded("--before").weight("[before]"), (180 + 170) * MS)

    def test_two_recordings_of_the_same_time_both_count(self):
        first, second = with_history(self), with_history(self, "other.db")
        with contextlib.closing(sqlite3.connect(second.path)) as db, db:
            db.execute("ATTACH ? AS first", (str(first.path),))
            db.execute("REPLACE INTO settings SELECT * FROM first.settings "
                       "WHERE name = 'started_monotonic_ns'")
        self.assertEqual(first.folded(second.path, "--before").weight("[before]"), 240 * MS)

    def test_nothing_else_changes(self):
        made = with_history(self)
        self.assertEqual(made.folded("--before").without("[before]").stacks, made.folded().stacks)
        report = made.json("--before")
        self.assertEqual(report.pop("before"), {
            "time_ns": 120 * MS, "samples": 120, "windows": 2, "partial": 0, "lost": 0,
            "stacks": [{"time_ns": ns, "samples": ns // MS, "comm": stack[0], "stack": list(stack[1:])}
                       for stack, ns in sorted(HISTORY.items(), key=lambda item: -item[1])]})
        for window in report["kept"]:
            self.assertEqual(window.pop("before"), {"sampled_ns": 100 * MS, "lost": False})
        self.assertEqual(report, made.json())
        self.assertEqual(report["captures"][0]["before_ns"], 100 * MS)
        plain, _, hint = made.words().partition(" Note: ")
        self.assertEqual(made.words("--before").partition(" [before] ")[0], plain)
        self.assertIn("100 ms before each kept window is there too; add --before", hint)


class Words(TestCase):
    def test_the_text_ranks_what_ran(self):
        self.assertRegex(with_history(self).words("--before"),
                         r"\[before\] What the target ran in the 100 ms before 2 windows opened "
                         r"120 ms of CPU time \(120 samples\).* "
                         r"58\.3% 70\.0 ms running in rebuild_index \(index\.c:88\).* thread indexer "
                         r"25\.0% 30\.0 ms running in warm_up .* 16\.7% 20\.0 ms running in evict")

    def test_one_window_shows_when(self):
        self.assertRegex(with_history(self).words("--before", "--window", 2),
                         r"rebuild_index.* -100 ms #{20}\.{30} opens .*"
                         r"evict.* -100 ms \.{39,40}#{10,11} opens")

    def test_a_short_history_says_why(self):
        made = Made(self, before=100 * MS)
        made.window(start=30 * MS, running=MS, before=30 * MS)
        made.history(None, 300 * MS, 5 * MS, thread=INDEXER)
        made.window(start=400 * MS, running=MS, before=60 * MS, before_lost=1)
        made.finish()
        self.assertIn("Only 30.0 ms of that time was sampled: the recording had only just begun",
                      made.words("--before", "--window", 1))
        self.assertIn("Only 60.0 ms of that time was sampled: samples were lost",
                      made.words("--before", "--window", 2))
        self.assertIn("For 1 window some of it was lost", made.words("--before"))
        self.assertEqual(made.folded("--before").stacks["indexer", "[before]"], 5 * MS)

    def test_a_capture_without_one_says_how_to_get_it(self):
        made = ordinary(self).finish()
        self.assertIn("the rule had no --before", made.words("--before"))
        self.assertIn("the rule had no --before",
                      self.perfgate("report", made.path, "--before", "--format", "folded").stderr)
        self.assertNotIn("--before", made.words())

    def test_a_value_is_not_taken_for_a_capture(self):
        for value in ("1s", "14:05"):
            refused = self.perfgate("report", with_history(self, f"{value}.db").path, "--before",
                                    value, status=2)
            self.assertIn("--before takes no value", refused.stderr)

    def test_time_is_not_added_to_a_count(self):
        refused = self.perfgate("report", with_history(self).path, "--before", "--event",
                                "page-faults", status=1)
        self.assertIn("cannot be added to page-faults", refused.stderr)

    def test_damage_is_named(self):
        made = with_history(self)
        with contextlib.closing(sqlite3.connect(made.path)) as db, db:
            db.execute("UPDATE before_samples SET thread = NULL")
        self.assertIn("is damaged", self.perfgate("report", made.path, "--before", status=1).stderr)


class Exports(TestCase):
    @needs("program:go")
    def test_pprof(self):
        path = export(self, with_history(self), "a.pb.gz", "--before")
        self.assertEqual(pprof_flat(self, path, "-unit=ns", r"-focus=^\[before\]$"),
                         {stack[-1]: ns for stack, ns in HISTORY.items()})
        self.assertEqual(pprof_flat(self, path, "-unit=ns", r"-ignore=^\[before\]$"),
                         {"parse": 10 * MS, "render": 20 * MS})

    @needs("program:perf")
    def test_perf(self):
        path = export(self, with_history(self), "perf.data", "--before")
        periods = perf_periods(self, path, "comm")
        self.assertEqual((periods["cpu-clock"], periods["before"]),
                         ({"app": 30 * MS}, {"app": 50 * MS, "indexer": 70 * MS}))
        stacks = perf(self, "script", "-i", path, "-F", "event,ip,sym").strip().split("\n\n")
        self.assertEqual({(stack.split()[0], stack.split()[-1] == "[before]") for stack in stacks},
                         {("before:", True), ("cpu-clock:", False)})
