"""One rule hangs in a step, and another goes on as if it were alone."""

import contextlib
import signal
from pathlib import Path

from support import PERFGATE, TestCase, needs
from support.daemon import Daemon, Service

REQUESTS = {"during": "func:request", "label": "arg0", "budget": "none"}
REQUESTS_PER_STEP = 20


def threads_by_name(pid):
    """The oldest of each name."""
    threads = {}
    for task in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(OSError):  # It has ended.
            threads.setdefault((task / "comm").read_text().strip(), task.name)
    return threads


@needs("uprobes", "program:strace")
class Isolation(TestCase):
    @contextlib.contextmanager
    def hanging(self, thread, call, cause, *options):
        """THREAD of the slow rule is held in its next CALL, which CAUSE brings about."""
        tracer = self.start("strace", "-p", self.threads[thread], f"--trace={call}", *options,
                            f"--inject={call}:delay_enter=1000s")
        tracer.wait_for_output("attached")
        cause()
        tracer.wait_for_output(f"{call}(")
        yield
        self.assertNotIn(") = ", tracer.stderr)
        tracer.kill()

    def assertGoesOn(self):
        served = self.steady.do("serve", REQUESTS_PER_STEP, 200, 0)
        self.daemon.wait_for_count("steady", "windows_kept", served)

    def steer(self, command):
        self.start(PERFGATE, "ctl", "--bpffs", self.daemon.settings["bpffs"], "slow", command)

    def test_a_rule_that_hangs_holds_up_no_other(self):
        slow, self.steady = Service(self), Service(self)
        self.daemon = daemon = Daemon(
            self, {"slow": {"pid": slow.pid, **REQUESTS, "timeout": "10ms"}}).start()
        self.threads = threads_by_name(daemon.process.pid)
        daemon.rules["steady"] = {"pid": self.steady.pid, **REQUESTS}
        daemon.reload()

        with self.hanging("pg-drain", "read", lambda: slow.begin("serve", 1, 30_000_000, 0),
                          "-P", "anon_inode:bpf_iter"):  # The sweep.
            slow.process.signal(signal.SIGSTOP)
            self.assertGoesOn()
        with self.hanging("pg-drain", "ioctl", lambda: self.steer("pause")):
            self.assertGoesOn()
        daemon.wait_for_state("slow", "paused")
        with self.hanging("pg-drain", "perf_event_open", lambda: self.steer("resume")):
            self.assertGoesOn()
        daemon.wait_for_state("slow", "running")

        def change_rule():
            daemon.rules["slow"]["timeout"] = f"{20 + int(starts)}ms"
            daemon.write_config()
            daemon.process.signal(signal.SIGHUP)

        for thread, call in (("pg-capture", "pwrite64"), ("pg-rule", "ioctl"),
                             ("pg-rule", "perf_event_open")):
            starts = daemon.count("slow", "rule_starts")
            with self.hanging(thread, call, change_rule):
                self.assertGoesOn()
            daemon.wait_for_count("slow", "rule_starts", starts + 1)

        for kind in "windows", "samples", "waits":
            self.assertEqual(daemon.count("steady", f"{kind}_lost"), 0, kind)
        daemon.stop()
        self.assertEqual(daemon.labels("steady"), list(range(1, self.steady.wait() + 1)))
