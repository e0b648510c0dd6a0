"""A report's memory does not follow the number of rows, and has a limit."""

import contextlib
import json
import sqlite3
import subprocess
import unittest

from support import MS, PERFGATE, TestCase, time_limit
from support.machine import SANITIZED
from support.made import ordinary

MIB = 1 << 20
SAMPLES = "samples (window, time_ns, thread, event, weight, stack)"


def numbers(first, last):
    return f"WITH RECURSIVE n(i) AS (SELECT {first} UNION ALL SELECT i + 1 FROM n WHERE i < {last})"


@unittest.skipIf(SANITIZED, "needs a build without sanitizers")
class Memory(TestCase):
    def altered(self, sql):
        path = ordinary(self).finish().path
        with contextlib.closing(sqlite3.connect(path)) as db:
            db.executescript(sql)
        return path

    def report_within(self, size, *arguments, **options):
        return self.execute("prlimit", f"--data={size}", PERFGATE, "report", *arguments, **options)

    @time_limit(180)
    def test_formats_that_sum_hold_no_rows(self):
        """Each window has a thread and a label of its own, as in a server that forks."""
        count = 100_000
        rows = numbers(10, count + 9)
        path = self.altered(f"""
            {rows} INSERT INTO threads SELECT i, i, i, 'app' FROM n;
            {rows} INSERT INTO windows (id, thread, cpu, scope, ended_by, baseline, lost_samples,
                start_ns, duration_ns, after_ns, running_ns, runnable_ns, blocked_ns, unsampled_ns,
                label) SELECT i, i, 0, 'thread', 'close', 0, 0, i * {2 * MS},
                {2 * MS}, 0, {MS}, 0, {MS}, 0, iif(i % 1000, 'GET /' || i, 'common') FROM n;
            {rows} INSERT INTO {SAMPLES} SELECT i, i * {2 * MS}, i, 0, {MS}, 1 FROM n;
            {rows} INSERT INTO waits SELECT NULL, i, i * {2 * MS}, {MS}, 0, 1, 1, 1, NULL, NULL, 0,
                NULL FROM n;
            {rows} INSERT INTO links SELECT 2 * i, i, 'cpu', NULL, 1, NULL, NULL, NULL FROM n;
            {rows} INSERT INTO links SELECT 2 * i + 1, i, 'lock', NULL, 1, NULL, NULL, 2 * i FROM n;
            {rows} INSERT INTO parts SELECT NULL, i, i * {2 * MS}, {MS}, 'blocked', 2 * i + 1 FROM n;""")
        folded = self.report_within(24 * MIB, path, "--format", "folded").stdout
        self.assertEqual(sum(int(line.split()[-1]) for line in folded.splitlines()),
                         (2 * count + 40) * MS)
        self.assertRegex(self.report_within(24 * MIB, path).stdout, r"LABEL\n +200 ms +100 slow .* common")
        report = json.loads(self.report_within(24 * MIB, path, "--format", "json").stdout)
        self.assertEqual(len(report["kept"]), count + 1)
        self.report_within(24 * MIB, path, "--format", "pprof", stdout=subprocess.DEVNULL)
        self.report_within(24 * MIB, path, "--format", "trace", stdout=subprocess.DEVNULL)

    def test_a_capture_made_to_expand_is_refused(self):
        """Each stack is a few bytes in the file, and 4,000 inlined frames in memory."""
        rows = numbers(1000, 31_000)
        path = self.altered(f"""
            {numbers(10, 4000)} INSERT INTO frames SELECT 1, i, 1, NULL, 0, NULL FROM n;
            {rows} INSERT INTO symbols SELECT i, i FROM n;
            {rows} INSERT INTO locations SELECT i, 1, i FROM n;
            {rows} INSERT INTO frames SELECT i, 0, i, NULL, 0, NULL FROM n;
            {rows} INSERT INTO stacks SELECT i, json_array(i, 1), 0, NULL FROM n;
            {rows} INSERT INTO {SAMPLES} SELECT 1, 0, 1, 0, 1, i FROM n;""")
        self.assertLess(path.stat().st_size, 3 * MIB)
        for name in ("text", "json", "folded", "pprof", "perf", "html"):
            refusal = self.report_within(200 * MIB, path, "--format", name, status=1)
            self.assertRegex(refusal.stderr, r"made\.db needs more than .* of memory, the limit for")
