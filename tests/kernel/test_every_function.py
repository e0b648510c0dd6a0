"""Probes the functions of real programs, a batch at a time, and checks each window against a call.

It takes a sample, unless STRESS_FUNCTIONS is `all`, a part such as `2/10`, or a list of names with
commas. The first parts hold the functions that get called. STRESS_SEED changes the sample, and which
functions share a batch.
"""

import bisect
import contextlib
import os
import random
import re
import sqlite3
import time
from collections import Counter, namedtuple
from pathlib import Path

from support import IN_GUEST, PERFGATE, Fixtures, TestCase, also_in_guests, needs, time_limit

from . import shells, true_calls

CHOICE = os.environ.get("STRESS_FUNCTIONS")
# Each guest kernel has a sample of its own.
SEED = os.environ.get("STRESS_SEED", ".".join(os.uname().release.split(".")[:2]) if IN_GUEST else "1")
BATCH = 6 if IN_GUEST else 24
SAMPLE_CALLED, SAMPLE_UNCALLED = (3, 0) if IN_GUEST else (14, 2)
# To be quick, a sample leaves out the functions that are called more often.
SAMPLE_MOST_CALLS = 60 if IN_GUEST else 3000
# The first round lets perfgate learn where calls return to.
ROUNDS = 2
ENDS_ALLOWED = {"returned": {"close", "abandoned"}, "unwound": {"abandoned"},
                "unfinished": {"exit", "abandoned"}}

Window = namedtuple("Window", "start end ended_by")


class Recorder:
    """`perfgate record` on one function."""

    def __init__(self, fixtures, session, function):
        self.function = function
        self.capture = fixtures.folder("capture") / "capture.db"
        self.process = fixtures.start(
            PERFGATE, "record", "-o", self.capture, "-p", session.pid, "--budget", "none", "-F", 100,
            "--during", f"func:{session.shell.binary}:{function}")

    def is_recording(self):
        """Waits until it is, or has refused."""
        self.process.wait_until(
            lambda: "perfgate: recording" in self.process.stderr or not self.process.running,
            "its first words")
        return self.process.running

    def _query(self, sql):
        with contextlib.closing(sqlite3.connect(f"file:{self.capture}?mode=ro", uri=True)) as db:
            return db.execute(sql).fetchall()

    def _origin(self):
        return self._query("SELECT value FROM settings WHERE name = 'started_monotonic_ns'")[0][0]

    def _is_idle(self):
        with contextlib.suppress(OSError):  # A thread has just ended.
            return all(stat.read_text().rpartition(")")[2].split()[0] == "S"
                       for stat in Path(f"/proc/{self.process.pid}/task").glob("*/stat"))
        return False

    def catch_up(self, calls, moment):
        """Waits until it has dealt with the CALLS before MOMENT. An idle one seldom commits."""
        has_them = (f"SELECT 1 WHERE (SELECT count(*) FROM kept) >= {calls} UNION "
                    f"SELECT 1 FROM progress WHERE duration_ns > {moment - self._origin()}")
        self.process.wait_until(lambda: self._query(has_them) and self._is_idle(),
                                f"{calls} windows of {self.function}")

    def windows(self):
        self.process.wait()
        origin = self._origin()
        return [Window(origin + start, origin + start + (duration or 0), ended_by)
                for start, duration, ended_by in self._query(
                    "SELECT start_ns, duration_ns, ended_by FROM kept ORDER BY start_ns")]


def compare(calls, windows, bounds):
    """One function's pairs of a call and its window, and its faults. BOUNDS part the rounds."""
    pairs, faults, known_callers = [], [], set()
    if not all(bounds[0] <= window.start <= window.end < bounds[-1] for window in windows):
        faults.append("a window is not within the run")
    for number in range(1, ROUNDS + 1):
        made = [call for call in calls if call.round == number]
        seen = [window for window in windows if bisect.bisect(bounds, window.start) == number]
        # Until its caller is learned, the calls within a call are windows of their own.
        may_add = sum(call.nested for call in made if call.return_address not in known_callers)
        if not len(made) <= len(seen) <= len(made) + may_add:
            faults.append(f"{len(seen)} windows for {len(made)} calls in round {number}")
        for call, window in zip(made, seen) if len(made) == len(seen) else ():
            pairs.append((call, window))
            if window.ended_by not in ENDS_ALLOWED[call.end]:
                faults.append(f"{call.end}, but ended by {window.ended_by}")
            elif ((call.end, window.ended_by) == ("returned", "abandoned")
                  and call.return_address in known_callers):
                faults.append(f"abandoned, though it returned to {call.return_address:#x} "
                              "as in an earlier round")
        known_callers |= {call.return_address for call in made}
    return pairs, faults


def faults_of_order(pairs):
    """A closed window must hold the starts of just those windows whose calls began in its call."""
    pairs = sorted(pairs, key=lambda pair: pair[0].began)
    beginnings = [call.began for call, _ in pairs]
    for call, window in pairs:
        if call.end != "returned" or window.ended_by != "close":
            continue
        following = bisect.bisect(beginnings, call.ended)
        inner, inner_window = pairs[following - 1]
        if window.end < inner_window.start:
            yield call.function, f"closed before it called {inner.function}"
        if following < len(pairs) and window.end > pairs[following][1].start:
            yield call.function, f"closed after a later call of {pairs[following][0].function}"


@also_in_guests
@needs("uprobes", "program:nm")
@time_limit(7200 if CHOICE else 90)
class EveryFunction(TestCase):
    def count_calls(self, shell, names, limit=2**62):
        """Maps each function to its first LIMIT calls."""
        with Fixtures() as fixtures:
            behaviour, calls = true_calls.trace(fixtures, shell, names, ROUNDS, limit)
        self.assertEqual(behaviour, self.expected, "the program is not repeatable")
        return calls

    def sample(self, shell, names):
        """The first that are called, and the first that are not. Tracing many is slow."""
        for count in 3 * SAMPLE_CALLED, 15 * SAMPLE_CALLED, len(names):
            calls = self.count_calls(shell, names[:count], SAMPLE_MOST_CALLS)
            called = [name for name in calls if 0 < len(calls[name]) < SAMPLE_MOST_CALLS]
            if len(called) >= SAMPLE_CALLED:
                uncalled = [name for name in calls if not calls[name]]
                return {name: calls[name]
                        for name in called[:SAMPLE_CALLED] + uncalled[:SAMPLE_UNCALLED]}
        self.fail("the script calls too few functions")

    def batches(self, shell):
        """Each maps functions to their calls."""
        names = sorted(shell.functions)
        random.Random(SEED).shuffle(names)
        if not CHOICE:
            yield self.sample(shell, names)
            return
        if part := re.fullmatch(r"(\d+)/(\d+)", CHOICE.replace("all", "1/1")):
            calls = self.count_calls(shell, names, limit=1)
            names.sort(key=lambda name: not calls[name])
            number, parts = map(int, part.groups())
            names = names[len(names) * (number - 1) // parts:len(names) * number // parts]
        else:
            names = [name for name in CHOICE.split(",") if name in names] or self.skipTest(
                "has none of STRESS_FUNCTIONS")
        for first in range(0, len(names), BATCH):
            yield self.count_calls(shell, names[first:first + BATCH])

    def record_batch(self, shell, calls):
        """Returns what the shell did, each function's windows, and when the rounds began and ended."""
        with Fixtures() as fixtures:
            session = shells.Session(fixtures, shell)
            recorders = [Recorder(fixtures, session, name) for name in calls]
            for recorder in [recorder for recorder in recorders if not recorder.is_recording()]:
                self.faults[recorder.function, f"refused: {recorder.process.stderr}"] += 1
                recorders.remove(recorder)
            bounds = [time.monotonic_ns()]
            for done in range(1, ROUNDS):
                session.run_script()
                bounds.append(time.monotonic_ns())
                for recorder in recorders:
                    recorder.catch_up(sum(call.round <= done for call in calls[recorder.function]),
                                      bounds[-1])
            session.run_script()
            behaviour = session.finish()
            bounds.append(time.monotonic_ns())
            windows = {recorder.function: recorder.windows() for recorder in recorders}
            return behaviour, windows, bounds

    def check_batch(self, shell, calls):
        behaviour, windows, bounds = self.record_batch(shell, calls)
        self.assertEqual(behaviour, self.expected, f"harmed by STRESS_FUNCTIONS={','.join(calls)}")
        pairs = []
        for name in windows:
            its_pairs, faults = compare(calls[name], windows[name], bounds)
            pairs += its_pairs
            self.faults.update((name, fault) for fault in faults)
        self.faults.update(faults_of_order(pairs))
        self.totals.update(functions=len(windows), called=sum(map(bool, windows.values())),
                           windows=len(pairs))
        self.totals.update((call.end, window.ended_by) for call, window in pairs)

    def stress(self, shell, *answers):
        """ANSWERS are texts that the script is known to print."""
        untraced = shells.Session(self, shell)
        for _ in range(ROUNDS):
            untraced.run_script()
        self.expected = _, output, errors = untraced.finish()
        for answer in answers:
            self.assertGreaterEqual((output + errors).count(answer), ROUNDS, answer)

        self.faults, self.totals = Counter(), Counter()
        self.note = f"STRESS_SEED={SEED}"
        for calls in self.batches(shell):
            self.check_batch(shell, calls)

        totals = self.totals
        missed = totals["returned", "abandoned"]
        self.note += (f": {totals['functions']} of {len(shell.functions)} functions, "
                      f"{totals['called']} called; {totals['windows']} windows, "
                      f"{totals['unwound', 'abandoned']} abandoned by a throw, and "
                      f"{missed} ({missed / max(totals['windows'], 1):.1%}) at a new caller")
        if self.faults:
            self.fail("\n".join(f"{name}: {fault} ({count} times)"
                                for (name, fault), count in self.faults.items()))

    @needs("program:sqlite3")
    def test_sqlite(self):
        self.stress(shells.sqlite(self.folder("sqlite")), "sum|31.5", "FOREIGN KEY constraint")

    @needs("program:ginsh")
    def test_cpp_that_throws(self):
        self.stress(shells.ginsh(self.folder("ginsh")), "13/3", "singular matrix")

    @needs("avx2")
    def test_vectorized(self):
        self.stress(shells.vectorized_report(self.folder("report")), "GET /cart", "status 0")
