"""The daemon without a bpffs that it can write to, as in most containers."""

import json

from support import PERFGATE, TestCase, needs
from support.daemon import Daemon, Service


def after(mounting):
    """Words that run a command with mounts of its own."""
    return ["unshare", "--mount", "sh", "-c", f'{mounting} && exec "$@"', "sh"]


ABSENT = after("mount -t tmpfs tmpfs /sys/fs/bpf")
READ_ONLY = after("mount -t bpf -o ro bpf /sys/fs/bpf")


@needs("uprobes")
class Unpinned(TestCase):
    def setUp(self):
        self.service = Service(self)
        self.name = f"api-{self.service.pid}"
        self.rules = {self.name: {"pid": self.service.pid, "during": "func:request",
                                  "label": "arg0", "budget": "none"}}

    def test_only_ctl_needs_the_pins(self):
        for prefix, cause in (ABSENT, "mount -t bpf"), (READ_ONLY, "read-only"):
            with self.subTest(cause):
                daemon = Daemon(self, self.rules, bpffs=None).start(prefix)
                self.assertIn("'ctl' and bpftool cannot reach it", daemon.process.stderr)
                last = self.service.do("serve", 5, 100, 0)

                def shown():
                    status = self.execute(*prefix, PERFGATE, "status", self.name, "--json")
                    [rule] = json.loads(status.stdout)["rules"]
                    return rule["pid"], rule["pinned"], rule["counters"]["windows_kept"]

                daemon.process.wait_until(lambda: shown() == (daemon.process.pid, False, 5),
                                          "status to show the windows")
                self.assertIn(self.name, self.execute(*prefix, PERFGATE, "status").stdout)
                refusal = self.execute(*prefix, PERFGATE, "ctl", self.name, "pause", status=1)
                self.assertRegex(refusal.stderr, f"'ctl'.* pins.*{cause}")
                self.assertIn("1 unchanged", daemon.reload())
                daemon.stop()
                self.assertEqual(daemon.labels(self.name), list(range(last - 4, last + 1)))
                self.assertNotIn(self.name, self.execute(*prefix, PERFGATE, "status").stdout)

    def test_a_second_daemon_cannot_take_the_captures(self):
        first = Daemon(self, self.rules, bpffs=None).start(ABSENT)
        second = Daemon(self, self.rules, bpffs=None, output=first.settings["output"])
        second.launch(ABSENT)
        second.process.wait(1)
        self.assertIn("another perfgate daemon", second.process.stderr)
        self.assertEqual(first.state(self.name), "running")

    def test_a_manual_rule_fails_until_there_is_a_bpffs(self):
        daemon = Daemon(self, {"job": {"pid": self.service.pid, "manual": "yes"}},
                        bpffs=None).start(ABSENT)
        self.assertRegex(daemon.process.stderr, "rule job: failed.*need its pins")
        inside = ("nsenter", "--mount", "--target", daemon.process.pid)
        self.execute(*inside, "mount", "-t", "bpf", "bpf", "/sys/fs/bpf")
        daemon.wait_for_state("job", "running")
        self.execute(*inside, PERFGATE, "ctl", "job", "open")

    def test_a_bpffs_that_the_config_names_must_be_one(self):
        daemon = Daemon(self, self.rules, bpffs=self.scratch)
        daemon.launch()
        daemon.process.wait(1)
        self.assertIn(f"{self.scratch} is not a bpffs", daemon.process.stderr)
