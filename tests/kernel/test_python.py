"""Python's frames, against what the interpreter's own traceback module says."""

import shutil
from collections import Counter
from pathlib import Path

from support import (IN_GUEST, TestCase, also_in_guests, has, lengthy, needs, on_every_kernel,
                     workload_path)
from support.machine import runtime_path

from .managed import having, shown, stacks_of
from .scripted import SYSCALL_PAIR
from .stacks import SOURCES, query
from .test_check import findings

DEBIAN = Path("/usr/bin/python3")
SCRIPTS = SOURCES / "python"
SCENES = (SCRIPTS / "scenes.py", workload_path("libcallback.so"), 0.025)
RULE = (*SYSCALL_PAIR, "-F", 499 if IN_GUEST else 4999, "--budget", "none")


def conda(version):
    return runtime_path(f"python-{version}") / "bin" / "python3"


def path_of(frames):
    return tuple(frame[:3] for frame in frames if frame.role in ("user", "library"))


def names_of(frames):
    return [frame.function for frame in frames]


def logged_path(stack):
    return tuple(map(tuple, stack))


class Stacks(TestCase):
    def check_scenes(self, recording, program=None):
        program = program or recording
        # By now the process has been recognised.
        recording.wait_for_kept()
        program.send()
        [logged] = program.wait_for_log("stacks")
        # The end of a long line table is read from the process.
        recording.wait_for_kept(10)
        program.close_stdin()
        capture = recording.finish()
        samples = stacks_of(capture)
        self.check_paths(samples, {logged_path(stack) for stack in logged["stacks"]})
        self.check_scenes_are_seen(samples)
        self.check_native_frames(samples)
        sleeps = [path_of(frames) for _, frames in stacks_of(capture, "waits", "blocked_ns")]
        self.assertIn(["<module>", "main", "observe", "repeat", "main.<locals>.<lambda>"],
                      [[function for function, *_ in path] for path in sleeps])

    def check_paths(self, samples, logged):
        # Some instructions have no line, and the tracer is not told of every one that has.
        known = {(*path[:-1], path[-1][:2]) for path in logged}
        lines = {path[-1] for path in logged}
        short, wrong = Counter(), Counter()
        for (cut, frames), count in samples.items():
            path = path_of(frames)
            if cut or not path or having("[python]")(frames):
                short[cut, frames] = count
            elif (*path[:-1], path[-1][:2]) not in known or (path[-1][2] and path[-1] not in lines):
                wrong[cut, frames] = count
        self.assertLessEqual(short.total(), 0.02 * samples.total(), shown(short))
        # A sample can fall between the two stores that link a new frame to its caller.
        self.assertLessEqual(wrong.total(), 2, f"of {samples.total()}:\n{shown(wrong)}")
        self.assertLessEqual({frame[:2] for _, frames in wrong for frame in path_of(frames)},
                             {frame[:2] for path in logged for frame in path})

    def check_scenes_are_seen(self, samples):
        seen = {(function, file) for _, frames in samples for function, file, _ in path_of(frames)}
        self.assertLessEqual({(function, "scenes.py") for function in (
            "Cart.total.<locals>.税", "leaves", "fetch", "visit", "nested")}
            | {("long", "long.py"), ("Thread.run", "threading.py")}, seen)
        leaves = Counter(path_of(frames)[-1] for (_, frames) in samples.elements()
                         if having("spin")(frames))
        line = SCENES[0].read_text().split("\n").index("def spin() -> None:") + 2
        self.assertEqual(leaves.most_common(1)[0][0], ("spin", "scenes.py", line))
        roles = {(frame.file, frame.role) for _, frames in samples for frame in frames
                 if frame.file in ("scenes.py", "threading.py")}
        self.assertEqual(roles, {("scenes.py", "user"), ("threading.py", "library")})

    def check_native_frames(self, samples):
        for _, frames in samples:
            if having("visit")(frames) and not having("[native frames missing]")(frames):
                names = names_of(frames)
                # On arm64, ffi_call ends in a jump, to a function without a symbol.
                ffi = next(name for name in names if "libffi" in name) if has("arm64") else "ffi_call"
                order = [names.index(name) for name in ("_start", "through_c.<locals>.<lambda>",
                                                        ffi, "each", "visit")]
                self.assertEqual(order, sorted(order), names)
                self.assertEqual(frames[order[-1] - 1].role, "runtime", names)
        self.assertTrue(any(having("each")(frames) and having("visit")(frames) for _, frames in samples))
        self.assertTrue(any(having("nested")(frames) and having("[native frames missing]")(frames)
                            and frames[0].function == "<module>" for _, frames in samples))

    def check_program(self, python):
        self.check_scenes(self.record(*RULE, "--", python, *SCENES))

    def check_library(self, library, home):
        host = self.workload("python_host", library, *SCENES, env={"PYTHONHOME": str(home)})
        recording = self.record("-p", host.pid, *RULE)
        host.go()
        self.check_scenes(recording, host)

    def test_3_11(self):
        self.check_program(DEBIAN)

    def test_3_11_as_a_library(self):
        self.check_library("libpython3.11.so.1.0", "/usr")

    @needs("runtime:python-3.12")
    def test_3_12(self):
        self.check_program(conda("3.12"))

    @needs("runtime:python-3.13")
    def test_3_13(self):
        self.check_program(conda("3.13"))

    @needs("runtime:python-3.14")
    def test_3_14_as_a_library(self):
        home = runtime_path("python-3.14")
        self.check_library(home / "lib" / "libpython3.14.so.1.0", home)


class Lives(TestCase):
    def waits(self, mode, python=DEBIAN):
        return self.workload(python, SCRIPTS / "waits.py", mode)

    def check_wait(self, workload, capture):
        [logged] = workload.log("stack")
        waits = {(cut, path_of(frames)) for cut, frames in stacks_of(capture, "waits", "blocked_ns")}
        self.assertIn((None, logged_path(logged["stack"])), waits)

    def check_hung_thread(self, python):
        workload = self.waits("hang", python)
        recording = self.record("-p", workload.pid, *RULE)
        workload.write("\n")
        workload.wait_for_log("stack")
        calls = Path(f"/proc/{workload.pid}/syscall")
        read = 63 if has("arm64") else 0
        workload.wait_until(lambda: calls.read_text().startswith(f"{read} 0x0 "), "its read")
        self.check_wait(workload, recording.stop())

    def test_a_hung_thread(self):
        self.check_hung_thread(DEBIAN)

    @needs("runtime:python-3.14")
    def test_a_hung_thread_in_3_14(self):
        self.check_hung_thread(conda("3.14"))

    @also_in_guests
    @on_every_kernel
    def test_a_child_from_its_first_moment_and_after_its_last(self):
        workload = self.waits("fork")
        recording = self.record("-p", workload.pid, *RULE)
        workload.finish()
        self.check_wait(workload, recording.finish())

    def check_churn(self, python):
        """The process ends at once, so all that is known of its code is what BPF copied."""
        workload = self.workload(python, SCRIPTS / "churn.py", 150, 0.001)
        recording = self.record("-p", workload.pid, *RULE)
        workload.finish()
        capture = recording.finish()
        ran = workload.log("ran")[0]["functions"]
        self.assertLess(len({address for *_, address in ran}), 50, "addresses were not reused")
        windows = [window for window, in query(capture, "SELECT id FROM windows ORDER BY start_ns")]
        expected = {window: tuple(function[:3]) for window, function in zip(windows, ran, strict=True)}
        named = query(capture, """
            SELECT DISTINCT window, function, source, line FROM samples JOIN stack_frames USING (stack)
            WHERE role = 'user' AND function NOT IN ('<module>', '<listcomp>', 'run')""")
        self.assertGreater(len(named), 100)
        self.assertEqual([row for row in named if row[1:] != expected[row[0]]], [])

    def test_code_at_a_reused_address(self):
        self.check_churn(DEBIAN)

    @needs("runtime:python-3.13")
    def test_code_at_a_reused_address_in_3_13(self):
        self.check_churn(conda("3.13"))

    @needs("program:unshare")
    def test_a_script_that_a_shell_starts_in_namespaces_of_its_own(self):
        folder = self.folder("hidden")
        start = (f"mount -t tmpfs none {folder} && cp {DEBIAN} {folder} && "
                 f"{folder}/python3 {SCRIPTS}/churn.py 100 0.005 </dev/null; exit")
        capture = self.record(*RULE, "--", "unshare", "-mpf", "sh", "-c", start).finish()
        leaves = {path_of(frames)[-1:] for _, frames in stacks_of(capture)}
        self.assertIn((("made_0000033", "file_0000033.py", 5),), leaves)

    @lengthy
    @needs("runtime:python-3.14t")
    def test_a_free_threaded_build_gets_native_frames_and_a_notice(self):
        self.check_refusal(conda("3.14t"), "free-threaded")

    def test_an_unknown_version_gets_native_frames_and_a_notice(self):
        python = Path(shutil.copy(DEBIAN, self.scratch))
        symbols = self.execute("nm", "-D", python).stdout.split()
        with python.open("r+b") as file:
            file.seek(int(symbols[symbols.index("Py_Version") - 2], 16) - 0x400000 + 2)
            file.write(bytes([99]))
        self.check_refusal(python, "Python 3.99.")

    def check_refusal(self, python, words):
        recording = self.record(*RULE, "--", python, SCRIPTS / "churn.py", 1, 0.05)
        samples = stacks_of(recording.finish())
        self.assertRegex(recording.stderr, "Python .* gets only native frames")
        self.assertIn(words, recording.stderr)
        self.assertEqual({frame.role for _, frames in samples for frame in frames
                          if frame.function == "PyEval_EvalCode"}, {None})
        self.assertEqual({path_of(frames) for _, frames in samples}, {()})


class Collector(TestCase):
    def check_pauses(self, python, place):
        workload = self.workload(python, SCRIPTS / "waits.py", "collect")
        rows = findings(self.perfgate("check", "-p", workload.pid).stdout)
        self.assertEqual(rows["frames"][0], "ok")
        self.assertEqual(rows["--during gc"], ("ok", f"collector pauses, from {place}"))
        recording = self.record("-p", workload.pid, "--during", "gc", "--budget", "none")
        workload.finish()
        capture = recording.finish()
        for window, logged in zip(capture.kept(), workload.log("collected"), strict=True):
            self.assertLess(window["duration_ns"], logged["duration_ns"])
            self.assertGreater(window["duration_ns"], logged["cpu_ns"] / 2)
        self.assertGreater(capture.folded().sampled().share("collect"), 90)

    def test_pauses_by_static_probes(self):
        self.check_pauses(DEBIAN, "usdt:python:gc__start")

    @needs("runtime:python-3.14")
    def test_pauses_in_3_14(self):
        self.check_pauses(conda("3.14"), "func:gc_collect_main")

    def test_a_build_without_a_place_for_them(self):
        python = self.scratch / "python3"
        self.execute("objcopy", "-R", ".note.stapsdt", "-R", ".note.gnu.build-id", DEBIAN, python)
        refusal = self.perfgate("record", "--during", "gc", "--", python, "-V", status=125).stderr
        self.assertRegex(refusal, r"gc: Python 3\.11.*gc_collect_main.*debug package")

    def test_a_program_without_a_runtime(self):
        program = self.workload("script", "go")
        self.assertIn("native frames", self.perfgate("check", "-p", program.pid).stdout)
        refusal = self.perfgate("record", "--during", "gc", "-p", program.pid, status=None).stderr
        self.assertIn("gc: the target runs no Python", refusal)
