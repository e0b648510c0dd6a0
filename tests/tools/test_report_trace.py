"""The trace format, as the Performance panel of Chromium's DevTools reads it."""

import json
import random
import shutil
import unittest
from collections import defaultdict
from fractions import Fraction
from pathlib import Path

from support import MS, US, Fixtures, TestCase
from support.made import (HOSTILE, INDEXER, THREAD, Link, Made, Step, chained, ordinary, waiting,
                          with_history)
from support.recording import Capture
from support.trace_viewer import TraceViewer

FLUSHER = (100, 110, "flusher")
LOCK = Link("lock", "main|serve|look_up|futex_wait_[k]")


def misnested(trace):
    """The slices that a reader which takes them in the file's order would drop, as Perfetto does."""
    tracks = defaultdict(list)
    for event in json.loads(trace, parse_float=Fraction)["traceEvents"]:
        assert event["ts"] >= 0, event
        if event["ph"] == "X":
            tracks[event["pid"], event["tid"]].append(event)
    wrong = []
    for events in tracks.values():
        ends = []
        for event in sorted(events, key=lambda event: event["ts"]):
            while ends and ends[-1] <= event["ts"]:
                ends.pop()
            if ends and event["ts"] + event["dur"] > ends[-1]:
                wrong.append(event)
            ends.append(event["ts"] + event["dur"])
    return wrong


def spans(model, *ending, thread=None):
    """In milliseconds, those of the slices whose path has that ending."""
    return [(piece["start"] / 1000, piece["end"] / 1000) for piece in model["slices"]
            if tuple(piece["path"][-len(ending):]) == ending
            and (thread is None or (piece["pid"], piece["tid"]) == thread[:2])]


def windows(model):
    return sorted((piece for piece in model["slices"] if piece["category"] == "window"),
                  key=lambda piece: piece["start"])


def arrows(model):
    return [(start["thread"], end["thread"], round(end["start"]) / 1000)
            for start, end in model["arrows"]]


@unittest.skipUnless(shutil.which("chromium"), "needs chromium")
class Trace(TestCase):
    @classmethod
    def setUpClass(cls):
        cls.viewer = TraceViewer(cls.enterClassContext(Fixtures()).folder("browser"))
        cls.addClassCleanup(cls.viewer.close)

    def read(self, capture, *options):
        path = self.scratch / "slow.trace.json"
        capture.report("-o", path, *options)
        self.assertEqual(misnested(path.read_text()), [])
        model = self.viewer.read(path.read_text())
        self.assertEqual(len(model["slices"]), path.read_text().count('{"ph":"X"'))
        return model

    def test_a_window_has_its_steps_below_it(self):
        made = chained(self)
        model = self.read(made)
        self.assertEqual([(piece["args"]["uid"], piece["args"]["started"], piece["path"],
                           piece["tid"], piece["start"] * US, piece["end"] * US)
                          for piece in windows(model)],
                         [(kept["uid"], kept["started"], [kept["label"]], kept["tid"],
                           kept["start_ns"], kept["start_ns"] + kept["duration_ns"])
                          for kept in made.kept()])
        self.assertEqual(spans(model, "GET /cart", "running", "main", "serve", "parse"),
                         [(200, 204), (300, 304)])
        self.assertEqual(spans(model, "GET /cart", "waiting for 10.0.3.7:5432", "main", "serve",
                               "fetch_rates"), [(304, 374)])
        reasons = [piece["args"] for piece in model["slices"]
                   if piece["category"] == "wait" and piece["tid"] == THREAD[1]]
        self.assertEqual(reasons[2:4], [{"reason": "lock", "waits_for": "indexer"},
                                        {"reason": "peer", "resource": "10.0.3.7:5432"}])

    def test_each_thread_of_a_chain_has_its_track(self):
        made = chained(self)
        model = self.read(made)
        self.assertEqual(spans(model, "running", "indexer", "rebuild_index", thread=INDEXER),
                         [(4, 64), (104, 164), (204, 264)])
        self.assertEqual(spans(model, "waiting for disk I/O on /var/shop/log", "flusher", "flush",
                               thread=FLUSHER), [(404, 484)])
        self.assertEqual(spans(model, "flush", thread=THREAD), [])
        self.assertEqual(spans(self.read(made, "--follow"), "[waits for flusher]", "flusher",
                               "flush", thread=THREAD), [(404, 484)])

    def test_arrows_lead_from_wakers(self):
        made = Made(self)
        made.steps(10 * MS, [Step("blocked", 5 * MS, "main|read", (200, 201, "db")),
                             Step("blocked", 5 * MS, "main|nap", (0, 0, "[timer]")),
                             Step("running", MS, "main")])
        held = Link("lock", "indexer|log", INDEXER)
        made.steps(30 * MS, [waiting(4 * MS, LOCK, held, Link("cpu", "flusher|sum", FLUSHER)),
                             waiting(2 * MS, LOCK, Link("cpu", "indexer|finish", INDEXER))])
        model = self.read(made.finish())
        self.assertEqual(arrows(model), [("db", "app", 15), ("flusher", "indexer", 34)])
        self.assertEqual({(start["path"][-1], end["path"][-1]) for start, end in model["arrows"]},
                         {("[wakes]", "[woken]")})

    def test_overlapping_windows_get_tracks_of_their_own(self):
        """All wait for one holder, which is drawn once, around a later window of its own."""
        made = Made(self)
        for start in (0, 10, 20, 30):
            made.steps(start * MS, [waiting(30 * MS, LOCK, Link("cpu", "indexer|sort", INDEXER))])
        made.steps(40 * MS, [Step("running", 10 * MS, "indexer|sort")], thread=INDEXER)
        model = self.read(made.finish())
        self.assertEqual([piece["thread"] for piece in windows(model)],
                         ["app", "app 101, overlapping", "app 101, overlapping", "app", "indexer"])
        self.assertEqual(spans(model, "look_up"), [(0, 30), (30, 60), (10, 40), (20, 50)])
        self.assertEqual(spans(model, "sort"), [(0, 40), (40, 50), (50, 60)])

    def test_a_queued_window_shows_what_its_thread_did_instead(self):
        made = Made(self)
        made.steps(0, [waiting(8 * MS, Link("queue", resource=":80"), Link("cpu", "main|other"))])
        self.assertEqual(spans(self.read(made.finish()), "window", "queued on :80",
                               "[waits for app]", "main", "other"), [(0, 8)])

    def test_slices_nest_at_any_times(self):
        dice = random.Random(1)
        threads = [(100, 101 + number, "app") for number in range(4)]
        made = Made(self)
        for _ in range(200):
            own, other, third = dice.sample(threads, 3)
            steps = [dice.choice([
                Step("running", dice.randrange(1, MS), f"main|f{dice.randrange(2)}", faults=1),
                Step("blocked", dice.randrange(1, 2000), "main|read", other),
                waiting(dice.randrange(1, MS), Link("lock", "main|take", own),
                        Link("pipe", "main|read", other), Link("cpu", "main|f0", third)),
            ]) for _ in range(dice.randrange(1, 5))]
            made.steps(dice.randrange(-MS, 50 * MS), steps, thread=own)
        self.assertEqual(len(windows(self.read(made.finish()))), 200)

    def test_wide_windows_share_their_threads_samples(self):
        made = Made(self, scope="process")
        made.window(start=0, duration=10 * MS)
        made.run(2 * MS + 100 * US, Step("running", 6 * MS, "indexer|sort"), thread=INDEXER)
        made.wait("main|read", start=MS, blocked=7 * MS, waker=INDEXER)
        made.window(start=5 * MS, duration=10 * MS, thread=FLUSHER)
        model = self.read(made.finish())
        self.assertEqual([piece["thread"] for piece in windows(model)],
                         ["windows", "windows, overlapping"])
        self.assertEqual(spans(model, "running", "indexer", "sort", thread=INDEXER), [(2, 8)])
        self.assertEqual(spans(model, "main", "read", thread=THREAD), [(1, 8)])
        self.assertEqual(arrows(model), [("indexer", "app", 8)])

    def test_history_precedes_its_window(self):
        model = self.read(with_history(self), "--before")
        self.assertEqual(spans(model, "[before]", "indexer", "rebuild_index", thread=INDEXER),
                         [(129.5, 199.5)])

    def test_the_base_of_a_comparison_lies_beside_it(self):
        base = Made(self, "base.db")
        base.steps(3 * MS, [Step("running", MS, "main")])
        model = self.read(chained(self), "--compare", base.finish().path)
        self.assertEqual([(piece["process"], piece["thread"], piece["start"])
                          for piece in windows(model)[:2]],
                         [("app", "app", 0), ("base: app 100", "app 101", 3000)])

    def test_what_has_no_duration_is_a_mark(self):
        made = ordinary(self)
        made.wait("main|poll", start=11 * MS, blocked=300 * US, count=30)
        made.steps(60 * MS, [Step("blocked", MS, "main|give_up")], "GET /", end="abandoned")
        model = self.read(made.finish())
        marks = {piece["path"][-1]: piece.get("args") for piece in model["slices"]}
        self.assertEqual(marks["page-faults"],
                         {"weight": 7, "stack": ["main", "request", "touch", "fault"]})
        self.assertEqual(marks["[brief waits]"], {"count": 30, "time_ns": 300 * US})
        self.assertNotIn("duration_ns", marks["GET / (abandoned)"])

    def test_text_stays_text(self):
        made = Made(self)
        made.steps(0, [Step("running", MS, f"main|{HOSTILE}")], HOSTILE, (1, 1, '"\\\n\udcff'))
        model = self.read(made.finish())
        [window] = windows(model)
        self.assertEqual(window["args"]["label"], made.kept()[0]["label"])
        self.assertEqual(window["thread"], r'"\\n\xff')
        self.assertEqual(len(spans(model, window["path"][0])), 2)

    def test_a_capture_of_version_1(self):
        capture = Capture(self.scratch / "old.db")
        shutil.copy(Path(__file__).parent.parent / "fixtures/version-1.db", capture.path)
        self.assertEqual([piece["args"]["uid"] for piece in windows(self.read(capture))],
                         [kept["uid"] for kept in capture.kept()])
