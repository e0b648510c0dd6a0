"""How a report divides windows' time, and what the text says of it."""

import re

from support import MS, TestCase
from support.made import PERIOD, SLEEP, Made, Step, generated, ordinary


def by_text(profile):
    return {";".join(stack): weight for stack, weight in profile.stacks.items()}


class Weights(TestCase):
    def test_folded_adds_up_to_wall_time(self):
        made = ordinary(self).finish()
        wait = "app;main;request;fetch;do_syscall_64_[k];ep_poll_[k];schedule_[k];__schedule_[k]"
        self.assertEqual(by_text(made.folded()), {
            "app;main;request;parse;inner": 6 * MS,
            "app;main;request;render": 3 * MS,
            f"{wait};[blocked]": 20 * MS,
            f"{wait};[runnable]": 10 * MS,
            "app;[unsampled]": 1 * MS,
        })

    def test_rounding_loses_nothing(self):
        capture = generated(self, windows=300, samples=25, baseline=20)
        report, profile = capture.json(), capture.folded()
        self.assertEqual(profile.total, sum(window["duration_ns"] for window in report["kept"]))
        self.assertEqual(profile.sampled().total, report["time_ns"]["running"])
        self.assertEqual(profile.weight("[blocked]"), report["time_ns"]["blocked"])
        self.assertEqual((len(report["kept"]), report["samples"]), (300, 7500))
        self.assertEqual(report["windows"]["seen"], 300 + report["windows"]["too_fast"])

    def test_samples_divide_running_across_windows(self):
        made = Made(self)
        made.window(running=10_000)
        made.samples("main|a", 3)
        made.window(running=70_000)
        made.window(running=20_000)
        made.samples("main|b")
        made.finish()
        self.assertEqual(by_text(made.folded()), {"app;main;a": 75_000, "app;main;b": 25_000})
        self.assertEqual(by_text(made.folded("--window", 2)), {"app;[unattributed]": 70_000})

    def test_time_that_no_wait_explains_stays_in_its_state(self):
        made = Made(self)
        made.window(blocked=900, runnable=50)
        made.wait("main|nap", blocked=600, runnable=80)
        self.assertEqual(by_text(made.finish().folded()), {
            "app;main;nap;[blocked]": 600, "app;[unattributed];[blocked]": 300,
            "app;main;nap;[runnable]": 50})

    def test_an_event_stands_alone_in_its_own_unit(self):
        made = Made(self, data=1)
        made.window(running=5 * MS)
        made.samples("main|spin", 2)
        made.samples("main|touch", 1, event=1, weight=1000, mapping="[heap]")
        made.samples("main|peek", 10, event=1, weight=25, mapping="[stack]")
        made.finish()
        self.assertEqual(by_text(made.folded("--event", "page-faults")),
                         {"app;main;touch": 1000, "app;main;peek": 250})
        self.assertEqual(made.folded("--event", "cpu-clock").total, 2 * PERIOD)
        self.assertEqual(by_text(made.folded()), {"app;main;spin": 5 * MS})
        self.assertEqual(made.json("--event", "page-faults")["events"],
                         [{"name": "page-faults", "unit": "count", "samples": 11, "weight": 1250}])
        for words in (made.words(), made.words("--event", "page-faults")):
            self.assertIn("1,250 page-faults", words)
            self.assertIn("Data: [heap] 80.0%, [stack] 20.0%", words)

    def test_without_a_clock_running_is_unattributed(self):
        made = Made(self, no_clock=1)
        made.window(running=5 * MS)
        made.samples("main|touch", 4, weight=1)
        self.assertEqual(by_text(made.finish().folded()), {"app;[unattributed]": 5 * MS})
        self.assertIn("in touch", made.words())

    def test_abandoned_windows_are_listed_but_not_merged(self):
        made = Made(self)
        made.window(running=1 * MS)
        made.samples("main|real")
        made.window(running=900 * MS, end="abandoned", label="timed out")
        made.samples("main|phantom")
        made.finish()
        self.assertEqual(by_text(made.folded()), {"app;main;real": 1 * MS})
        self.assertEqual([window["end"] for window in made.kept()], ["close", "abandoned"])
        self.assertRegex(made.words(), "1 abandoned window.* timed out")
        self.assertEqual(made.folded("--window", 2).weight("phantom"), 900 * MS)

    def test_a_wide_window_takes_the_samples_that_an_older_one_holds(self):
        made = Made(self, scope="process")
        made.window(start=0, duration=10 * MS)
        made.window(start=5 * MS, duration=10 * MS)
        made.window(start=6 * MS, duration=10 * MS, thread=(500, 500, "other"))
        worker = (100, 102, "worker")
        made.samples("main|early", window=1, time=1 * MS, thread=worker)
        made.samples("main|shared", window=1, time=7 * MS, thread=worker)
        made.samples("main|foreign", window=3, time=8 * MS, thread=(500, 500, "other"))
        made.samples("main|late", window=2, time=12 * MS)
        made.wait(f"main|vsync|{SLEEP}", window=2, start=6 * MS, blocked=4 * MS)
        report = made.finish().json()
        self.assertEqual([report["time_ns"], report["kept"][0]["time_ns"]], [None, None])
        self.assertEqual(made.folded().total, 4 * PERIOD)
        self.assertEqual(by_text(made.folded("--window", 2)),
                         {"worker;main;shared": PERIOD, "app;main;late": PERIOD})
        self.assertIn("vsync", made.words("--window", 2))
        self.assertNotIn("vsync", made.words())

    def test_a_wide_window_loses_no_sample_to_one_that_is_not_merged(self):
        for number, older in enumerate(({"baseline": 1}, {"end": "abandoned"})):
            with self.subTest(older):
                made = Made(self, f"{number}.db", scope="process")
                made.window(start=0, duration=10 * MS, **older)
                made.samples("main|before", time=1 * MS)
                made.samples("main|shared", 2, time=7 * MS)
                made.window(start=0, duration=9 * MS, thread=(500, 500, "other"))
                made.window(start=5 * MS, duration=10 * MS)
                made.samples("main|own", time=12 * MS)
                made.window(start=6 * MS, duration=MS // 2)
                self.assertEqual(by_text(made.finish().folded()),
                                 {"app;main;shared": 2 * PERIOD, "app;main;own": PERIOD})
                self.assertEqual(made.folded("--window", 3).stacks, made.folded().stacks)

    def test_a_manual_window_in_a_thread_rule_has_no_times(self):
        made = Made(self)
        made.window(running=3 * MS)
        made.samples("main|request")
        made.window(scope="all", duration=50 * MS, thread=(0, 0, ""))
        made.samples("main|idle_work", 2)
        self.assertEqual([window["time_ns"] is None for window in made.finish().kept()],
                         [False, True])
        self.assertEqual(by_text(made.folded()),
                         {"app;main;request": 3 * MS, "app;main;idle_work": 2 * PERIOD})

    def test_captures_merge(self):
        first, second = ordinary(self, "a.db").finish(), ordinary(self, "b.db").finish()
        report = first.json(second.path, first.path)
        self.assertEqual([(window["capture"], window["id"]) for window in report["kept"]],
                         [(0, 1), (1, 1)])
        self.assertEqual(report["windows"]["seen"], 200)
        self.assertEqual(first.folded(second.path).stacks,
                         first.folded().stacks + second.folded().stacks)
        clash = self.perfgate("report", first.path, second.path, "--window", 1, status=1)
        self.assertRegex(clash.stderr, r"both .*a\.db and .*b\.db have a window 1")


class Text(TestCase):
    def test_the_first_screen_tells_how_many_how_slow_and_why(self):
        made = ordinary(self).finish()
        screen = " ".join(" ".join(made.report().split("\n")[:24]).split())
        for words in ("100 windows: 1 kept, 99 too fast", "max 40.0 ms", "blocked 50.0%",
                      "50.0% 20.0 ms waiting for a pipe in fetch < request < main "
                      "woken by db (201)", "CPU held by backup (301)", "running in inner < parse"):
            self.assertIn(words, screen)
        self.assertNotIn("schedule", screen)
        for words in ("app/101 GET /cart at ", "-1, 7 page-faults", "Note: the rate was lowered"):
            self.assertIn(words, made.words())

    def test_waits_that_differ_only_far_from_the_kernel_are_told_apart(self):
        made = Made(self)
        shared = "|".join(f"a_long_helper_of_the_wait_{level}" for level in range(12))
        for caller in ("pg_sleep", "LockAcquire"):
            made.window(blocked=50 * MS)
            made.wait(f"main|run|{caller}|{shared}|{SLEEP}", blocked=50 * MS)
        words = made.finish().words()
        self.assertRegex(words, "pg_sleep.*LockAcquire|LockAcquire.*pg_sleep")
        self.assertIn("helper_of_the_wait_11 from pg_sleep", words)
        self.assertIn("helper_of_the_wait_11 from LockAcquire", words)

    def test_time_in_the_kernel_shows_its_way_there(self):
        made = Made(self)
        made.window(blocked=50 * MS)
        made.wait("write|do_syscall_64_[k]|ksys_write_[k]|charge_[k]|reclaim_[k]|shrink_[k]|"
                  "throttle_[k]|schedule_[k]", blocked=50 * MS)
        self.assertIn("in write in the kernel: throttle < shrink < reclaim < ... < ksys_write",
                      made.finish().words())

    def test_scattered_waits_for_a_cpu_are_not_blamed_on_their_common_caller(self):
        made = Made(self)
        made.steps(0, [Step("runnable", 10 * MS, f"main|serve|{name}|schedule_[k]")
                       for name in ("parse", "sort", "render")])
        self.assertRegex(made.finish().report(), r"30.0 ms  waiting for a CPU\n")

    def test_scattered_samples_are_blamed_on_their_common_caller(self):
        made = Made(self)
        made.window(running=100 * MS)
        for leaf in range(200):
            made.samples(f"main|request|scan_keys|leaf_{leaf}")
        self.assertIn("100% 100 ms running under scan_keys < request", made.finish().words())

    def test_a_window_is_a_timeline(self):
        timeline = ordinary(self).finish().report("--window", 1)
        rows = re.findall(r"^ +([\d.]+ .?s) +([\d.]+ .?s)  (\w+)", timeline, re.MULTILINE)
        self.assertEqual(rows, [
            ("0 ns", "1.00 ms", "unsampled"), ("1.00 ms", "4.00 ms", "running"),
            ("5.00 ms", "20.0 ms", "waiting"), ("25.0 ms", "10.0 ms", "waiting"),
            ("35.0 ms", "5.00 ms", "running")])
        self.assertRegex(timeline, r"\n  \?+#+_{37,39}~{18,20}#+\n")
        self.assertIn("woken by db (201)", " ".join(timeline.split()))

    def test_the_baseline_is_compared_over_the_same_ages(self):
        made = Made(self, after=1 * MS)
        made.window(after=1 * MS, unsampled=1 * MS, running=9 * MS)
        made.samples("main|usual", 5, time=2 * MS)
        made.samples("main|rehash", 40, time=3 * MS)
        for _ in range(2):
            made.window(baseline=1, running=2 * MS)
            made.samples("main|greet", 5, time=0)
            made.samples("main|usual", 5, time=1 * MS)
        extra, early = re.search("does not(.*)before --after: a hint(.*)Slowest",
                                 made.finish().words()).groups()
        self.assertIn("+8.00 ms running in rehash", extra)
        self.assertNotIn("usual", extra + early)
        self.assertIn("1.00 ms running in greet", early)
        self.assertEqual(made.json()["windows"]["kept"], 1)
        self.assertEqual(made.folded().weight("greet"), 0)

    def test_an_empty_capture_says_why(self):
        probe = {"trigger": "uprobe:f", "opens": 1}
        for number, (totals, reason) in enumerate([
            (probe, "uprobe:f never fired"),
            ({**probe, "hits": 12}, "fired 12 times, but the condition was never met"),
            ({"windows_too_fast": 5, "duration": 2 * MS}, "5.00 ms: the slowest took 2.00 ms"),
            ({"windows_over_budget": 3}, "--budget"),
            ({}, "Nothing opened the gate"),
        ]):
            with self.subTest(reason):
                made = Made(self, f"{number}.db", slower_than=5 * MS)
                made.totals(**totals)
                self.assertIn(reason, made.finish().words())
                self.assertEqual((made.kept(), made.folded().total), ([], 0))

    def test_losses_and_cut_stacks_are_told(self):
        made = Made(self, stack_bytes=0)
        made.window(running=1 * MS)
        made.samples("main|whole", 3)
        made.samples("|deep|deeper")
        made.totals(samples_lost=1234, tracking_lost=5)
        words = made.finish().words()
        self.assertRegex(words, r"samples lost [^:]*: 1,234\.")
        self.assertRegex(words, r"25\.0% of the stacks are cut.*--stacks fp")
        self.assertEqual(made.json()["lost"], {"samples": 1234, "tracking": 5, "waits": 0})

    def test_a_word_longer_than_a_line_is_not_cut(self):
        label, probe = "/search?q=" + "日本語" * 20 + "&end", "uprobe:" + "/long/path" * 9 + ":f"
        made = Made(self, rule=f"--on {probe}")
        made.window(running=MS, label=label)
        report = made.finish().report("--window", 1)
        for word in (label, probe):
            self.assertIn(word, "".join(report.split()))
        self.assertLessEqual(max(len(line.encode("shift-jis")) for line in report.split("\n")), 80)

    def test_hostile_text_stays_text_within_80_columns(self):
        capture = generated(self, hostile=True, baseline=5)
        reports = [capture.report(), capture.report("--format", "json"),
                   capture.report("--format", "folded")]
        timelines = [capture.report("--window", number) for number in range(1, 9)]
        for report in reports + timelines:
            self.assertRegex(report, r"\A[\n -~]*\Z")
        for report in [reports[0], *timelines]:
            self.assertLessEqual(max(map(len, report.split("\n"))), 80, report)
        self.assertEqual({stack[0] for stack in capture.folded().stacks},
                         {r"<b>\x3b\x1b[2J\n\xfe&"})
        self.assertEqual({window["comm"] for window in capture.kept()}, {"<b>;\x1b[2J\n\\xfe&"})
