"""How windows open, end, and are kept or discarded."""

import json

from support import MS, also_in_guests, needs, only_in_guests

from .scripted import PAIR, SYSCALL_PAIR, ScriptCase, wall


class Endings(ScriptCase):
    def test_close(self):
        capture = self.profile("open work:5 close outside:3 open sleep:12 close", *PAIR)
        kept = self.assertEnds(capture, "close", "close")
        opens = self.script.log("open")
        for window, opening, closing in zip(kept, opens, self.script.log("close")):
            self.assertLasts(window, opening, closing)
            self.assertEqual((window["pid"], window["tid"], window["comm"], window["label"]),
                             (self.script.pid, self.script.pid, "script", None))
        self.assertLasts({"duration_ns": kept[1]["start_ns"] - kept[0]["start_ns"]}, *opens)

    def test_a_close_after_a_timeout_is_no_stray(self):
        self.begin("open go close open close", *PAIR, "--timeout", "200ms")
        self.script.go()
        self.recording.wait_for_kept()
        self.script.finish()
        timed_out, _ = self.assertEnds(self.recording.stop(), "timeout", "close")
        self.assertBetween(timed_out["duration_ns"], 200 * MS, 400 * MS)

    def test_calls_within_one_that_timed_out_open_no_window(self):
        capture = self.profile("span { repeat:15 { span { sleep:40 } } } span { }",
                               "--during", "func:span", "--timeout", "200ms")
        self.assertEnds(capture, "timeout", "close")

    def test_a_call_that_hangs_is_not_said_never_to_have_fired(self):
        self.begin("span { hang }", "--during", "func:span", "--timeout", "50ms")
        self.script.go()
        self.recording.wait_for_kept()
        self.assertEnds(self.recording.stop(), "timeout")
        self.assertNotIn("never fired", self.recording.stderr)
        self.assertEqual(self.recording.stderr.count("closed none"), 1)
        self.assertEqual(self.recording.capture.json()["cautions"],
                         ["func:span opened windows, but closed none."])

    def test_exit(self):
        capture = self.profile("thread { open work:10 } join sleep:100", *PAIR)
        [window] = self.assertEnds(capture, "exit")
        [opening], [work], [nap] = map(self.script.log, ("open", "work", "sleep"))
        self.assertEqual(window["tid"], opening["tid"])
        self.assertBetween(window["duration_ns"], wall(work), nap["after"] - opening["before"])

    def test_stop(self):
        self.begin("open work:20 hang", *PAIR)
        self.script.go()
        [work] = self.script.wait_for_log("work")
        capture = self.recording.stop()
        [window] = self.assertEnds(capture, "stop")
        self.assertGreater(window["duration_ns"], wall(work))
        self.assertGreater(capture.folded().weight("work"), 10 * MS)

    def test_an_abandoned_window_is_listed_but_not_merged(self):
        capture = self.profile("open other:10 sleep:300 open work:10 close", *PAIR)
        _, closed = self.assertEnds(capture, "abandoned", "close")
        self.assertLasts(closed, self.script.log("open")[1], self.script.log("close")[0])
        self.assertNear(capture.json()["duration_ns"]["max"], closed["duration_ns"], 3)
        profile = capture.folded()
        self.assertEqual(profile.weight("other_work") + profile.weight("nap"), 0, profile)

    def test_stray_closes_are_counted(self):
        capture = self.profile("close open thread { close } join close close", *PAIR)
        self.assertEnds(capture, "close", strays=3)


class Shapes(ScriptCase):
    def test_fixed_length(self):
        capture = self.profile("open work:5 sleep:300 outside:20 open sleep:300",
                               "--on", "uprobe:window_open", "--for", "100ms")
        for window in self.assertEnds(capture, "close", "close"):
            self.assertNear(window["duration_ns"], 100 * MS, 1)
        profile = capture.folded()
        self.assertGreater(profile.weight("work"), 0, profile)
        self.assertEqual(profile.weight("outside"), 0, profile)

    def test_nest_counts_depth(self):
        capture = self.profile("open open work:2 close sleep:10 close", *PAIR, "--nest")
        [window] = self.assertEnds(capture, "close")
        self.assertLasts(window, self.script.log("open")[0], self.script.log("close")[1])

    def test_the_same_probe_measures_from_hit_to_hit(self):
        capture = self.profile("open sleep:5 open work:9 open sleep:1 open",
                               "--on", "uprobe:window_open", "--off", "uprobe:window_open")
        kept = self.assertEnds(capture, "close", "close", "close", "exit")
        hits = self.script.log("open")
        for window, opening, closing in zip(kept, hits, hits[1:]):
            self.assertLasts(window, opening, closing)

    def test_either_side_may_repeat(self):
        capture = self.profile("open getsid getppid close", *PAIR, *SYSCALL_PAIR)
        self.assertEnds(capture, "close", "close")

    def test_threads_have_windows_of_their_own(self):
        capture = self.profile("open thread { open sleep:5 close } join sleep:5 close", *PAIR)
        outer, inner = self.assertEnds(capture, "close", "close")
        opens, closes = self.script.log("open"), self.script.log("close")
        self.assertLasts(outer, opens[0], closes[1])
        self.assertLasts(inner, opens[1], closes[0])

    def check_span_of_a_sleep(self, span):
        capture = self.profile("work:3 sleep:300 work:3", "--during", span)
        [window] = self.assertEnds(capture, "close")
        self.assertBetween(window["duration_ns"], 299 * MS, wall(self.script.log("sleep")[0]))
        self.assertGreater(capture.folded().share("nap"), 80, capture.folded())

    @also_in_guests
    def test_syscall_span(self):
        self.check_span_of_a_sleep("syscall:clock_nanosleep")

    @also_in_guests
    @needs("kprobes")
    def test_kernel_function_span(self):
        self.check_span_of_a_sleep("kernel:common_nsleep")


class Presets(ScriptCase):
    @only_in_guests
    def test_compaction(self):
        recording = self.record("--during", "compaction", "-F", 500, "--",
                                "sh", "-c", "echo 1 >/proc/sys/vm/compact_memory")
        windows = recording.finish().kept()
        self.assertEqual({(window["comm"], window["end"]) for window in windows}, {("sh", "close")})


class Keeping(ScriptCase):
    def test_slower_than_keeps_the_slow_and_measures_all(self):
        capture = self.profile("repeat:2 { repeat:99 { span { work:1 } } span { sleep:150 } }",
                               "--during", "func:span", "--slower-than", "100ms")
        spans = sorted(map(wall, self.script.log("span")))
        slow = sum(ns >= 100 * MS for ns in spans)
        self.assertEnds(capture, *["close"] * slow)
        report = capture.json()
        self.assertEqual(report["windows"]["too_fast"], 200 - slow)
        inner = sorted(map(wall, self.script.log("work") + self.script.log("sleep")))
        for name, low, high in ("p50", 99, 100), ("p999", 199, 199), ("max", 199, 199):
            self.assertBetween(report["duration_ns"][name], 0.97 * inner[low], 1.03 * spans[high])

    def test_after_leaves_the_start_unsampled(self):
        capture = self.profile("open other:10 work:150 close", *PAIR, "--after", "60ms")
        [window] = self.assertEnds(capture, "close")
        self.assertBetween(window["time_ns"]["unsampled"], 10 * MS, 61 * MS)
        [opening], [early] = self.script.log("open"), self.script.log("other")
        overrun = max(0, early["after"] - opening["before"] - 60 * MS)
        profile = capture.folded()
        self.assertLessEqual(profile.sampled().weight("other_work"), 2 * overrun, profile)
        self.assertEqual(profile.weight("[unsampled]"), window["time_ns"]["unsampled"])
        self.assertGreater(profile.sampled().weight("work"), 80 * MS, profile)

    def test_max_windows_ends_the_recording(self):
        self.begin("repeat:10 { open work:1 close } hang", *PAIR, "--max-windows", 3)
        self.script.go()
        self.assertEnds(self.recording.finish(), "close", "close", "close")
        self.assertTrue(self.script.running)

    def test_limit_counts_the_rest_and_recovers(self):
        capture = self.profile("repeat:10 { open close } sleep:1100 open close", *PAIR,
                               "--limit", "3/1s", "--label", "arg0")
        self.assertEqual([window["label"] for window in capture.kept()], ["1", "2", "3", "11"])
        self.assertEqual(capture.json()["windows"]["over_limit"], 7)

    def test_labels_name_and_group_windows(self):
        longest = "x" * 256
        capture = self.profile(f"open:red work:2 close open:grün close open:{longest}y close",
                               *PAIR, "--label", "str(arg1)")
        self.assertEqual([window["label"] for window in capture.kept()], ["red", "grün", longest])
        self.assertIn("red", capture.report())

    def test_baseline_shows_what_only_slow_windows_do(self):
        capture = self.profile(
            "repeat:3 { repeat:10 { span { work:5 } } span { work:5 other:120 } }",
            "--during", "func:span", "--slower-than", "100ms", "--after", 0, "--baseline", 3)
        slow = sum(wall(span) >= 100 * MS for span in self.script.log("span"))
        kept = self.assertEnds(capture, *["close"] * slow)
        self.assertEqual(capture.json()["windows"]["seen"], 33)
        self.assertNear(capture.folded().total, sum(window["duration_ns"] for window in kept), 0.1)
        self.assertRegex(capture.report(), r"(?si)typical.*other_work")


class StaleState(ScriptCase):
    def begin_named(self, steps):
        self.pins = self.bpffs()
        self.begin(steps, *SYSCALL_PAIR, "--name", "stale", "--bpffs", self.pins)

    def thread_states(self):
        """(tid, open) for each entry of the pinned map. A live thread may keep a closed one."""
        pin = self.pins / "perfgate/stale/windows"
        entries = json.loads(self.execute("bpftool", "-j", "map", "dump", "pinned", pin).stdout)
        return {(entry["formatted"]["key"], entry["value"][0] == "0x01") for entry in entries}

    @also_in_guests
    def test_a_reused_id_inherits_no_window(self):
        self.begin_named("fork { getppid work:5 go } wait refork { outside:20 getsid } wait go")
        self.script.go()
        self.script.wait_for_log("ready", 2)
        self.assertEqual(self.thread_states(), {(self.script.log("getppid")[0]["tid"], True)})
        self.script.go()
        self.script.wait_for_log("ready", 3)
        self.assertEqual(self.script.log("getppid")[0]["tid"], self.script.log("getsid")[0]["tid"])
        self.assertEqual(self.thread_states(), set())
        capture = self.recording.stop()
        self.assertEnds(capture, "exit", strays=1)
        self.assertEqual(capture.folded().weight("outside"), 0)

    @also_in_guests
    def test_exec_by_a_second_thread_leaves_no_window(self):
        self.begin_named("getppid thread { getppid work:5 exec getppid work:5 getsid go } hang")
        self.script.go()
        self.script.wait_for_log("ready", 2)
        self.assertLessEqual(self.thread_states(), {(self.script.pid, False)})
        leader, second, after_exec = self.recording.stop().kept()
        self.assertEqual(leader["end"], "exit")
        self.assertIn(second["end"], ("exit", "abandoned"))
        self.assertEqual((after_exec["end"], after_exec["tid"]), ("close", self.script.pid))
        self.assertLasts(after_exec, self.script.log("getppid")[2], self.script.log("getsid")[0])
