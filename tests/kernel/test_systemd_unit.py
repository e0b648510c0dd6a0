"""packaging/perfgate.service: under systemd itself in a guest, and its capabilities one by one."""

import re
import shutil
from pathlib import Path

from support import (PERFGATE, ROOT, SANITIZED, Capture, TestCase, lengthy, needs, time_limit,
                     workload_path)
from support.daemon import Daemon, Service

UNIT = ROOT / "packaging" / "perfgate.service"
CAPABILITIES = re.search("CapabilityBoundingSet=(.*)", UNIT.read_text())[1].split()
WITHOUT_TRACEFS = 'umount -a -t tracefs,debugfs; exec "$@"'


class Files(TestCase):
    @needs("program:systemd-analyze")
    def test_systemd_accepts_the_unit(self):
        unit = self.scratch / UNIT.name
        unit.write_text(UNIT.read_text().replace("=perfgate daemon", f"={PERFGATE} daemon"))
        self.assertEqual(self.execute("systemd-analyze", "verify", unit).stderr, "")

    def test_the_example_config_passes_with_and_without_its_examples(self):
        example = ROOT / "packaging" / "perfgate.conf"
        self.assertIn("listen      no\n", self.perfgate("daemon", "--check", "-c", example).stdout)
        enabled = self.scratch / "enabled.conf"
        enabled.write_text(re.sub(r"(?m)^#(?=\S)", "", example.read_text()))
        checked = self.perfgate("daemon", "--check", "-c", enabled, user="nobody")
        self.assertEqual(checked.stdout.count("\nrule "), 5)
        enabled.write_text("[daemon]\n\nlisen = 1\n")
        self.assertIn(f"{enabled}:3: unknown key 'lisen'; did you mean 'listen'?",
                      self.perfgate("daemon", "--check", "-c", enabled, status=1).stderr)

    @needs("program:systemctl", "program:qemu-system-x86_64")
    @time_limit(240)
    @lengthy
    def test_it_runs_under_systemd(self):
        if SANITIZED:
            self.skipTest("the sanitizers need more than the unit's sandbox allows")
        programs = ["/lib/systemd/systemd", "/usr/bin/systemctl", "/usr/bin/unshare", UNIT]
        guest = self.execute(ROOT / "tests/guest/run", "6.12", "sh tests/guest/under-systemd",
                             *(f"--add={path}" for path in programs), cwd=ROOT, status=None)
        self.assertEqual(guest.status, 0, guest.stdout)
        self.assertRegex(guest.stdout, r"(?m)^service;.*main;.*request;work.* \d+$")
        self.assertRegex(guest.stdout, r"(?m)^service;.*request;.*;do_syscall_64_\[k\]")
        self.assertIn("1 unchanged", guest.stdout)
        self.assertNotRegex(guest.stdout, "not permitted|denied|real time")


@needs("uprobes", "cgroup2")
class Capabilities(TestCase):
    def profiles_another_user(self, capabilities):
        """The target's binary is in a private folder, as a service's often is."""
        group, home = self.cgroup(), self.folder("home")
        binary = Path(shutil.copy(workload_path("service"), home))
        shutil.chown(home, "nobody")
        shutil.chown(binary, "nobody")
        home.chmod(0o700)
        binary.chmod(0o700)
        service = Service(self, binary, cgroup=group, user="nobody")
        names = "".join(f",+{name[4:].lower()}" for name in capabilities)
        daemon = Daemon(self, {"a": {"cgroup": group, "during": "func:request", "budget": "none"},
                               "b": {"cgroup": group, "during": "syscall:getppid"}})
        daemon.start(["unshare", "--mount", "sh", "-c", WITHOUT_TRACEFS, "sh", "setpriv",
                      "--no-new-privs", "--inh-caps=-all", f"--bounding-set=-all{names}"])
        started = daemon.state("b") == "running" and any(
            "LEASE" in lock and f" {daemon.process.pid} " in lock
            for lock in Path("/proc/locks").read_text().splitlines())
        service.do("serve", 5, 20000, 0)
        daemon.stop()
        return started and any(
            Capture(path).folded().weight("main", "request", "work", "do_syscall_64_[k]")
            for path in daemon.captures("a"))

    def test_the_units_capabilities_suffice_and_each_is_needed(self):
        self.assertTrue(self.profiles_another_user(CAPABILITIES))
        for dropped in CAPABILITIES:
            with self.subTest(dropped):
                rest = {*CAPABILITIES, "CAP_BPF", "CAP_PERFMON"} - {dropped}
                self.assertFalse(self.profiles_another_user(rest))
