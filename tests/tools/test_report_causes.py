"""How a report merges windows' time into causes, and tells them."""

import contextlib
import random
import re
import sqlite3
from collections import Counter

from support import MS, ROOT, SECOND, US, Capture, TestCase, needs
from support.made import (HOSTILE, INDEXER, PERIOD, THREAD, Link, Made, Step, chained, generated,
                          waiting)

from .readers import export, pprof, pprof_flat, pprof_ids

FUTEX = "pthread_mutex_lock|do_syscall_64_[k]|futex_wait_[k]|schedule_[k]"
NAP = "__nanosleep|do_nanosleep_[k]|schedule_[k]"


def scattered(ns, caller, callees, seed=1):
    """Steps of one sample each, in a loop of CALLER. "" is the loop itself."""
    dice = random.Random(seed)
    return [Step("running", PERIOD, f"{caller}|{dice.choice(callees)}".rstrip("|"))
            for _ in range(ns // PERIOD)]


class CauseTest(TestCase):
    def made(self, *windows):
        made = Made(self, f"{len(self.processes)}.db")
        for number, steps in enumerate(windows):
            made.steps(number * SECOND, steps)
        return made.finish()

    def causes(self, capture, *options):
        """Checks what holds for any report."""
        report = capture.json(*options)
        timed = [window for window in report["kept"] if window["time_ns"]]
        times = [cause["time_ns"] for cause in report["causes"]]
        self.assertEqual(sum(times), sum(window["duration_ns"] for window in timed))
        self.assertEqual(times, sorted(times, reverse=True))
        for window in report["kept"]:
            self.assertEqual(window["cause"] is None, not window["time_ns"])
        for index, count in Counter(window["cause"] for window in timed).items():
            self.assertLessEqual(count, report["causes"][index]["windows"])
        return report["causes"]

    def summary(self, capture):
        """Each cause as its milliseconds and its last function."""
        return [(round(cause["time_ns"] / MS), cause["stack"][-1])
                for cause in self.causes(capture)]


class Json(CauseTest):
    def test_a_cause_has_its_reason_its_stack_and_its_root(self):
        made = chained(self)
        lock, disk, peer, *_ = self.causes(made)
        self.assertEqual(lock, {
            "time_ns": 180 * MS, "windows": 3, "reason": "lock", "resource": None,
            "stack": ["main", "serve", "look_up_item", "pthread_mutex_lock"], "through": [],
            "root": {"pid": 100, "tid": 109, "comm": "indexer", "reason": "cpu", "resource": None,
                     "stack": ["indexer", "rebuild_index"]}})
        self.assertEqual([link["comm"] for link in disk["through"]], ["indexer"])
        self.assertEqual([disk["root"][key] for key in ("comm", "reason", "resource")],
                         ["flusher", "disk", "/var/shop/log"])
        self.assertEqual((peer["resource"], peer["root"]), ("10.0.3.7:5432", None))
        self.assertEqual([window["cause"] for window in made.kept()], [0, 0, 0, 2, 1])
        alone = self.causes(made, "--window", 4)
        self.assertEqual((alone[0]["reason"], alone[0]["time_ns"]), ("peer", 70 * MS))

    def test_causes_add_up_whatever_the_windows(self):
        self.causes(generated(self, windows=40, samples=25, baseline=5))
        made = Made(self)
        made.steps(0, [Step("running", 10 * MS + 1, "main|serve")])
        made.steps(0, [Step("running", 30 * US)])
        made.steps(0, [Step("blocked", 50 * MS, "main|wait_for_job")], end="stop")
        made.steps(0, [Step("blocked", SECOND, "main|phantom")], end="abandoned")
        made.window(scope="all", duration=50 * MS, thread=(0, 0, ""))
        made.samples("main|wide", 2)
        made.window(blocked=7 * MS, running=MS)
        made.part(0, waiting(5 * MS, Link("sleep", "main|nap")), THREAD)
        made.samples("main|late", window=1)
        self.assertEqual([(cause["reason"], cause["stack"]) for cause in self.causes(made.finish())],
                         [("other", ["main", "wait_for_job"]), ("cpu", ["main", "serve"]),
                          ("sleep", ["main", "nap"]), ("other", []), ("cpu", ["main", "late"])])
        self.assertEqual(self.causes(made, "--window", 4), [])
        self.assertIn("2.00 ms waiting [unattributed]", made.words())

    def test_a_version_1_capture_gets_reasons_from_its_kernel_stacks(self):
        self.causes(Capture(ROOT / "tests" / "fixtures" / "version-1.db"))
        made = self.made([Step("blocked", 9 * MS, f"main|get|{FUTEX}", INDEXER),
                          Step("blocked", 8 * MS, f"main|rest|{NAP}", (0, 0, "[timer]")),
                          Step("runnable", 7 * MS, "main|get", (7, 7, "backup")),
                          Step("running", 6 * MS, "main|grow|try_to_free_pages_[k]")])
        self.assertEqual([(cause["reason"], cause["root"] and cause["root"]["comm"])
                          for cause in self.causes(made)],
                         [("lock", "indexer"), ("sleep", None), ("preempted", "backup"),
                          ("memory", None)])
        self.assertIn("woken by thread indexer", made.words())

    def test_a_chain_with_no_end_is_damage(self):
        path = chained(self).path
        with contextlib.closing(sqlite3.connect(path)) as db:
            db.executescript("UPDATE links SET next = id")
        self.assertIn("is damaged", self.perfgate("report", path, status=1).stderr)


class Merging(CauseTest):
    def test_what_a_loop_calls_is_one_cause_and_what_follows_it_another(self):
        scan = scattered(60 * MS, "main|serve|scan", ["next", "next|hash", "match", "__copy", ""])
        sort = scattered(30 * MS, "main|serve|sort", ["compare", "swap", ""])
        for windows in ([scan + sort], [scan, sort]):
            made = self.made(*windows)
            self.assertEqual(self.summary(made), [(60, "scan"), (30, "sort")])
        self.assertRegex(made.words(), r"running in scan < serve < main hottest: \w+ 2\d%")

    def test_a_helper_does_not_join_its_callers(self):
        for state, helper in (("running", "spin"), ("blocked", f"nap|{NAP}")):
            made = self.made([Step(state, 30 * MS, f"main|load|{helper}")],
                             [Step(state, 20 * MS, f"main|save|{helper}")])
            self.assertEqual([cause["stack"][1] for cause in self.causes(made)], ["load", "save"])
            self.assertRegex(made.words(), "from load.* from save")

    def test_a_function_is_one_cause_wherever_its_stacks_end(self):
        made = self.made([Step("running", 10 * MS, f"main|save|{end}")
                          for end in ("__copy", "__write|vfs_write_[k]", "save|save")])
        self.assertEqual(self.summary(made), [(30, "save")])

    def test_many_callers_and_threads_of_one_wait_are_one_cause(self):
        made = self.made(*([waiting(5 * MS, Link("lock", f"main|page_{number}|get|{FUTEX}",
                                                 (100, 200 + number, f"worker-{number}")))]
                           for number in range(20)))
        self.assertEqual(self.summary(made), [(100, "pthread_mutex_lock")])

    def test_stacks_cut_at_different_depths_are_one_cause(self):
        steps = [Step("running", PERIOD, stack) for _ in range(50) for stack in
                 ("|a|b|c|scan", "|b|c|scan|next", "|c|scan|match|compare")]
        self.assertEqual(self.summary(self.made(steps)), [(30, "scan")])

    def test_roots_merge_by_function_and_not_by_thread(self):
        def held(steps, thread):
            return [waiting(step.ns, Link("lock", f"main|get|{FUTEX}"),
                            Link("cpu", step.stack, thread)) for step in steps]

        rebuild = scattered(20 * MS, "work|rebuild", ["hash", "insert", ""])
        made = self.made(held(rebuild, INDEXER), held(rebuild, (100, 110, "helper")),
                         held(scattered(30 * MS, "work|purge", ["free", "walk", ""]), INDEXER))
        self.assertEqual([(cause["time_ns"], cause["root"]["stack"]) for cause in self.causes(made)],
                         [(40 * MS, ["work", "rebuild"]), (30 * MS, ["work", "purge"])])

    def test_reclaim_and_its_stalls_are_one_cause(self):
        made = Made(self)
        made.window(running=4 * MS, blocked=MS)
        made.part(0, waiting(MS, Link("memory", "main|grow", resource="/shop")), THREAD)
        made.samples("main|grow|fault_[k]", 20, memory_limit="/shop")
        [cause] = self.causes(made.finish())
        self.assertEqual((cause["reason"], cause["resource"]), ("memory", "/shop"))

    def test_a_root_that_runs_the_collector_has_that_reason(self):
        root = Link("cpu", "render#user|sweep#collector")
        [cause] = self.causes(self.made([waiting(MS, Link("queue"), root)]))
        self.assertEqual((cause["root"]["reason"], cause["root"]["stack"]), ("gc", ["render"]))

    def test_preemption_is_one_cause_rooted_in_the_longest_holder(self):
        backup = Link("cpu", None, (7, 7, "backup"), cgroup="/batch")
        made = self.made([waiting(ms * MS, Link("preempted", f"main|{place}"), holder)
                          for ms, place, holder in ((4, "a", Link("cpu", "work|rebuild", INDEXER)),
                                                    (3, "b", backup), (3, "c", backup))])
        [cause] = self.causes(made)
        self.assertEqual([cause["root"][key] for key in ("comm", "cgroup", "stack")],
                         ["backup", "/batch", []])
        self.assertIn("CPU held by backup 60%, indexer 40% Slowest", made.words())

    def test_an_outsider_gets_no_stack_from_a_thread_of_the_same_name(self):
        outsider = Link("cpu", None, (7, 7, INDEXER[2]), cgroup="/batch")
        insider = Link("cpu", "work|rebuild", INDEXER)
        for holders, expected in ((((4, insider), (3, outsider), (3, outsider)), [7, "/batch", []]),
                                  (((3, insider), (4, outsider), (3, insider)),
                                   [INDEXER[0], None, ["work", "rebuild"]])):
            [cause] = self.causes(self.made([
                waiting(ms * MS, Link("preempted", f"main|step{place}"), holder)
                for place, (ms, holder) in enumerate(holders)]))
            self.assertEqual([cause["root"].get(key) for key in ("pid", "cgroup", "stack")], expected)


class Text(CauseTest):
    def test_causes_lead_in_plain_words(self):
        made = chained(self)
        screen = " ".join(" ".join(made.report().split("\n")[:24]).split())
        self.assertRegex(screen, (
            r"Why the 350 ms in kept windows went where it did .*"
            r"51.4% 180 ms waiting for a lock in look_up_item \(catalogue.c:41\) < serve < main "
            r"held by thread indexer, running in rebuild_index \(index.c:88\) .*"
            r"held by thread indexer, waiting for a lock in log_change "
            r"held by thread flusher, waiting for disk I/O on /var/shop/log in flush .*"
            r"70.0 ms waiting for 10.0.3.7:5432 in fetch_rates \(rates.c:12\)"))
        self.assertRegex(made.words(), "5 84.0 ms lock 95% .* 4 74.0 ms peer 95%")

    def test_a_window_is_a_story_within_a_screen(self):
        lock = waiting(MS, Link("lock", f"main|get|{FUTEX}"), Link("cpu", "work|rebuild", INDEXER))
        made = self.made([Step("running", 40 * MS, "main|parse"),
                          *[lock, Step("running", MS, "main|merge")] * 100,
                          waiting(60 * MS, Link("peer", "main|fetch", resource="db:1"))],
                         [waiting(5 * MS, Link("sleep", f"main|step_{number}|{NAP}"))
                          for number in range(40)])
        story = made.words("--window", 1)
        self.assertRegex(story, r"0 ns 4\S+ ms running in parse .* by turns, .*% waiting for a lock "
                         r"in get .*held by thread indexer, running in rebuild .* "
                         r"240 ms 60.0 ms waiting for db:1 in fetch")
        for window in (1, 2):
            self.assertLessEqual(len(made.report("--window", window).splitlines()), 24)

    def test_the_users_frames_lead_and_the_runtimes_are_folded(self):
        interpreter = "_PyEval_EvalFrameDefault#runtime"
        calls = ("run#library@threading.py:9", "run#user@/srv/app.py:7", "Cart.total#user@cart.py:41",
                 "Condition.wait#library@threading.py:320")
        stack = "main#runtime|" + "".join(f"{interpreter}|{call}|" for call in calls) + FUTEX
        made = self.made([waiting(9 * MS, Link("lock", stack))],
                         [Step("running", 5 * MS, "gc_main#runtime|mark#runtime")])
        self.assertEqual([cause["stack"] for cause in self.causes(made)], [
            ["run", "run", "Cart.total", "Condition.wait", "pthread_mutex_lock"], ["gc_main", "mark"]])
        self.assertIn("waiting for a lock in Cart.total (cart.py:41) < run 35.7%", made.words())
        self.assertEqual(made.folded().weight("_PyEval_EvalFrameDefault"), 9 * MS)

    def test_qualified_names_keep_what_tells_them_apart(self):
        names = {"net/http.(*conn).readRequest": "net/http.(*conn).readRequest",
                 "github.com/some-company/shop/internal/cart.(*Cart).Total": "cart.(*Cart).Total",
                 "org.example.some.company.shop.internal.cart.Cart.total": "internal.cart.Cart.total",
                 "shop::Cart<int>::total(int, char const*)": "shop::Cart::total"}
        words = self.made([Step("running", 5 * MS, f"main|{name}") for name in names]).words()
        for short in names.values():
            self.assertRegex(words, rf"running in \S*{re.escape(short)} < main")

    def test_hostile_chains_stay_text(self):
        link = Link("lock", f"main|{HOSTILE}", (7, 7, "\033[2J;\n"), HOSTILE, HOSTILE)
        made = self.made([waiting(MS, *[link] * 16)])
        for options in ([], ["--window", 1], ["--format", "json"], ["--format", "folded", "--follow"]):
            self.assertRegex(made.report(*options), r"\A[\n -~]*\Z")
        self.assertLessEqual(max(map(len, made.report().split("\n"))), 80)
        self.assertEqual(made.folded("--follow").weight(r"[waits for \x1b[2J\x3b\n]"), MS)


class Requests(TestCase):
    def test_the_report_says_where_they_were_served_and_how_they_ended(self):
        made = Made(self, rule="--during 'request if port != 22'")
        made.steps(0, [Step("running", 9 * MS, "main|serve")], status=503)
        made.steps(0, [Step("running", 8 * MS, "main|serve")], status=0, gave_up=1)
        made.totals(listener=":8080", http2=3)
        made.totals(listener=":8443", inferred=1)
        report = made.finish().json()
        self.assertEqual([(window["status"], window["gave_up"]) for window in report["kept"]],
                         [(503, False), (None, True)])
        self.assertEqual(report["listeners"], [{"address": ":8080", "inferred": False},
                                               {"address": ":8443", "inferred": True}])
        self.assertRegex(made.words(), (
            "2 requests on :8080, :8443: 2 kept .* Why the 17.0 ms in slow requests went .*"
            "HTTP 503 .* its client gave up .* 3 connections could not be paired: HTTP/2 .*"
            "requests on :8443 are inferred"))

    def test_a_target_that_serves_none_is_given_other_rules(self):
        self.assertRegex(Made(self, rule="--during request").finish().words(),
                         "answered no request .* --during loop")


class Follow(TestCase):
    def test_folded_stacks_go_on_to_the_root(self):
        made = chained(self)
        followed = made.folded("--follow")
        cut = Counter()
        for stack, weight in followed.stacks.items():
            cut[tuple(";".join(stack).split(";[waits for")[0].split(";"))] += weight
        self.assertEqual(cut, made.folded().stacks)
        [stack] = followed.under("flush").stacks
        self.assertRegex(";".join(stack), r";look_up_item;.*;\[blocked\];\[waits for indexer\];"
                         r"indexer;log_change;.*\[waits for flusher\];flusher;flush;")
        self.assertIn("use folded, pprof or trace", self.perfgate(
            "report", made.path, "--follow", "-o", self.scratch / "perf.data", status=2).stderr)

    @needs("program:go")
    def test_pprof_has_the_same_chains(self):
        path = export(self, chained(self), "a.pb.gz", "--follow")
        self.assertEqual(pprof_flat(self, path, "-unit=ns", "-focus=waits for indexer"),
                         {"rebuild_index": 180 * MS, "io_schedule": 80 * MS})
        self.assertRegex(pprof(self, "-traces", path),
                         r"rebuild_index\s+indexer\s+\[waits for indexer\]\s+\[blocked\]")
        locations = pprof_ids(path)["location"]
        self.assertEqual(locations, list(range(1, len(locations) + 1)))
