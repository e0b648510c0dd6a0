"""Go programs: their stacks against the runtime's own account, and windows by goroutine."""

import itertools
from collections import Counter

from support import BUILD, IN_GUEST, TestCase, has, needs

from .stacks import query

UNTIL_THE_END = ("--on", "tp:syscalls:sys_enter_getppid", "--for", "60s", "--scope", "process")
HANDLE = ("--during", "func:main.(*Shop).Handle")


def user_stacks(capture):
    """Each sampled stack as (function, file, line), innermost first, with its count and its cut."""
    rows = query(capture, """
        SELECT stack, function, source, line FROM stack_frames WHERE kind != 'kernel'
        ORDER BY stack, depth, inline_depth""")
    frames = {stack: [row[1:] for row in group]
              for stack, group in itertools.groupby(rows, lambda row: row[0])}
    return [(frames.get(stack, []), count, cut) for stack, count, cut in query(capture, """
        SELECT stack, count(*), cut FROM samples JOIN stacks ON stacks.id = stack GROUP BY stack""")]


def outside_runtime(frames):
    """Go's own account has no C, and differs between versions in the runtime's frames."""
    return [(function, file, line) for function, file, line in frames
            if str(file).endswith(".go") and not function.startswith(("runtime.", "_cgoexp_"))]


class GoTests:
    """For each version."""

    version = ""

    def program(self, name, stripped=False):
        built = BUILD / "tests" / "go" / self.version / name
        self.execute(*(("strip", "-o", self.scratch / name, built) if stripped
                       else ("cp", built, self.scratch)))
        return self.scratch / name

    def check_stacks(self, stripped):
        workload = self.workload(self.program("stacks", stripped))
        # There, Go 1.19 leaves frame pointers behind when a stack grows. So a stack must fit in the
        # copy, and one that has been left for a call of the vdso cannot be found.
        is_old_on_arm64 = has("arm64") and self.version == "debian"
        recording = self.record("-p", workload.pid, *UNTIL_THE_END, "--pacer", "always",
                                *(("--stacks", "auto,49152") if is_old_on_arm64 else ()),
                                "-F", 499 if IN_GUEST else 2000, "--budget", "none")
        workload.finish()
        stacks = user_stacks(recording.stop())
        truths = {entry["name"]: outside_runtime([(frame["function"], frame["file"], frame["line"])
                                                  for frame in entry["callers"]])
                  for entry in workload.log("stack")}
        seen = {name: Counter() for name in truths}
        for frames, count, is_cut in stacks:
            names = [frame[0] for frame in frames]
            if "main.repeat" in names:
                at = names.index("main.repeat")
                callers = outside_runtime(frames[at + 1:])
                matching = [name for name, truth in truths.items()
                            if callers == (truth[:len(callers)] if is_cut else truth)]
                self.assertTrue(matching, f"the runtime never saw {frames}")
                if not is_cut:
                    seen[matching[0]].update(dict.fromkeys(names[:at], count))
        leaves = {"go": "workloads/truth.Count", "deep": "workloads/truth.Count",
                  "callback": "workloads/truth.Count", "assembly": "crypto/sha256.Sum256",
                  "c": "runtime.asmcgocall" if stripped else "count_down",
                  "vdso": "__kernel_clock_gettime" if has("arm64") else "clock_gettime",
                  "system": "runtime.mallocgc"}
        if is_old_on_arm64:
            del leaves["vdso"]
            stacks = [stack for stack in stacks if "time.now" not in (frame[0] for frame in stack[0])]
        for name, leaf in leaves.items():
            self.assertGreater(seen[name][leaf], 0, f"{leaf} under {name}: {seen[name]}")
        cut = [(frames, count) for frames, count, is_cut in stacks if is_cut]
        total = sum(count for _, count, _ in stacks)
        self.note = f"{sum(count for _, count in cut)} of {total} cut"
        # Signal handlers and new threads are on other stacks, and emulation makes them far dearer.
        self.assertLessEqual(sum(count for _, count in cut), (0.1 if IN_GUEST else 0.02) * total, cut)

    def test_stacks_are_the_runtimes_own(self):
        self.check_stacks(stripped=False)

    def test_stacks_of_a_stripped_program(self):
        self.check_stacks(stripped=True)

    def profile(self, *steps, rule=HANDLE, options=(), stripped=False):
        self.calls = self.workload(self.program("calls", stripped), *steps,
                                   env={"GOMAXPROCS": "3"})
        recording = self.record("-p", self.calls.pid, *rule, "--budget", "none", *options)
        self.calls.finish()
        return recording.stop()

    def assertEachCallIsItsWindow(self, capture):
        calls = {call["number"]: call for call in self.calls.log("call")}
        windows = capture.kept()
        self.assertEqual(sorted(int(window["label"]) for window in windows), sorted(calls))
        for window in windows:
            call = calls[int(window["label"])]
            if "leaving_ns" not in call:
                self.assertEqual(window["end"], "abandoned", call)
                continue
            self.assertEqual(window["end"], "close", call)
            self.assertBetween(window["duration_ns"], call["leaving_ns"] - call["entered_ns"],
                               call["end_ns"] - call["start_ns"], call)

    def test_a_call_is_one_window_wherever_its_goroutine_goes(self):
        self.assertEachCallIsItsWindow(self.profile("many", "grow", "recurse", "panic", "exit",
                                                    options=("--label", "arg1"), stripped=True))

    def test_a_pair_of_probes_follows_the_goroutine_too(self):
        pair = ("--on", "uprobe:main.opened", "--off", "uprobe:main.closed", "--label", "arg0")
        capture = self.profile("many", "grow", rule=pair)
        self.assertEachCallIsItsWindow(capture)

    def test_causes_are_the_goroutines_and_not_its_threads(self):
        capture = self.profile("decoy", "nap", "reckon", "lock", "heap", "collect")
        nap, reckon, lock, collect = (capture.json("--window", window["id"])["causes"]
                                      for window in capture.kept())
        for causes, reason, function in ((nap, "sleep", "main.nap"), (lock, "lock", "main.reserve"),
                                         (collect, "gc", "runtime.GC")):
            self.assertTrue([cause for cause in causes
                             if cause["reason"] == reason and function in cause["stack"]], causes)
        behind = {name for cause in lock if cause["reason"] == "lock" and cause["root"]
                  for link in (*cause["through"], cause["root"]) for name in link["stack"]}
        self.assertIn("main.restock", behind, lock)
        self.assertTrue([cause for cause in reckon if "main.reckon" in cause["stack"]], reckon)
        self.assertEqual(capture.folded().sampled().weight("main.decoy"), 0)

    def test_a_goroutine_that_hangs_has_its_stack(self):
        calls = self.workload(self.program("calls"), "hang")
        recording = self.record("-p", calls.pid, *HANDLE, "--timeout", "200ms", "--after", "50ms")
        calls.go()
        recording.wait_for_kept()
        [window] = recording.stop().kept()
        self.assertEqual(window["end"], "timeout")
        self.assertIn("main.forever", recording.capture.json()["causes"][0]["stack"])

    def test_each_pause_of_the_collector_is_a_window(self):
        windows = self.profile("heap", "collect", "collect", rule=("--during", "gc")).kept()
        [total] = self.calls.log("total")
        # Two for each collection, and one for reading the total. The last may not have ended.
        self.assertGreaterEqual(len(windows), 2 * total["collections"] + 1)
        self.assertLess(len(windows), 4 * total["collections"] + 4)
        self.assertEqual({window["end"] for window in windows} - {"exit"}, {"close"})


@needs("uprobes", "built:go/debian")
class Debian(GoTests, TestCase):
    version = "debian"


@needs("uprobes", "built:go/go-1.26")
class Newest(GoTests, TestCase):
    version = "go-1.26"
