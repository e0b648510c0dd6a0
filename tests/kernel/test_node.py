"""JavaScript's frames, against what V8 itself reports."""

import itertools
import os
import shutil
from pathlib import Path

from support import IN_GUEST, lengthy, needs, only_in_guests, time_limit
from support.machine import runtime_path

from .managed import ManagedCase, having, share, shown, stacks_of
from .stacks import SOURCES

MARKS = ("--on", "tp:syscalls:sys_enter_getppid", "--off", "tp:syscalls:sys_enter_kill",
         "--timeout", "100s")
# Which of these are on the stack depends on when a sample comes.
HELPERS = ("trace", "open", "close", "<anonymous>")


def own_path(path):
    return list(itertools.takewhile(lambda place: place[0] not in HELPERS,
                                    (place for place in path if place[1] == "cart.js")))


class NodeCase(ManagedCase):
    node = Path(shutil.which("node") or "node")
    unnamed = 2
    taxed = 20

    def launch(self, flags, *arguments):
        # The reducer would compact the heap if a slow machine left the workload idle for long.
        return self.workload(self.node, "--no-memory-reducer", *flags, SOURCES / "cart.js", *arguments)

    def run_node(self, flags, *arguments, options=MARKS):
        workload = self.launch(flags, *arguments)
        recording = self.record("-p", workload.pid, *options)
        workload.go()
        workload.wait_for_log("ready", 2)
        return workload, recording.stop()

    def check_stacks(self, rounds, *flags):
        workload, capture = self.run_node(flags, "shapes", rounds,
                                          options=(*MARKS, "-F", 200 if IN_GUEST else 4000))
        stacks = stacks_of(capture)
        logged = [[(name, os.path.basename(file), line)
                   for name, file, line in reversed(entry["frames"])]
                  for entry in workload.log("stack")]
        self.assertWhole(stacks, "uv_run", self.unnamed)
        self.assertAmong(stacks, [own_path(path) for path in logged],
                         lambda frames: own_path((f.function, f.file, f.line) for f in frames))
        self.assertGreater(share(stacks, having("renderInvoice")), 90 - self.unnamed, shown(stacks))
        self.assertGreater(share(stacks, having("tax")), self.taxed, shown(stacks))
        return stacks


class EveryVersion:
    flags = ("--always-sparkplug", "--max-lazy")  # so that many samples are in baseline code

    def test_stacks_are_those_of_error_stack(self):
        stacks = self.check_stacks(1500, *self.flags)
        self.assertTrue(share(stacks, lambda frames: any(
            frame.inlined and frame.role == "user" for frame in frames)))


@needs("program:node")
class Installed(EveryVersion, NodeCase):
    def test_interpreted_code_has_the_same(self):
        self.check_stacks(300, "--no-sparkplug", "--no-opt")

    def test_each_collection_is_a_window_of_gc(self):
        workload, capture = self.run_node(["--expose-gc", "--no-compact"], "collect", 3,
                                          options=("--during", "gc"))
        self.assertGreaterEqual(len(capture.kept()), 3)
        stacks = stacks_of(capture)
        self.assertGreater(share(stacks, having("collect")), 50, shown(stacks))
        self.assertRegex(self.perfgate("check", "-p", workload.pid).stdout,
                         r"Node \d\d [^/]*/\S+\n +ok +frames")

    def test_a_function_never_gets_the_name_of_one_that_had_its_addresses(self):
        self.check_plugins(self.launch(["--expose-gc", "--no-compilation-cache"], "plugins", 14, 90),
                           14, MARKS)


@needs("runtime:node-18")
class Node18(EveryVersion, NodeCase):
    node = runtime_path("node-18") / "bin" / "node"
    unnamed = 30  # it forgets whose code it has deoptimised, perhaps before perfgate has looked


@lengthy
@only_in_guests
@needs("arm64", "program:node")
@time_limit(120)
class Arm64(Installed):
    unnamed = Node18.unnamed  # Debian 12 has that version
    taxed = 5  # emulation slows such arithmetic far less than the rest


@lengthy
@needs("runtime:node-22")
class Node22(EveryVersion, NodeCase):
    node = runtime_path("node-22") / "bin" / "node"


@lengthy
@needs("runtime:node-24")
class Node24(EveryVersion, NodeCase):
    node = runtime_path("node-24") / "bin" / "node"
    flags = (*EveryVersion.flags, "--no-maglev")  # which records no lines
