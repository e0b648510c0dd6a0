"""`perfgate check` tells the truth about this machine, and names the remedy for each lack."""

import os
import pty
import re

from support import PERFGATE, TestCase, also_in_guests, has, needs, time_limit

NOBODY = ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups")


def findings(text):
    """Each row's name, with its mark and its detail on one line."""
    rows = re.findall(r"^  (ok|no|note|FAIL) +(.{15}) (.*(?:\n {24}.*)*)", text.replace(
        "  note" + " " * 18, "  note  note" + " " * 12), re.MULTILINE)
    return {name.strip(): (mark, " ".join(detail.split())) for mark, name, detail in rows}


class Check(TestCase):
    def check(self, *prefix, status=0, env=None):
        folder = self.folder("tmp")
        # Another user may have no way through the folders above the program.
        with PERFGATE.open("rb") as program:
            self.output = self.execute(*prefix, f"/proc/self/fd/{program.fileno()}", "check",
                                       status=status, pass_fds=[program.fileno()],
                                       env={"TMPDIR": str(folder), **(env or {})}).stdout
        self.assertEqual(list(folder.iterdir()), [])
        self.assertNotIn("\033", self.output)
        self.assertLessEqual(max(map(len, self.output.splitlines())), 80, self.output)
        self.assertIn("cannot record" if status else "can record", self.output.splitlines()[-1])
        return findings(self.output)

    def assertFinds(self, rows, name, mark, text=""):
        self.assertEqual(rows.get(name, ("missing",))[0], mark, self.output)
        self.assertIn(text, rows[name][1])

    @also_in_guests
    @needs("uprobes")
    @time_limit(120)
    def test_it_agrees_with_what_the_machine_has(self):
        rows = self.check()
        for name in ("BTF", "privileges", "request", "func:", "uprobe:", "usdt:", "tp:", "syscall:",
                     "timer pacer", "ioctl pacer", "always pacer", "bpffs", "kernel symbols"):
            self.assertFinds(rows, name, "ok")
        self.assertFinds(rows, "kprobe:", *(("ok",) if has("kprobes") else ("no", "CONFIG_KPROBE")))
        self.assertFinds(rows, "PMU", *(("ok",) if has("pmu") else ("no", "-e cpu-clock")))

    def test_lacks_that_do_not_stop_recording(self):
        rows = self.check("unshare", "-m", "sh", "-c", 'mount -t tmpfs none /sys/fs/bpf && "$@"', "-",
                          "prlimit", "--memlock=4194304", "setpriv", "--bounding-set=-ipc_lock")
        self.assertFinds(rows, "bpffs", "no", "mount -t bpf")
        self.assertFinds(rows, "note", "note", "ulimit -l")

    @also_in_guests
    def test_without_privileges(self):
        rows = self.check(*NOBODY, status=1)
        self.assertFinds(rows, "BTF", "ok")
        self.assertFinds(rows, "privileges", "FAIL", "sudo")

    def test_without_btf(self):
        rows = self.check("unshare", "-m", "sh", "-c",
                          'mount -t tmpfs none /sys/kernel/btf && "$@"', "-", status=1)
        self.assertFinds(rows, "BTF", "FAIL", "CONFIG_DEBUG_INFO_BTF")

    def test_limits_that_stop_recording(self):
        self.assertFinds(self.check("prlimit", "--nofile=24", status=1), "limits", "FAIL",
                         "ulimit -n")
        self.assertFinds(self.check(env={"TMPDIR": "/proc"}, status=1), "limits", "FAIL", "TMPDIR")

    def test_colour_on_a_terminal_unless_refused(self):
        for refusal, coloured in (("", True), ("1", False)):
            ours, theirs = pty.openpty()
            self.perfgate("check", stdout=theirs, status=1,
                          env={"TERM": "xterm", "NO_COLOR": refusal, "TMPDIR": "/proc"})
            self.assertEqual(b"\033[" in os.read(ours, 4096), coloured)
            os.close(ours)
            os.close(theirs)

    def test_usage(self):
        self.assertIn("sudo perfgate check", self.perfgate("check", "--help").stdout)
        self.assertIn("daemon --check", self.perfgate("check", "my.conf", status=2).stderr)
