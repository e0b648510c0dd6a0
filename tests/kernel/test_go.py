"""Go programs: their stacks against the runtime's own account, and windows by goroutine."""

import itertools
from collections import Counter

from support import BUILD, TestCase, needs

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
        recording = self.record("-p", workload.pid, *UNTIL_THE_END, "--pacer", "always", "-F", 2000,
                                "--budget", "none")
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
                  "vdso": "clock_gettime", "system": "runtime.mallocgc"}
        for name, leaf in leaves.items():
            self.assertGreater(seen[name][leaf], 0, f"{leaf} under {name}: {seen[name]}")
        cut = [(frames, count) for frames, count, is_cut in stacks if is_cut]
        total = sum(count for _, count, _ in stacks)
        self.note = f"{sum(count for _, count in cut)} of {total} cut"
        self.assertLessEqual(sum(count for _, count in cut), 0.02 * total, cut)

    def test_stacks_are_the_runtimes_own(self):
        self.check_stacks(stripped=False)

    def test_stacks_of_a_stripped_program(self):
        self.check_stacks(stripped=True)


@needs("uprobes", "program:go")
class Debian(GoTests, TestCase):
    version = "debian"


@needs("uprobes", "runtime:go-1.26")
class Newest(GoTests, TestCase):
    version = "go-1.26"
