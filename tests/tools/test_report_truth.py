"""What a report must not claim: whose time it was, and what its figures cover."""

import re
import shutil

from support import MS, SECOND, US, Capture, TestCase, needs
from support.made import SLEEP, Made, Step, ordinary, probed, throttled, two_rules

from .readers import export, leaves, perf_periods, pprof_flat

QUOTA = "shop.service used its CPU quota of 20 ms per 100 ms"
PAIR = "--on uprobe:begin --off uprobe:end"


def headline(capture):
    """What the text says before its causes."""
    return re.split("Why the|No window was kept|Slowest", capture.words())[0]


class Throttling(TestCase):
    def test_the_quota_is_the_cause_and_no_bystander(self):
        made = throttled(self)
        self.assertIn(f"79.5% 79.5 ms throttled: {QUOTA} cgroup /system.slice/shop.service",
                      made.words())
        timeline = made.words("--window", 1)
        self.assertIn(f"79.5 ms throttled: {QUOTA}", timeline)
        self.assertNotIn("bystander", made.words() + timeline)
        report = made.json()
        self.assertEqual(report["throttled"], [
            {"cgroup": "/system.slice/shop.service", "quota_ns": 20 * MS, "period_ns": 100 * MS,
             "time_ns": 79_500 * US}])
        [window] = report["kept"]
        self.assertEqual((window["throttled_ns"], window["time_ns"]["runnable"]),
                         (79_500 * US, 80 * MS))

    def test_a_holder_answers_only_for_the_rest(self):
        words = throttled(self, throttled_ns=50 * MS).words()
        self.assertRegex(words, r"50.0 ms throttled.* 30.0 ms waiting for a CPU.* held by bystander")

    def test_folded_marks_it(self):
        made = throttled(self)
        self.assertEqual(made.folded().stacks["app", "main", "spin", "[throttled]", "[runnable]"],
                         79_500 * US)
        self.assertEqual(made.folded().total, 100 * MS)
        self.assertIn(QUOTA, self.perfgate("report", made.path, "--format", "folded").stderr)

    @needs("program:go", "program:perf")
    def test_pprof_and_perf_mark_it(self):
        made = throttled(self)
        path = export(self, made, "a.pb.gz")
        for focus in ("-focus=throttled", f"-tagfocus=quota={QUOTA}"):
            self.assertEqual(pprof_flat(self, path, "-unit=ns", focus), {"[runnable]": 79_500 * US})
        periods = perf_periods(self, export(self, made, "perf.data"), "sym")
        self.assertEqual(periods["offcpu-time"]["[throttled]"], 79_500 * US)


class ProbeCost(TestCase):
    def test_it_is_named_as_the_probes(self):
        made = probed(self)
        self.assertIn("own probes took 60.0% of the time", headline(made))
        self.assertRegex(made.words(), "60.0% 6.00 ms probe overhead.* 4.00 ms running in leaf")
        self.assertNotIn("exit_to_user_mode_loop", made.words() + made.words("--window", 1))
        self.assertEqual(made.json()["probe_ns"], 6 * MS)
        self.assertEqual(leaves(made.folded()), {"[probe overhead]": 6 * MS, "leaf": 4 * MS})

    @needs("program:go", "program:perf")
    def test_pprof_and_perf_name_it(self):
        made = probed(self)
        self.assertEqual(pprof_flat(self, export(self, made, "a.pb.gz"), "-unit=ns"),
                         {"[probe overhead]": 6 * MS, "leaf": 4 * MS})
        periods = perf_periods(self, export(self, made, "perf.data"), "sym")
        self.assertEqual(periods["cpu-clock"]["[probe"], 6 * MS)

    def test_the_programs_own_traps_and_signals_stay_its_own(self):
        trap = "main|asm_exc_int3_[k]|exc_int3_[k]"
        for number, (rule, stack) in enumerate([
            ("--during syscall:read", trap),
            ("--during func:f", f"{trap}|arch_do_signal_or_restart_[k]"),
            ("--during func:f", "main|bpf_trace_run2_[k]|bpf_prog_0123456789abcdef_audit_[k]"),
            ("--during func:f", "main|do_syscall_64_[k]|exit_to_user_mode_loop_[k]"),
        ]):
            with self.subTest(stack):
                made = Made(self, f"{number}.db", rule=rule)
                made.steps(0, [Step("running", 2 * MS, stack)])
                self.assertEqual(made.finish().json()["probe_ns"], 0)


class Endings(TestCase):
    def worker(self, idle_ns, closed=3, end="stop"):
        made = Made(self, f"{len(self.processes)}.db", rule=PAIR)
        for number in range(closed):
            made.steps(number * SECOND, [Step("running", 10 * MS, "main|serve")])
        made.steps(5 * SECOND, [Step("blocked", idle_ns, f"main|wait_for_job|{SLEEP}")], end=end)
        return made.finish()

    def test_an_idle_window_is_listed_apart(self):
        for end in ("stop", "exit"):
            with self.subTest(end):
                made = self.worker(80 * MS, end=end)
                self.assertRegex(made.words(), r"all but 1 still open: .* max 10.0 ms .* "
                                 r"100% 30.0 ms running in serve.* 1 window still open")
                self.assertNotIn("wait_for_job", made.words() + str(made.folded()))
                report = made.json()
                self.assertEqual((report["duration_ns"]["max"], report["left_out"]),
                                 (10 * MS, {"abandoned": 0, "still_open": 1}))
                self.assertEqual([window["still_open"] for window in report["kept"]],
                                 [False, False, False, True])
                self.assertEqual(made.folded("--window", 4).weight("wait_for_job"), 80 * MS)

    def test_one_far_beyond_the_rest_or_with_none_closed_is_a_hang(self):
        for made, idle_ns in ((self.worker(SECOND), SECOND), (self.worker(MS, closed=0), MS)):
            self.assertIn("may be a hang", headline(made))
            self.assertEqual(made.folded().weight("wait_for_job"), idle_ns)
            self.assertEqual(made.json()["duration_ns"]["max"], idle_ns)

    def test_an_abandoned_window_has_no_duration(self):
        made = self.worker(1110 * MS, end="abandoned")
        self.assertIn("all but 1 abandoned: p50", headline(made))
        self.assertNotIn("1.11 s", made.words())
        window = made.kept()[-1]
        self.assertEqual((window["duration_ns"], window["time_ns"], window["open_ns"]),
                         (None, None, 1110 * MS))

    def test_advice_on_many_abandoned_windows_fits_the_rule(self):
        for number, (rule, blind_ns, advice) in enumerate([
            (PAIR, 0, "add --nest"), (PAIR, MS, "--budget takes the probes off"),
            ("--during func:f", 0, "a rule on their caller"),
        ]):
            made = Made(self, f"{number}.db", rule=rule)
            for end in ("abandoned", "abandoned", "close"):
                made.window(running=MS, end=end)
            made.totals(detached_ns=blind_ns)
            self.assertRegex(headline(made.finish()), f"2 of 3 windows were abandoned.*{advice}")

    def test_closes_that_a_condition_left_stray_are_no_fault(self):
        for matches, pairs in ((3, True), (687, False)):
            made = Made(self, f"{matches}.db", rule=PAIR)
            for _ in range(3):
                made.window(running=MS)
            made.totals(stray_closes=684, trigger="uprobe:begin", opens=1, hits=687, matches=matches)
            self.assertEqual("does not pair" not in headline(made.finish()), pairs)


class Statements(TestCase):
    def test_a_caution_is_in_the_headline(self):
        made = ordinary(self)
        made.totals(notice="caution: on_read and on_write are one function")
        self.assertIn("Caution: on_read and on_write are one function", headline(made.finish()))
        self.assertEqual(made.words().count("one function"), 1)
        self.assertEqual(made.json()["cautions"], ["on_read and on_write are one function"])
        for name in ("folded", "pprof", "perf"):
            self.assertIn("one function", self.perfgate("report", made.path, "--format", name).stderr)

    def test_an_unknown_count_is_null_with_the_reason(self):
        made = Made(self, counting=1)
        made.window(running=MS, count=2**64 - 1, end="timeout")
        made.window(running=MS, count=0)
        unknown, known = made.finish().kept()
        self.assertEqual([unknown["counts"], known["counts"]],
                         [{"page-faults": None}, {"page-faults": 0}])
        self.assertNotIn("counts_unknown", known)
        self.assertIn(f"page-faults unknown ({unknown['counts_unknown']})", made.words())

    def test_blind_time_stands_beside_the_percentiles(self):
        made = Made(self)
        made.window(running=900 * MS)
        made.totals(detaches=1, detached_ns=250 * MS)
        self.assertIn("max 900 ms blind: 25.0% of the time (250 ms)", headline(made.finish()))
        self.assertEqual([made.json()[key] for key in ("blind_ns", "blind_ratio")], [250 * MS, 0.25])

    def test_samples_outside_the_windows_shown_get_one_statement(self):
        for number, other in enumerate(({"end": "abandoned"}, {"baseline": 1})):
            with self.subTest(other):
                made = Made(self, f"{number}.db")
                made.window(running=10 * US)
                made.window(running=SECOND, **other)
                made.samples("main|elsewhere", 701)
                words = made.finish().words()
                self.assertIn("the 701 samples fell only in windows that the profile leaves out",
                              words)
                self.assertNotIn("no sample", words)

    def test_a_live_capture_without_its_log_is_only_incomplete(self):
        made = ordinary(self)
        made.commit()
        copy = Capture(shutil.copy(made.path, self.scratch / "copy.db"))
        for name in ("text", "folded"):
            done = self.perfgate("report", copy.path, "--format", name)
            said = " ".join((done.stdout + done.stderr).split())
            self.assertRegex(said, "is incomplete.* -wal file")
            self.assertNotRegex(said, "Nothing opened|manual|[Nn]o window|0 windows")

    def test_advice_on_cut_stacks_follows_the_cause(self):
        for cause, size, advice in [
            ("copy", 16384, "take more with --stacks"), ("copy", 65000, "larger than a copy can be"),
            ("memory", 16384, "not copied"), ("chain", 16384, "-fno-omit-frame-pointer"),
            ("chain", 0, "Without --stacks fp"), ("jit", 16384, "generated code"),
            ("file", 16384, "changed or gone"), ("code", 16384, "unwind table"),
            ("depth", 16384, "more frames"),
        ]:
            with self.subTest(cause, size=size):
                made = Made(self, f"{cause}-{size}.db", stack_bytes=size)
                made.window(running=MS)
                made.samples("|deep", cut_by=cause)
                words = made.finish().words()
                self.assertIn(advice, words)
                self.assertEqual("--stacks" in words, "--stacks" in advice)


class Rules(TestCase):
    def test_different_rules_are_never_one_percentile(self):
        fast, slow = two_rules(self)
        report = fast.json(slow.path)
        self.assertIsNone(report["duration_ns"])
        self.assertEqual([(rule["name"], rule["captures"], rule["duration_ns"]["max"])
                          for rule in report["rules"]], [("api", [0], MS), (None, [1], SECOND)])
        first, second = fast.words(slow.path).split("== Rule")[1:]
        self.assertRegex(first, "api.* max 1.00 ms .* in serve")
        self.assertRegex(second, "func:flush.* max 1.00 s .* in flush")
        self.assertIn("2 rules are merged",
                      self.perfgate("report", fast.path, slow.path, "--format", "folded").stderr)

    def test_a_rule_is_picked_by_name_or_trigger(self):
        fast, slow = two_rules(self)
        for name, made in (("api", fast), ("func:flush", slow)):
            self.assertEqual(fast.json(slow.path, "--rule", name), made.json())
            self.assertEqual(fast.folded(slow.path, "--rule", name).stacks, made.folded().stacks)
        self.assertIn("api, --during func:flush", self.perfgate(
            "report", fast.path, slow.path, "--rule", "apj", status=1).stderr)

    def test_only_the_name_and_triggers_tell_rules_apart(self):
        first = Made(self, rule=f"{PAIR} --slower-than 1ms").finish()
        for number, (settings, rules) in enumerate([
            ({"rule": f"--label 'x --on y' {PAIR} --slower-than 9ms", "target": "pid 7"}, 1),
            ({"rule": PAIR, "rule_name": "api"}, 2),
            ({"rule": "--on uprobe:end --off uprobe:begin"}, 2),
            ({"rule": "--on 'uprobe:begin if arg0 > 1' --off uprobe:end"}, 2),
        ]):
            other = Made(self, f"{number}.db", **settings).finish()
            self.assertEqual(len(first.json(other.path)["rules"]), rules, settings)
