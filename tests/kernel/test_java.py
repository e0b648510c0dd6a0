"""Java's frames and waits, against what the JVM itself reports."""

import itertools
import shutil
import signal
from pathlib import Path

from support import BUILD, MS, SANITIZED, has, lengthy, needs, only_in_guests, time_limit
from support.machine import runtime_path

from .managed import ManagedCase, having, share, shown, stacks_of
from .planted import chain_of, total

CLASSES = (BUILD.parent if SANITIZED else BUILD) / "tests" / "java"
MKDIR = "mkdirat" if has("arm64") else "mkdir"
MARKS = ("--on", f"tp:syscalls:sys_enter_{MKDIR}", "--off", "tp:syscalls:sys_enter_statfs",
         "--timeout", "100s")


def places(frames):
    return [(frame.function, frame.file, frame.line) for frame in frames]


def own_path(path):
    """Of the workload's frames, those that are not for its log."""
    return list(itertools.takewhile(lambda place: not place[0].startswith("shop.Truth."),
                                    (place for place in path if place[0].startswith("shop."))))


def logged(workload, event):
    return [[tuple(place) for place in reversed(entry["frames"])] for entry in workload.log(event)]


class JavaCase(ManagedCase):
    java = Path("/usr/lib/jvm/java-17-openjdk-amd64/bin/java")

    def command(self, *arguments):
        # Without the first, a JVM that is killed leaves a file in /tmp.
        return (self.java, "-XX:+PerfDisableSharedMem", "-Xmx128m", "-cp", CLASSES, *arguments)

    def launch(self, *arguments):
        return self.workload(*self.command(*arguments))

    def run_java(self, *arguments, options=MARKS):
        workload = self.launch(*arguments)
        recording = self.record("-p", workload.pid, *options)
        workload.go()
        workload.wait_for_log("ready", 2)
        return workload, recording.stop()


class EveryVersion:
    rounds, rate, taxed = 4000, 4000, 5

    def test_stacks_are_those_of_get_stack_trace(self):
        workload, capture = self.run_java("-XX:CompileCommand=quiet",
                                          "-XX:CompileCommand=exclude,shop.Cart::interpreted",
                                          "shop.Cart", self.rounds, options=(*MARKS, "-F", self.rate))
        stacks = stacks_of(capture)
        self.assertWhole(stacks, "shop.Cart.main")
        self.assertAmong(stacks, [own_path(path) for path in logged(workload, "stack")],
                         lambda frames: own_path(places(f for f in frames if f.role == "user")))
        self.assertGreater(share(stacks, having("shop.Cart.tax")), self.taxed, shown(stacks))
        self.assertTrue(share(stacks, having("java.util.zip.Deflater.deflateBytesBytes")))
        self.assertTrue(share(stacks, lambda frames: any(
            frame.inlined and frame.role == "user" for frame in frames)))

    def test_a_waiting_thread_has_the_stack_that_others_see(self):
        workload, capture = self.run_java("shop.Waits", "monitor")
        [truth] = logged(workload, "blocked")
        waits = stacks_of(capture, "waits", "blocked_ns > 0")
        self.assertWhole(waits, "shop.Waits.main")
        self.assertIn(truth, [places(frame for frame in frames if frame.role == "user")
                              for _, frames in waits])
        held = [cause for cause in capture.json()["causes"] if cause["reason"] == "lock"
                and any("shop.Waits.index" in link["stack"] for link in chain_of(cause))]
        self.assertGreater(total(held), 0.8 * 400 * MS, capture.report())
        self.assertRegex(self.perfgate("check", "-p", workload.pid).stdout,
                         r"Java \d\d[.\d]*, in\s+\S+/libjvm.so\n +ok +frames")

    def test_each_collection_is_a_window_of_gc(self):
        recording = self.record("--during", "gc", "--", *self.command("-Xmn64m", "shop.Waits", "collect"))
        recording.close_stdin()
        self.assertEqual([window["comm"] for window in recording.finish().kept()], ["VM Thread"] * 3)


@needs("program:javac")
class Java17(EveryVersion, JavaCase):
    def test_a_deep_stack_is_cut_until_the_advice_is_taken(self):
        def depth(capture):
            return max(sum(frame.function == "shop.Waits.descend" for frame in frames)
                       for _, frames in stacks_of(capture))

        _, capture = self.run_java("-Xint", "shop.Waits", "deep")
        self.assertIn("--stacks auto,65000", " ".join(capture.report().split()))
        _, capture = self.run_java("-Xint", "shop.Waits", "deep",
                                   options=(*MARKS, "--stacks", "auto,65000"))
        self.assertWhole(stacks_of(capture), "shop.Waits.main")
        self.assertEqual(depth(capture), 501)

    def test_frame_pointers_are_followed_only_where_the_jvm_keeps_them(self):
        options = (*MARKS, "--stacks", "fp")
        _, capture = self.run_java("shop.Cart", 200, options=options)
        self.assertFalse(share(stacks_of(capture), lambda frames: having("JavaMain")(frames)))
        _, capture = self.run_java("-XX:+PreserveFramePointer", "shop.Cart", 500, options=options)
        self.assertTrue(share(stacks_of(capture), lambda frames: having("shop.Cart.tax")(frames)
                              and having("JavaMain")(frames)))

    def test_code_that_was_seen_before_is_named_after_the_process_has_gone(self):
        workload = self.launch("-Xint", "shop.Waits", "deep", "deep")
        recording = self.record("-p", workload.pid, *MARKS, "--stacks", "auto,65000", "-F", 100)
        workload.go()
        recording.wait_for_kept()
        recording.signal(signal.SIGSTOP)
        workload.finish()
        recording.signal(signal.SIGCONT)
        stacks = stacks_of(recording.finish(), where="window = (SELECT max(id) FROM kept)")
        self.assertGreater(share(stacks, having("shop.Waits.main")), 50, shown(stacks))

    def test_an_unknown_version_gets_native_frames_and_a_notice(self):
        home = self.scratch / "jdk"
        shutil.copytree(self.java.parent.parent, home, ignore=shutil.ignore_patterns("jmods", "*.zip"),
                        ignore_dangling_symlinks=True, copy_function=lambda old, new: (
                            shutil.copy(old, new) if Path(old).name in ("java", "libjli.so", "libjvm.so")
                            else Path(new).symlink_to(old)))
        library = home / "lib" / "server" / "libjvm.so"
        library.write_bytes(library.read_bytes().replace(b"Server VM (17", b"Server VM (99"))
        self.java = home / "bin" / "java"
        _, capture = self.run_java("shop.Waits", "deep")
        self.assertNowhere(capture, "shop.")
        self.assertRegex(" ".join(capture.report().split()), r"Java 99\S* gets only native frames")


@lengthy
@only_in_guests
@needs("arm64", "program:/usr/lib/jvm/java-17-openjdk-arm64/bin/java")
@time_limit(120)
class Arm64(EveryVersion, JavaCase):
    java = Path("/usr/lib/jvm/java-17-openjdk-arm64/bin/java")
    rounds, rate, taxed = 1500, 200, 0  # emulation slows arithmetic far less than the rest


@needs("runtime:java-21")
class Java21(EveryVersion, JavaCase):
    java = runtime_path("java-21") / "bin" / "java"

    def test_a_class_never_gets_the_name_of_one_that_had_its_addresses(self):
        self.check_plugins(self.launch("shop.Plugins", 14, 90), 14, MARKS)


@lengthy
@needs("runtime:java-25")
class Java25(EveryVersion, JavaCase):
    java = runtime_path("java-25") / "bin" / "java"
