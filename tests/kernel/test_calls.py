"""Each call of a function is one window, however it begins and ends, and the target never knows."""

from collections import Counter

from support import MS, ROOT, US, TestCase, also_in_guests, needs, on_every_kernel, workload_path

CXX = {"LD_PRELOAD": "libstdc++.so.6"}


class CallCase(TestCase):
    def profile(self, program, mode, *options, env=None):
        self.target = self.workload(program, *mode.split(), env=env)
        self.recording = self.record("-p", self.target.pid, *options)
        self.target.finish()
        return self.recording.stop()

    def assertEnds(self, capture, ends):
        self.assertEqual([window["end"] for window in capture.kept()], ends)

    def assertMatch(self, windows, calls, least):
        self.assertEqual([window["end"] for window in windows], ["close"] * len(calls))
        for window, call in zip(windows, calls):
            self.assertBetween(window["duration_ns"], least, call["duration_ns"] + 5 * US)


class Stacks(CallCase):
    @also_in_guests
    def test_fibers_switch_inside_the_function(self):
        windows = self.profile("calls", "fibers", "--during", "func:yielding").kept()
        self.assertEqual(len(self.target.log("call")), 6)
        # Each call also waits while the two other fibers pause.
        self.assertMatch(windows, self.target.log("call"), 4 * MS)

    def test_the_function_sees_its_true_callers(self):
        untraced = self.execute(workload_path("calls"), "stack").log("stack")[0]
        for rule in (("--during", "func:introspect"),
                     ("--on", "uretprobe:introspect", "--for", "1us")):
            with self.subTest(rule):
                self.assertEqual(len(self.profile("calls", "stack", *rule).kept()), 1)
                traced = self.target.log("stack")[0]
                self.assertEqual((traced["frames"], traced["caller"]),
                                 (untraced["frames"], untraced["caller"]))

    @also_in_guests
    def test_a_plugin_throws_through_the_function_as_soon_as_it_is_loaded(self):
        capture = self.profile("plugin_host", str(workload_path("libcatching.so")),
                               "--during", "func:dispatch")
        self.assertEqual(self.target.log("done")[0]["child_status"], 0)
        self.assertEnds(capture, ["abandoned", "close"])

    @needs("program:rustc")
    def test_calls_after_a_caught_rust_panic_come_from_deeper_frames(self):
        self.execute("rustc", "-Copt-level=1", ROOT / "tests" / "workloads" / "caught_panic.rs")
        recording = self.record("--during", "func:handle", "--", self.scratch / "caught_panic")
        self.assertEnds(recording.finish(), ["abandoned"] + ["close"] * 20)

    def test_calls_after_a_longjmp_come_from_deeper_frames(self):
        self.assertEnds(self.profile("calls", "longjmp", "--during", "func:jumper"),
                        ["abandoned", "close", "close", "close"] * 2)

    @also_in_guests
    def test_a_call_that_the_condition_rejects_does_not_close_one_that_left_unseen(self):
        self.assertEnds(self.profile("calls", "vanish", "--during", "func:vanishes if arg0 & 1",
                                     "--label", "arg0"), ["abandoned"])

    def test_a_call_that_left_unseen_encloses_no_later_one(self):
        for mode in "vanish-deeper", "vanish-far":
            with self.subTest(mode):
                self.assertEnds(self.profile("calls", mode, "--during", "func:vanishes"),
                                ["abandoned", "close", "close", "close"])

    def test_a_fiber_that_changes_threads_never_closes_the_window_of_an_earlier_call(self):
        windows = self.profile("calls", "migration", "--during", "func:migrates").kept()
        self.assertEqual((len(windows), windows[0]["end"]), (3, "abandoned"))

    def test_deep_recursion_in_a_fiber_is_one_window(self):
        self.assertEnds(self.profile("calls", "fiber-recursion", "--during", "func:recurses"),
                        ["close"] * 3)


class TailCalls(CallCase):
    def test_through_a_pointer_or_into_another_file_beside_a_cxx_runtime(self):
        for which, (function, callee) in enumerate((("ends_through_pointer", "work_here"),
                                                    ("ends_elsewhere", "work_elsewhere"))):
            with self.subTest(function):
                capture = self.profile("calls", "tail", "--during", f"func:{function}", env=CXX)
                self.assertMatch(capture.kept(), self.target.log("call")[which::2], 20 * MS)
                self.assertGreater(capture.folded().sampled().share(callee), 80)

    def test_those_that_lead_back_to_the_start_are_one_call(self):
        self.assertEnds(self.profile("tail_calls", "again", "--during", "func:ping"), ["close"] * 2)

    def test_a_call_that_ended_unseen_does_not_swallow_deeper_ones(self):
        self.assertEqual(len(self.profile("tail_calls", "deeper", "--during", "func:leaves").kept()),
                         2)

    def test_a_return_value_from_the_callee(self):
        capture = self.profile("calls", "tail", "--for", "1us", "--label", "retval",
                               "--on", "uretprobe:ends_elsewhere")
        self.assertEqual([int(window["label"]) >= 20 * MS for window in capture.kept()], [True] * 3)

    @also_in_guests
    def test_an_unknown_caller_is_learned_and_no_call_is_ever_short(self):
        self.target = self.workload("calls", "pointer-tail")
        recording = self.record("-p", self.target.pid, "--during", "func:only_known_by_pointer")
        self.target.go()
        self.target.wait_for_log("ready", 2)
        self.target.wait_until(lambda: self.target.breakpoints() >= 2, "a probe in the caller")
        self.target.finish()
        capture = recording.stop()
        windows, calls = capture.kept(), self.target.log("call")
        missed = [window["end"] for window in windows].count("abandoned")
        self.assertEqual(capture.json()["counters"]["returns_missed"], missed)
        self.assertBetween(missed, 0, 2)
        self.assertMatch(windows[missed:], calls[missed:], 5 * MS)


class Pointers(CallCase):
    def test_a_hot_function_is_counted_whole_while_its_probes_move(self):
        self.target = self.workload("calls", "pointer")
        recording = self.record("-p", self.target.pid, "--during", "func:brief", "--budget", "none",
                                "--slower-than", "1s")
        for turn in range(20):
            self.target.go()
            self.target.wait_for_log("ready", turn + 2)
        self.target.finish()
        report = recording.stop().json()
        self.assertEqual(report["windows"]["seen"], 20 * 1000 + 5)
        self.assertBetween(report["counters"]["returns_missed"], 0, 5)


class Processes(CallCase):
    @also_in_guests
    def test_a_child_calls_at_once(self):
        windows = self.profile("calls", "fork", "--during", "func:brief").kept()
        self.assertEqual(len({window["pid"] for window in windows}), 200)
        self.assertEqual([window["end"] for window in windows], ["close"] * 200)

    def test_a_child_that_gets_the_pid_of_an_earlier_one(self):
        capture = self.profile("script", "go fork { span { } } wait refork { span { } } wait",
                               "--during", "func:span")
        self.assertEnds(capture, ["close"] * 2)
        self.assertEqual(len({window["pid"] for window in capture.kept()}), 1)

    @needs("program:setpriv")
    def test_a_command_changes_its_user_and_its_program(self):
        program = self.folder("bin") / "calls"
        self.execute("cp", workload_path("calls"), workload_path("libelsewhere.so"), program.parent)
        recording = self.record("--during", f"func:{program}:brief", "--budget", "none", "--",
                                "setpriv", "--reuid", 65534, program, "at-once")
        self.assertEnds(recording.finish(), ["close"] * 1000)


class Copies(CallCase):
    def symbols(self):
        return self.execute("nm", workload_path("copies")).stdout.split()

    def headline(self, capture):
        return " ".join(capture.report().split("\nWhere ")[0].split())

    def test_a_function_and_the_part_that_was_split_from_it(self):
        self.assertIn("flush.part.0", self.symbols())
        capture = self.profile("copies", "", "--during", "func:flush")
        self.assertEqual(len(self.target.log("flush")), 30)
        self.assertEnds(capture, ["close"] * 30)
        self.assertEqual(len(self.profile("copies", "", "--on", "uprobe:flush", "--for", "1ns").kept()),
                         30)

    def test_copies_for_constant_arguments(self):
        self.assertLessEqual({"scale", "scale.constprop.0", "scale.constprop.1"}, {*self.symbols()})
        self.assertEnds(self.profile("copies", "", "--during", "func:scale"), ["close"] * 30)

    def test_functions_that_the_linker_folded_are_said_to_be_one(self):
        capture = self.profile("copies", "", "--during", "func:on_read")
        self.assertEnds(capture, ["close"] * 11)
        self.assertIn("on_read and on_write are one function", self.headline(capture))
        self.assertNotIn("inlined", self.headline(capture))

    def test_calls_that_were_inlined_are_said_to_be_unseen(self):
        capture = self.profile("copies", "", "--during", "func:tally")
        self.assertIn("the compiler inlined some calls of tally", self.headline(capture))


@needs("avx2")
class Instructions(CallCase):
    @also_in_guests
    @on_every_kernel
    def test_none_that_the_kernel_would_skip_gets_a_probe(self):
        functions = ("stores", "ors", "compares", "exchanges")
        capture = self.profile("vector_code", "", "--for", "1ns", "--label", "arg1",
                               *(f"--on=uprobe:{name}" for name in functions))
        self.assertEqual(self.target.log("done")[0]["wrong"], 0)
        # An open that meets the sweep as it ends the window before is counted as lost.
        labels = Counter(int(window["label"]) for window in capture.kept())
        self.assertLessEqual(labels, Counter([*range(100)] * 4))
        self.assertEqual(labels.total() + capture.json()["windows"]["lost"], 400)
        self.assertTrue(labels)

    @also_in_guests
    def test_nor_at_an_entry_or_a_return_site_of_a_span(self):
        for function in "stores", "does_little":
            with self.subTest(function):
                self.assertEnds(self.profile("vector_code", "", "--during", f"func:{function}"),
                                ["close"] * 100)
                self.assertEqual(self.target.log("done")[0]["wrong"], 0)

    def test_a_rule_is_refused_only_if_no_safe_place_has_its_values(self):
        program = workload_path("vector_code")
        self.perfgate("record", "--during", "func:loses_argument", "--", program)
        refusal = self.perfgate("record", "--during", "func:loses_argument if arg0", "--", program,
                                status=125)
        self.assertIn("no safe place has the arguments", refusal.stderr)
