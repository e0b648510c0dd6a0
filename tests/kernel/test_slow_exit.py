"""A target that takes long to die."""

import sys

from support import TestCase, needs, only_in_guests, wait_until

HOLDS_MEMORY = """
import mmap, os, sys
memory = mmap.mmap(-1, 200 << 20, mmap.MAP_SHARED | mmap.MAP_POPULATE)
print("holding", flush=True)
sys.stdin.read()
os._exit(0)
"""


class SlowExit(TestCase):
    @only_in_guests
    @needs("cgroup2", "cpu-cgroup")
    def test_the_recording_ends_with_it(self):
        """Some kernels tell perf of an exit, then free the memory, then fire the tracepoint."""
        group = self.cgroup()
        cpu = group.controller("cpu")
        target = self.start(sys.executable, "-c", HOLDS_MEMORY, cgroup=group)
        target.wait_for_output("holding")
        recording = self.record("-p", target.pid, "--during", "syscall:getppid")
        (cpu / "cpu.max").write_text("10000")
        target.close_stdin()
        target.wait()
        wait_until(lambda: not recording.running, "the recording to end")
        recording.wait()
