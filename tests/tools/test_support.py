"""The support library itself: a check that cannot fail would hide every other fault."""

import sqlite3
import time
import unittest
from contextlib import closing
from unittest import mock

import support
from runner import background, python_tests
from support import MS, Profile, TestCase, also_in_guests, needs, time_limit
from support.machine import PATIENCE


def problems_of(case):
    result = unittest.TestResult()
    unittest.defaultTestLoader.loadTestsFromTestCase(case).run(result)
    return "".join(text for _, text in result.errors + result.failures + result.skipped)


class Guards(unittest.TestCase):
    def test_a_test_that_hangs_fails_and_its_processes_end(self):
        started = []

        class Hangs(TestCase):
            @time_limit(1)
            def test(self):
                started.append((self.start("sleep", 600), self.scratch))
                time.sleep(600)

        self.assertIn(f"took over {PATIENCE} s", problems_of(Hangs))
        process, scratch = started[0]
        self.assertFalse(process.running)
        self.assertFalse(scratch.exists())

    def test_a_sanitizers_report_fails_a_test_that_ignores_the_status(self):
        for report in ("==7==ERROR: LeakSanitizer: detected memory leaks",
                       "WARNING: ThreadSanitizer: data race (pid=7)",
                       "src/a.c:3:9: runtime error: shift exponent 64 is too large"):
            class Ignores(TestCase):
                def test(self):
                    self.start("sh", "-c", 'echo "$0" >&2; sleep 600', report).wait_for_output(report)

            self.assertIn(report, problems_of(Ignores))

    def test_a_missing_feature_is_named(self):
        class Lacks(TestCase):
            @needs("program:no-such-program")
            def test(self):
                self.fail("ran")

        self.assertEqual(problems_of(Lacks), "needs program:no-such-program")

    def test_what_is_made_beside_the_tests_can_fail(self):
        listener = mock.Mock()
        with background.running(["--asan", "--make", "no-such-goal", "no-such-test"], listener):
            pass
        [outcome] = listener.ended.call_args.args
        self.assertEqual(outcome.status, "failed")
        self.assertIn("no-such-goal", outcome.detail)

    def test_a_failure_is_repeated_only_if_its_capture_shows_that_the_machine_spoilt_it(self):
        for unreported, failures, runs, status in ((0, 1, 1, "failed"), (1, 1, 2, "passed"),
                                                   (1, 9, 3, "failed")):
            attempts, listener = [], mock.Mock()

            class Spoilt(TestCase):
                def test(self):
                    with closing(sqlite3.connect(self.scratch / "capture.db")) as capture:
                        capture.executescript(f"""CREATE TABLE counters AS
                            SELECT 'switches_unreported' AS name, {unreported} AS value""")
                    attempts.append(self)
                    self.assertGreater(len(attempts), failures)

            python_tests.run([Spoilt("test")], listener)
            [(outcome,)] = (call.args for call in listener.ended.call_args_list)
            self.assertEqual((len(attempts), outcome.status), (runs, status))
            self.assertEqual(outcome.note.count("repeated for switches_unreported=1"), runs - 1)

    def test_shares_count_a_recursive_frame_once(self):
        profile = Profile.parse("a;main;f;f 30\na;main;g h 10\na;main;f;[blocked] 60\n")
        self.assertEqual(profile.share("f"), 90)
        self.assertEqual(profile.sampled().share("g h"), 25)


class Fixtures(TestCase):
    @also_in_guests
    @needs("root", "cgroup2", "memory-cgroup")
    def test_a_workload_runs_in_a_cgroup_that_is_then_removed(self):
        with support.Fixtures() as fixtures:
            cgroup = fixtures.cgroup(memory_limit=32 << 20)
            workload = fixtures.workload("shares", 2, 1000, cgroup=cgroup)
            self.assertEqual((cgroup.path / "cgroup.procs").read_text(), f"{workload.pid}\n")
            workload.finish()
            self.assertGreater(workload.log("total")[0]["sixty"], 1.2 * MS)
        self.assertFalse(cgroup.path.exists())

    @needs("root")
    def test_the_servers_log_their_slow_commands(self):
        redis = self.redis()
        redis.command("DEBUG", "SLEEP", 0.02)
        self.assertGreater(dict(redis.slowlog())["DEBUG SLEEP 0.02"], 20 * MS)
        postgres = self.postgres(cgroup=self.cgroup())
        postgres.query("select pg_sleep(0.02)")
        [(_, sql, duration)] = postgres.logged()
        self.assertEqual(sql, "select pg_sleep(0.02)")
        self.assertGreater(duration, 20 * MS)
