"""Stacks reach their root through code without frame pointers, the kernel's tricks and JIT code."""

import re
import shutil
from pathlib import Path

from support import IN_GUEST, also_in_guests, needs, workload_path

from .stacks import SOURCES, StackCase, cut_share, query

RATE = ("-F", 200) if IN_GUEST else ()


@needs("uprobes")
class Shapes(StackCase):
    def profile(self, shape, *options, program="stack_shapes"):
        workload = self.workload(program, shape, 1000 if IN_GUEST else 150)
        recording = self.record("-p", workload.pid, "--during", "func:request", *RATE, *options)
        return self.finish(workload, recording)

    def assertWhole(self, capture, *frames):
        self.assertMostlyUnder(capture, "main", "serve", "request", share=95)
        # The rest is the probes' own time, which is long under emulation.
        self.assertMostlyUnder(capture, "main", *frames, share=50 if IN_GUEST else 90)
        self.assertLess(cut_share(capture), 5)

    @also_in_guests
    def test_libc_without_frame_pointers(self):
        capture = self.profile("libc")
        self.assertWhole(capture, "_start", "through_libc")
        self.assertMostlyUnder(capture, "main", "compare", share=0)

    @also_in_guests
    def test_signal_frames(self):
        capture = self.profile("signal")
        self.assertWhole(capture, "through_signal")
        self.assertMostlyUnder(capture, "through_signal", "on_signal", "leaf", share=40)

    @also_in_guests
    def test_the_vdso(self):
        capture = self.profile("vdso")
        self.assertWhole(capture, "through_vdso")
        self.assertTrue(query(capture, "SELECT 1 FROM stack_frames WHERE mapping = '[vdso]'"))

    @also_in_guests
    def test_a_return_probe_hides_no_caller_in_either_mode(self):
        for mode in "auto", "fp":
            for pacer in ("auto",) if IN_GUEST else ("auto", "always"):
                with self.subTest(mode=mode, pacer=pacer):
                    self.assertWhole(self.profile("plain", "--stacks", mode, "--pacer", pacer,
                                                  program="stack_shapes_fp"))

    def test_a_stack_beyond_the_copy_is_marked_as_cut(self):
        capture = self.profile("deep")
        self.assertGreater(cut_share(capture), 95)
        self.assertMostlyUnder(capture, "descend", "leaf")

    def test_frame_pointers_go_on_where_the_copy_ends(self):
        capture = self.profile("deep", program="stack_shapes_fp")
        self.assertWhole(capture, "leaf")
        depths = {stack.count("descend") for stack in capture.folded().under("leaf", "main").stacks}
        self.assertEqual(depths, {64})

    @also_in_guests
    def test_a_shallow_stack_is_whole_in_its_smaller_copy(self):
        for thread in (), ("thread",):
            with self.subTest(thread):
                workload = self.workload("stack_shapes", "stairs", 600 if IN_GUEST else 120, *thread)
                recording = self.record("-p", workload.pid, "--during", "func:request", *RATE)
                profile = self.finish(workload, recording).folded().sampled().under("leaf")
                self.assertGreater(profile.share("serve", "stairs"), 98, profile)

    def test_frame_pointers_go_on_past_a_page_that_is_not_in_memory(self):
        self.assertWhole(self.profile("hole", program="stack_shapes_fp"), "past_a_hole", "leaf")

    def test_stacks_within_and_beyond_the_copy_share_their_root(self):
        for thread in (), ("thread",):
            with self.subTest(thread):
                workload = self.workload("stack_shapes_fp", "uneven", 40, *thread)
                recording = self.record("-p", workload.pid, "--during", "func:request")
                profile = self.finish(workload, recording).folded().sampled().under("serve", "leaf")
                self.assertBetween(profile.share("descend"), 10, 90, profile)
                roots = {stack[:stack.index("serve")] for stack in profile.stacks}
                self.assertEqual(len(roots), 1, roots)

    def test_a_root_is_shared_by_a_programs_runs_and_by_no_other_program(self):
        one, other = (shutil.copy(workload_path("stack_shapes_fp"), self.scratch / name)
                      for name in ("one", "other"))
        capture = self.record("--on", f"uprobe:{one}:request", "--on", f"uprobe:{other}:request",
                              "--for", "1s", "--", "sh", "-c",
                              f"{one} plain 40; {one} deep 40; {other} deep 40").finish()
        deep = capture.folded().sampled().under("main", "descend", "leaf")
        self.assertEqual(deep.under("one").share("_start"), 100, deep)
        self.assertTrue(deep.weight("other"), deep)
        self.assertEqual(query(capture, """
            SELECT stack FROM stack_frames WHERE mapping IN (?, ?)
            GROUP BY stack HAVING count(DISTINCT mapping) > 1""", str(one), str(other)), [])

    def test_frame_pointer_stacks_admit_that_they_are_cut(self):
        self.assertGreater(cut_share(self.profile("plain", "--stacks", "fp")), 90)


class Runtimes(StackCase):
    @needs("program:gofmt")
    def test_a_stripped_go_program(self):
        self.check_gofmt()

    @needs("program:gofmt")
    def test_a_go_program_without_a_build_id(self):
        self.check_gofmt("--remove-section=.note.go.buildid")

    def check_gofmt(self, *strip_options):
        program = self.scratch / "gofmt"
        self.execute("strip", *strip_options, "-o", program, shutil.which("gofmt"))
        source = self.scratch / "long.go"
        source.write_text("package long\n" + "func f() { g(1, 2) }\n" * 20000)
        capture = self.record("--on", "tp:syscalls:sys_enter_openat", "--for", "10s", "--scope",
                              "process", "--", program, "-l", source).finish()
        self.assertMostlyUnder(capture, "runtime.goexit", "main.processFile", share=30)
        # Those of the garbage collector end where it changes stacks.
        self.assertLess(cut_share(capture), 70)
        [(blamed_on_code,)] = query(capture, """
            SELECT avg(cut_by IS 'code') FROM samples JOIN stacks ON stacks.id = stack""")
        self.assertLess(blamed_on_code, 0.02)

    @needs("program:node")
    def test_node_is_named_and_reaches_its_start(self):
        node = self.start("node", "--perf-basic-prof", SOURCES / "busy_node.js")
        self.addCleanup(Path(f"/tmp/perf-{node.pid}.map").unlink, missing_ok=True)
        node.wait_for_log("ready")
        recording = self.record("-p", node.pid, "--on", "tp:syscalls:sys_enter_getppid",
                                "--off", "tp:syscalls:sys_enter_kill")
        node.send()
        node.wait()
        capture = recording.stop()
        self.assertMostlyUnder(capture, "node::Start", share=90)
        profile = capture.folded().sampled()
        named = sum(weight for stack, weight in profile.stacks.items()
                    if any(re.match(r"JS:\S* /.*/busy_node\.js:", frame) for frame in stack))
        self.assertGreater(named, 0.6 * profile.total, profile)
