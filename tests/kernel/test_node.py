"""JavaScript's frames, against what V8 itself reports."""

import itertools
import os
import re
import shutil
from pathlib import Path

from support import needs
from support.machine import runtime_path

from .managed import ManagedCase, having, share, shown, stacks_of
from .stacks import SOURCES, query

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

    def run_node(self, flags, *arguments, options=MARKS):
        workload = self.workload(self.node, *flags, SOURCES / "cart.js", *arguments)
        recording = self.record("-p", workload.pid, *options)
        workload.go()
        workload.wait_for_log("ready", 2)
        return workload, recording.stop()

    def check_stacks(self, rounds, *flags):
        workload, capture = self.run_node(flags, "shapes", rounds, options=(*MARKS, "-F", 4000))
        stacks = stacks_of(capture)
        logged = [[(name, os.path.basename(file), line)
                   for name, file, line in reversed(entry["frames"])]
                  for entry in workload.log("stack")]
        self.assertWhole(stacks, "uv_run", self.unnamed)
        self.assertAmong(stacks, [own_path(path) for path in logged],
                         lambda frames: own_path((f.function, f.file, f.line) for f in frames))
        self.assertGreater(share(stacks, having("renderInvoice")), 90 - self.unnamed, shown(stacks))
        self.assertGreater(share(stacks, having("tax")), 20, shown(stacks))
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

    def test_a_function_never_gets_the_name_of_one_that_had_its_addresses(self):
        _, capture = self.run_node(["--expose-gc"], "plugins", 12, 120)
        named = query(capture, """
            SELECT DISTINCT (SELECT count(*) FROM kept k WHERE k.start_ns <= w.start_ns), function
            FROM kept w JOIN samples s ON s.window = w.id JOIN stack_frames USING (stack)
            WHERE function GLOB 'plugin0*'""")
        self.assertTrue(named)
        self.assertEqual([(number, name) for number, name in named
                          if not re.fullmatch(f"plugin0*{number}", name)], [])


@needs("runtime:node-18")
class Node18(EveryVersion, NodeCase):
    node = runtime_path("node-18") / "bin" / "node"
    unnamed = 30  # it forgets whose code it has deoptimised, perhaps before perfgate has looked


@needs("runtime:node-22")
class Node22(EveryVersion, NodeCase):
    node = runtime_path("node-22") / "bin" / "node"


@needs("runtime:node-24")
class Node24(EveryVersion, NodeCase):
    node = runtime_path("node-24") / "bin" / "node"
    flags = (*EveryVersion.flags, "--no-maglev")  # which records no lines
