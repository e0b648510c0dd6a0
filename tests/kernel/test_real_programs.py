"""Reclaim, Redis and PostgreSQL as Debian ships them, against what each says of itself."""

import os
import re

from support import MS, TestCase, needs, wait_until

MIB = 1 << 20
RECLAIM_BEGINS = "vmscan:mm_vmscan_memcg_reclaim_begin,vmscan:mm_vmscan_direct_reclaim_begin"


def slack(window):
    """A server's own clock and the probes differ by microseconds, unless it is preempted there."""
    return MS + window["time_ns"]["runnable"]


@needs("cgroup2", "memory-cgroup")
class Reclaim(TestCase):
    @needs("program:perf")
    def test_a_readers_tiny_windows_are_counted_and_profiled(self):
        with open(self.scratch / "file", "wb") as file:
            os.truncate(file.fileno(), 512 * MIB)
        cgroup = self.cgroup(memory_limit=32 * MIB)
        recording = self.record("--cgroup", cgroup, "--during", "reclaim")
        counts = self.execute("perf", "stat", "-x,", "-e", RECLAIM_BEGINS, "--",
                              *cgroup.command_prefix(), "dd", "if=file", "of=/dev/null", "bs=4K")
        capture = recording.stop()
        hits = sum(map(int, re.findall(r"^(\d+),,vmscan:", counts.stderr, re.MULTILINE)))
        self.assertGreater(hits, 100)
        self.assertEqual(capture.json()["windows"]["seen"], hits)
        profile = capture.folded().sampled()
        self.assertGreater(profile.share("dd", "shrink_node_[k]"), 70, profile)

    def test_a_writers_stalls_are_blamed_on_their_wait(self):
        cgroup = self.cgroup(memory_limit=32 * MIB)
        recording = self.record("--cgroup", cgroup, "--during", "reclaim", "--slower-than", "1ms")
        self.execute("dd", "if=/dev/zero", "of=file", "bs=1M", "count=512", cgroup=cgroup)
        capture = recording.stop()
        blocked = capture.folded().under("[blocked]")
        if blocked.total < 5 * MS:
            self.assertGreater(capture.json()["windows"]["seen"], 100)
            self.skipTest("the disk kept up, so reclaim did not stall")
        elsewhere = blocked.without("reclaim_throttle_[k]", "folio_wait_writeback_[k]")
        self.assertLess(elsewhere.total, blocked.total / 2, blocked)
        self.assertGreater(blocked.share("dd", "try_to_free_mem_cgroup_pages_[k]"), 90, blocked)


@needs("program:redis-server")
class Redis(TestCase):
    def setUp(self):
        self.server = self.redis()

    def record_calls(self):
        self.server.command("SLOWLOG", "RESET")
        return self.record("-p", self.server.pid, "--during", "func:call", "--slower-than", "10ms")

    def window_of(self, command, function, capture):
        """The one window that ran FUNCTION for about as long as SLOWLOG says of COMMAND."""
        [logged] = [ns for text, ns in self.server.slowlog() if text.startswith(command)]
        windows = [window for window in capture.kept()
                   if 0 <= window["duration_ns"] - logged + 2000 <= slack(window)
                   and capture.folded("--window", window["id"]).weight(function)]
        self.assertEqual(len(windows), 1, f"{command}: {logged} ns, but\n{capture.report()}")
        return windows[0]

    def test_slow_commands_under_load_match_slowlog(self):
        self.server.command("DEBUG", "POPULATE", 300_000)
        recording = self.record_calls()
        load = self.server.benchmark("-t", "get", "-l", "-c", 10)
        wait_until(lambda: "cmdstat_get" in self.server.info("commandstats"), "the load")
        self.assertEqual(len(self.server.command("KEYS", "*")), 300_000)
        self.server.command("DEBUG", "SLEEP", 0.05)
        load.kill()
        capture = recording.stop()
        self.assertGreater(capture.json()["windows"]["too_fast"], 100)
        keys = self.window_of("KEYS *", "keysCommand", capture)
        profile = capture.folded("--window", keys["id"]).sampled()
        self.assertGreater(profile.share("main", "call", "keysCommand"), 90, profile)
        sleep = self.window_of("DEBUG SLEEP", "debugCommand", capture)
        profile = capture.folded("--window", sleep["id"])
        self.assertGreater(profile.weight("main", "debugCommand", "[blocked]"), 49 * MS, profile)
        self.assertIn("keysCommand", capture.report())

    @needs("program:bpftrace")
    def test_stacks_reach_main_through_a_return_probe(self):
        # perfgate sets none in Redis, which loads C++'s runtime. Another tracer may.
        tracer = self.start("bpftrace", "-B", "line", "-e",
                            f'uretprobe:{self.server.binary}:call {{ printf("returned\\n"); }}')
        tracer.wait_until(lambda: self.server.command("PING") and "returned" in tracer.stdout,
                          "a return")
        self.server.command("DEBUG", "POPULATE", 300_000)
        recording = self.record_calls()
        self.server.command("KEYS", "*")
        self.server.command("DEBUG", "SLEEP", 0.05)
        profile = recording.stop().folded()
        for function in "keysCommand", "debugCommand":
            self.assertGreater(profile.under(function).share("main", "processCommand", "call"), 90,
                               profile)

    def test_a_long_eval_is_one_window(self):
        recording = self.record_calls()
        self.server.command("EVAL", "for i = 1, 30000 do redis.call('INCR', 'n') end", 0)
        capture = recording.stop()
        self.window_of("EVAL", "evalGenericCommand", capture)
        self.assertLess(capture.json()["windows"]["seen"], 5)

    def test_a_transaction_is_one_window(self):
        recording = self.record_calls()
        client = self.start("redis-cli", "-s", self.server.socket)
        client.send("MULTI\nDEBUG SLEEP 0.02\nDEBUG SLEEP 0.02\nEXEC")
        client.close_stdin()
        client.wait()
        profile = recording.stop().folded()
        self.assertEqual(len(recording.capture.kept()), 1)
        self.assertGreater(profile.weight("execCommand", "debugCommand", "[blocked]"), 39 * MS,
                           profile)


@needs("program:/usr/lib/postgresql/15/bin/postgres")
class Postgres(TestCase):
    def ask(self, session, sql):
        """Returns once the statement has ended, well or badly."""
        answered = session.stdout.count("done\n")
        session.send(f"{sql};\n\\echo done")
        session.wait_until(lambda: session.stdout.count("done\n") > answered, sql)

    def test_every_slow_query_is_explained_given_the_postmasters_pid(self):
        server = self.postgres()
        server.query("create table t ()")
        old, holder = server.session(), server.session()
        self.ask(old, "set statement_timeout = '400ms'")
        self.ask(holder, "begin; lock t")
        recording = self.record(
            "-p", server.pid, "--on", "usdt:postgresql:query__start", "--off",
            "usdt:postgresql:query__done", "--label", "str(arg0)", "--slower-than", "50ms")
        sleep, scan = "select pg_sleep(0.1);", "select count(*) from generate_series(1, 1500000)"
        self.ask(old, sleep.rstrip(";"))
        server.query(scan)
        waiter = server.session("-c", "table t")
        wait_until(lambda: server.query("select count(*) from pg_locks where not granted") == "1",
                   "the lock wait")
        self.ask(holder, "select pg_sleep(0.08); commit")
        waiter.wait()
        self.ask(old, "select pg_sleep(30)")
        self.ask(old, "select 1")
        capture = recording.stop()

        windows = {window["label"]: window for window in capture.kept()}
        logged = {sql: (pid, ns) for pid, sql, ns in server.logged()}
        for sql, frames in ((sleep, ("pg_sleep", "[blocked]")), (scan, ("standard_ExecutorRun",)),
                            ("table t", ("ProcSleep", "[blocked]"))):
            with self.subTest(sql):
                window, (pid, ns) = windows[sql], logged[sql]
                self.assertEqual((window["pid"], window["end"]), (pid, "close"))
                self.assertNear(window["duration_ns"], ns, plus=slack(window))
                profile = capture.folded("--window", window["id"])
                self.assertGreater(profile.share("PostgresMain", *frames), 60, profile)
        [sleeps] = [row for row in capture.json()["labels"]
                    if row["label"].rstrip(";") == "select pg_sleep(?)"]
        slept = sum(window["duration_ns"] or 0 for sql, window in windows.items() if "sleep" in sql)
        self.assertEqual((sleeps["seen"], sleeps["kept"], sleeps["kept_ns"]), (3, 3, slept))
        self.assertEqual(windows["select pg_sleep(30);"]["end"], "abandoned")
        self.assertIsNone(windows["select pg_sleep(30);"]["duration_ns"])
        self.assertRegex(capture.report(), r"(?s)all but 1 abandoned:.* unknown .*select pg_sleep\(30\)")

    def test_prepared_statements_fire_only_the_execute_probes(self):
        server = self.postgres()
        script = self.scratch / "script.sql"
        script.write_text("select pg_sleep(0.01)")
        simple, executed = (
            self.record("-p", server.pid, "--on", f"usdt:postgresql:{stem}__start",
                        "--off", f"usdt:postgresql:{stem}__done", "--slower-than", "9ms")
            for stem in ("query", "query__execute"))
        server.pgbench("-n", "-M", "prepared", "-t", 5, "-f", script).wait()
        self.assertEqual(simple.stop().folded().weight("pg_sleep"), 0)
        capture = executed.stop()
        self.assertEqual([window["end"] for window in capture.kept()], ["close"] * 5)
        slept = capture.folded()
        self.assertGreater(slept.weight("pg_sleep", "[blocked]"), 45 * MS, slept)
