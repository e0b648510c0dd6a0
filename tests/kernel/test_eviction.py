"""Entries whose windows the clock has ended make room for other windows."""

from support import TestCase
from support.daemon import Daemon, bpftool

THREADS = 5000  # more than a daemon's rule has room for


class Eviction(TestCase):
    def check_every_thread_gets_its_window(self, **ending):
        crowd = self.workload("crowd", "relay", THREADS)
        daemon = Daemon(self, {"crowd": {"pid": crowd.pid, "on": "tp:syscalls:sys_enter_getppid",
                                         "budget": "none", "stacks": "fp",
                                         **ending}}).start()
        crowd.go()
        daemon.wait_for_count("crowd", "windows_seen", THREADS)
        daemon.stop()
        self.assertEqual(len({window["tid"] for window in daemon.kept("crowd")}), THREADS)

    def test_threads_that_idle_after_a_window_of_fixed_length(self):
        self.check_every_thread_gets_its_window(**{"for": "50us"})

    def test_threads_whose_windows_timed_out(self):
        self.check_every_thread_gets_its_window(off="tp:syscalls:sys_enter_getsid", timeout="50us")

    def test_calls_that_timed_out_while_their_fibers_were_set_aside(self):
        target, pins = self.workload("calls", "stranded"), self.bpffs()
        recording = self.record("-p", target.pid, "--during", "func:yielding", "--timeout", "500ms",
                                "--name", "fibers", "--bpffs", pins)
        target.go()
        recording.wait_for_kept(3)
        entries = bpftool(self, "-j", "map", "dump", "pinned", pins / "perfgate/fibers/windows")
        self.assertEqual([entry["formatted"]["key"] for entry in entries], [target.pid])
