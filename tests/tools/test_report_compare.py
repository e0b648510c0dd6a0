"""report --compare, on captures with known contents."""

import json
import random
import shutil
import time
from collections import Counter
from datetime import UTC, datetime

from support import MS, SECOND, US, TestCase, needs
from support.made import HOSTILE, INDEXER, Link, Made, Step, waiting
from tools.readers import export, perf, pprof, pprof_ids

PARSE = Step("running", 2 * MS, "main|serve|parse")
LOOK_UP = Link("lock", "main|serve|look_up@cart.c:7|futex_wait_[k]")
HELD = waiting(30 * MS, LOOK_UP, Link("cpu", "indexer|rebuild@index.c:88", INDEXER))
USUAL = {"GET /items": [PARSE], "GET /cart": [PARSE]}
LOCKED = {**USUAL, "GET /cart": [PARSE, HELD]}


def fetch(ms, address):
    return waiting(ms * MS, Link("peer", "main|serve|fetch", resource=address))


class Compare(TestCase):
    def service(self, name, routes, rounds=30, threshold=MS, mix=(), **settings):
        """Each round takes a second, and has each of ROUTES once, or those of MIX."""
        dice = random.Random(str(name))
        made = Made(self, name, slower_than=threshold, counts_labels=1, **settings)
        for second in range(rounds):
            for place, label in enumerate(mix or routes):
                steps = [*routes[label], Step("unsampled", dice.randrange(1, 20 * US))]
                duration = sum(step.ns for step in steps)
                if duration < threshold:
                    made.totals(windows_too_fast=1, duration=duration, label=label)
                else:
                    made.steps(second * SECOND + place * 150 * MS, steps, label)
            made.send_commit(time=(second + 1) * SECOND)
        return made.finish(time=rounds * SECOND)

    def changes(self, after, before, *options):
        """(words, milliseconds before, and after) for each."""
        return [(change["text"], round(change["before_ns"] / MS), round(change["after_ns"] / MS))
                for change in after.json("--compare", before.path, *options)["changes"]]

    def changes_between(self, before, after):
        return self.changes(self.service("new.db", after), self.service("old.db", before))

    def test_a_label_and_its_cause(self):
        old, new = self.service("old.db", USUAL, rounds=45), self.service("new.db", LOCKED)
        report = new.json("--compare", old.path)
        label, cause = report["changes"]
        self.assertEqual((label["label"], label["cause"], cause["label"]), ("GET /cart", None, None))
        self.assertNear(label["before_ns"], 2 * MS, percent=2)
        self.assertNear(label["after_ns"], 32 * MS, percent=2)
        self.assertEqual((cause["before_ns"], cause["after_ns"]), (0, 15 * MS))
        self.assertEqual(report["causes"][cause["cause"]]["root"]["comm"], "indexer")
        self.assertRegex(new.words("--compare", old.path),
                         r"Slower than \S*old.db before: p50 2.* of 90 in 45.0 s after: .* "
                         r"GET /cart \(.* in 100% of them; before, in none\) .* \+15.0 ms 0 15.0 ms "
                         r"waiting for a lock in look_up \(cart.c:7\) .* held by thread indexer"
                         r".* 60 windows: 60 kept")
        self.assertEqual(self.changes(old, new), [])
        self.assertIn("Nothing is slower than", old.words("--compare", new.path))
        self.assertEqual(self.changes(new, old, "--label", "*items"), [])
        self.assertIsNone(new.json()["changes"])

    def test_a_lower_threshold_is_no_change(self):
        self.assertEqual(self.changes(self.service("new.db", LOCKED),
                                      self.service("old.db", LOCKED, threshold=SECOND)), [])

    def test_what_a_slower_window_always_did_is_no_cause(self):
        new = self.service("new.db", LOCKED, threshold=10 * MS)
        changes = self.changes(new, self.service("old.db", USUAL, threshold=10 * MS))
        self.assertEqual([words.split(" in ")[0] for words, _, _ in changes],
                         ["GET /cart", "waiting for a lock"])

    def test_more_of_a_slow_label_is_no_change(self):
        old = self.service("old.db", LOCKED, mix=["GET /items"] * 5 + ["GET /cart"])
        new = self.service("new.db", LOCKED, mix=["GET /items"] + ["GET /cart"] * 5)
        self.assertEqual(self.changes(new, old), [])

    def test_a_new_label_is_named_and_left_out(self):
        old = self.service("old.db", USUAL)
        new = self.service("new.db", {**USUAL, HOSTILE: [HELD]})
        self.assertEqual(self.changes(new, old), [])
        self.assertIn("too rare before to compare: </script>", new.words("--compare", old.path))
        self.assertNotIn("\033", new.report("--compare", old.path))

    def test_a_renamed_function_and_another_port_are_no_causes(self):
        before = {"GET /": [Step("running", 20 * MS, "main|serve|draw"), fetch(20, ":4001")]}
        after = {"GET /": [Step("running", 20 * MS, "main|serve|draw.isra.0"), fetch(20, ":4002"),
                           HELD]}
        self.assertEqual({words.split(" in ")[0] for words, _, _ in
                          self.changes_between(before, after)}, {"GET /", "waiting for a lock"})

    def test_a_slower_peer_on_another_port_keeps_its_past(self):
        self.assertIn(("waiting for :4002 in fetch", 10, 40),
                      self.changes_between({"GET /": [fetch(10, ":4001")]},
                                           {"GET /": [fetch(40, ":4002")]}))

    def test_a_caller_is_told_from_its_callee(self):
        def route(ms):
            return {"GET /": [Step("running", ms * MS, "main|serve"),
                              Step("running", 20 * MS, "main|serve|draw")]}

        self.assertEqual(self.changes_between(route(2), route(16))[1:],
                         [("running in serve", 2, 16)])

    def test_time_that_only_moved_is_no_change(self):
        self.assertEqual(self.changes_between({"GET /": [fetch(30, ":1")]}, {"GET /": [HELD]}), [])

    def test_a_busier_machine_is_named(self):
        starved = waiting(30 * MS, LOOK_UP, Link("preempted", "indexer|rebuild", INDEXER))
        old = self.service("old.db", USUAL)
        for wait, is_named in ((starved, True), (HELD, False)):
            new = self.service(f"{is_named}.db", {**USUAL, "GET /cart": [PARSE, wait]})
            self.assertEqual("waited 15.0 ms for a CPU" in new.words("--compare", old.path), is_named)

    def test_one_stall_is_no_change(self):
        new = Made(self, "new.db", counts_labels=1)
        for number in range(60):
            steps = [waiting((500 - number) * MS, LOOK_UP)] if number < 40 else [PARSE]
            new.steps(number * (MS if number < 40 else 400 * MS), steps, "GET /cart")
        self.assertEqual(self.changes(new.finish(time=30 * SECOND), self.service("old.db", USUAL)), [])

    def test_slower_windows_without_labels_or_causes(self):
        old, new = (self.service(name, {None: [Step("running", ms * MS)]}, threshold=SECOND)
                    for name, ms in (("old.db", 1), ("new.db", 5)))
        self.assertEqual(self.changes(new, old), [("[all]", 1, 5)])
        self.assertIn("No one cause is sure", new.words("--compare", old.path))

    def test_too_few_windows_are_not_called_equal(self):
        old, new = self.service("old.db", USUAL, rounds=2), self.service("new.db", LOCKED)
        self.assertEqual(new.json("--compare", old.path)["compared"]["rules"], [])
        self.assertRegex(new.words("--compare", old.path), "Not compared .* 4 before and 60 after")

    def test_an_age_earlier(self):
        folder = self.folder("captures")
        hour = 3600 * SECOND
        start = (int(time.time()) - 600) * SECOND
        for hours, routes in ((0, LOCKED), (1, USUAL), (2, LOCKED)):
            self.service(folder / f"{hours}.db", routes, started_realtime=start - hours * hour)
        since = f"{datetime.fromtimestamp(start // SECOND, UTC):%FT%TZ}"

        def labels(*options):
            report = self.perfgate("report", folder, "--format", "json", *options).stdout
            return [change["label"] for change in json.loads(report)["changes"]]

        self.assertEqual(labels("--since", since, "--compare", "1h"), ["GET /cart", None])
        self.assertEqual(labels("--compare", "1h"), ["GET /cart", None])
        self.assertEqual(labels("--since", since, "--compare", "2h"), [])
        self.assertIn("No capture covers", self.perfgate("report", folder, "--compare", "1m").stdout)
        self.assertIn("cannot compare with 3h earlier",
                      self.perfgate("report", folder, "--since", since, "--compare", "3h",
                                    status=1).stderr)

    def test_rules_are_compared_with_their_like(self):
        old, new = self.folder("old"), self.folder("new")
        self.service(old / "a.db", USUAL, rule="--during func:/v1/app:serve", rule_name="api")
        self.service(new / "a.db", LOCKED, rule="--during func:/v2/app:serve", rule_name="api")
        other = self.service(new / "b.db", LOCKED, rule="--during func:flush")
        report = json.loads(self.perfgate("report", new, "--compare", old, "--format", "json").stdout)
        self.assertEqual([report["rules"][change["rule"]]["name"] for change in report["changes"]],
                         ["api", "api"])
        self.assertIn("func:flush was not compared", report["compared"]["notes"][0])
        text = " ".join(self.perfgate("report", new, "--compare", old).stdout.split())
        self.assertEqual((text.count("Slower than"), text.count("Not compared")), (1, 1))
        self.assertIn("has 'api', not '--during func:flush'",
                      self.perfgate("report", other.path, "--compare", old, status=1).stderr)

    def test_bad_arguments(self):
        new = self.service("new.db", USUAL, rounds=1)
        (self.scratch / "notes.txt").write_text("no capture")
        for arguments, status, words in (
                (["yesterday"], 2, "a capture, a folder or an age"),
                (["0"], 2, "a capture, a folder or an age"),
                (["notes.txt"], 1, "cannot compare with notes.txt"),
                (["new.db", "--window", 1], 2, "leave out --window"),
                (["new.db", "--format", "perf"], 2, "name FILE with -o")):
            self.assertIn(words, self.perfgate("report", new.path, "--compare", *arguments,
                                               status=status).stderr)

    def profiles(self):
        """The earlier has half as many windows, and a stack that the later lacks."""
        return (self.service("old.db", {**USUAL, "GET /cart": [PARSE, fetch(4, ":1")]}, rounds=10),
                self.service("new.db", LOCKED, rounds=20))

    def test_folded_has_both_weights(self):
        old, new = self.profiles()
        before, after = Counter(), Counter()
        for line in new.report("--compare", old.path, "--format", "folded").splitlines():
            frames, was, now = line.rsplit(" ", 2)
            before[tuple(frames.split(";"))], after[tuple(frames.split(";"))] = int(was), int(now)
        self.assertEqual(+after, new.folded().stacks)
        self.assertEqual(+before, old.folded().stacks + old.folded().stacks)

    def test_profiles_warn_of_different_thresholds(self):
        old, new = self.profiles()
        for other, warns in ((old, False), (self.service("b.db", USUAL, 5, threshold=US), True)):
            self.assertEqual("different thresholds" in self.perfgate(
                "report", new.path, "--compare", other.path, "--format", "folded").stderr, warns)

    @needs("program:go")
    def test_pprof_is_as_with_diff_base(self):
        old, new = self.profiles()
        path = export(self, new, "diff.pb.gz", "--compare", old.path, "--follow")
        for ids in pprof_ids(path).values():
            self.assertEqual(ids, list(range(1, len(ids) + 1)))
        self.assertRegex(pprof(self, "-top", "-unit=ms", path), r"-80ms .* \[blocked\]")
        as_long = self.service("as-long.db", USUAL, rounds=20)
        ours = pprof(self, "-top", export(self, new, "ours.pb.gz", "--compare", as_long.path))
        theirs = pprof(self, "-top", "-diff_base", export(self, as_long, "base.pb.gz"),
                       export(self, new, "new.pb.gz"))
        self.assertEqual(ours.split("Showing nodes")[1], theirs.split("Showing nodes")[1])

    @needs("program:perf")
    def test_perf_diff_finds_both_files(self):
        old, new = self.profiles()
        export(self, new, "perf.data", "--compare", old.path)
        self.assertEqual((self.scratch / "perf.data.old").read_bytes(),
                         export(self, old, "alone.data").read_bytes())
        self.assertIn("Baseline", perf(self, "diff"))
        shutil.copy(old.path, self.scratch / "x.data.old")
        self.assertIn("x.data.old is a capture", self.perfgate(
            "report", new.path, "--compare", old.path, "-o", "x.data", status=1).stderr)
