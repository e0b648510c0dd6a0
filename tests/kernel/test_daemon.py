"""The daemon's rules: starting, failing, waiting, following and reloading."""

import os
import queue
import shutil
import signal
import socket
import threading
from pathlib import Path

from support import TestCase, needs, wait_until, workload_path
from support.daemon import Daemon, Service, bpf_ids
from support.threads import stopped_thread

REQUESTS = {"during": "func:request", "label": "arg0", "budget": "none"}


def numbers(first, last):
    return list(range(first, last + 1))


@needs("uprobes", "cgroup2")
class Rules(TestCase):
    def test_a_rule_that_fails_leaves_the_rest_running_and_is_retried(self):
        service = Service(self)
        daemon = Daemon(self, {"typo": {"pid": service.pid, "during": "func:reqest"},
                               "good": {"pid": service.pid, **REQUESTS}}).start()
        self.assertEqual((daemon.state("typo"), daemon.state("good")), ("failed", "running"))
        service.do("serve", 20, 1000, 0)
        daemon.wait_for_count("typo", "rule_failures", 3)
        self.assertEqual(daemon.get("/healthz"), (200, b"ok\n"))
        daemon.stop()
        self.assertEqual(daemon.labels("good"), numbers(1, 20))
        self.assertEqual(daemon.process.stderr.count("did you mean 'request'"), 1)
        self.assertEqual(daemon.captures("good")[0].stat().st_mode & 0o777, 0o600)
        self.assertFalse(daemon.pins.exists())

    def test_it_raises_its_limits_and_keeps_its_folder_private(self):
        output = self.scratch / "new"
        daemon = Daemon(self, {}, output=f"{output}/")
        daemon.start(("prlimit", "--memlock=4096:1048576", "--nofile=64:512"), umask=0o022)
        limits = Path(f"/proc/{daemon.process.pid}/limits").read_text()
        self.assertEqual(output.stat().st_mode & 0o777, 0o700)
        self.assertRegex(limits, r"open files +512 +512 ")
        self.assertRegex(limits, r"locked memory +1048576 +1048576 ")

    def test_a_rule_waits_for_its_cgroup_and_follows_restarts(self):
        group = self.cgroup()
        daemon = Daemon(self, {"web": {"cgroup": f"{group}/web.service", **REQUESTS}}).start()
        parent = group.path
        for restart in 1, 2, 3:
            daemon.wait_for_state("web", "waiting")
            folder = parent / "web.service"
            folder.mkdir()
            service = Service(self, preexec_fn=lambda: (folder / "cgroup.procs").write_text("0"))
            daemon.wait_for_state("web", "running")
            service.do("serve", 10, 100, 0)
            service.process.finish()
            folder.rmdir()
            daemon.wait_for_count("web", "windows_seen", 10 * restart)
        daemon.wait_for_state("web", "waiting")
        self.assertEqual(daemon.count("web", "windows_kept"), 30)
        daemon.stop()
        self.assertEqual(daemon.labels("web"), sorted(numbers(1, 10) * 3))

    def test_a_rule_waits_for_its_binary_and_follows_a_redeploy(self):
        group, binary = self.cgroup(), self.scratch / "opt" / "app"
        rule = {**REQUESTS, "cgroup": group, "during": f"func:{binary}:request"}
        daemon = Daemon(self, {"app": rule}).start()
        self.assertEqual(daemon.state("app"), "waiting")

        def deploy():
            binary.parent.mkdir(exist_ok=True)
            os.rename(shutil.copy(workload_path("service"), self.scratch / "new"), binary)

        def is_probed(service):
            before = daemon.count("app", "windows_seen")
            service.do("serve", 20, 0, 10000)
            return daemon.count("app", "windows_seen") > before

        deploy()
        daemon.wait_for_state("app", "running")
        old = Service(self, binary, cgroup=group)
        deploy()
        new = Service(self, binary, cgroup=group)
        wait_until(lambda: is_probed(new), "the new build to be probed")
        last = new.do("serve", 10, 100, 0)
        old.do("serve", 10, 100, 0)
        daemon.stop()
        served = {(window["pid"], int(window["label"])) for window in daemon.kept("app")}
        self.assertLessEqual({(new.pid, n) for n in numbers(last - 9, last)}, served)
        self.assertLessEqual({(old.pid, n) for n in numbers(1, 10)}, served)

    def test_a_rule_ends_with_its_pids_or_at_max_windows(self):
        service = Service(self)
        daemon = Daemon(self, {"few": {"pid": service.pid, "max_windows": 3, **REQUESTS},
                               "rest": {"pid": service.pid, **REQUESTS}}).start()
        service.do("serve", 10, 100, 0)
        daemon.wait_for_state("few", "ended")
        service.process.finish()
        daemon.wait_for_state("rest", "ended")
        self.assertEqual((daemon.labels("few"), daemon.labels("rest")),
                         (numbers(1, 3), numbers(1, 10)))
        wait_until(lambda: not bpf_ids(daemon.process.pid)["prog"], "the programs to go")

    def test_the_default_budget_sheds_a_storm_and_says_so(self):
        service = Service(self)
        daemon = Daemon(self, {"busy": {"pid": service.pid, "during": "func:request",
                                        "slower_than": "1s"}}).start()
        requests = service.do("storm", 2500)
        daemon.wait_for_count("busy", "detaches", 1)
        self.assertLess(daemon.count("busy", "windows_seen"), requests / 4)
        self.assertRegex(daemon.process.stderr, "rule busy: .*default budget of 2% of each CPU")
        self.assertIn("lost or shed", daemon.status())


@needs("uprobes")
class Reload(TestCase):
    def test_an_unchanged_rule_loses_no_window(self):
        service = Service(self)
        rule = {"pid": service.pid, **REQUESTS}
        daemon = Daemon(self, {"same": rule, "edited": rule, "dropped": rule}, rotate="1s").start()
        service.begin("serve", 600, 200, 4000)
        daemon.wait_for_count("edited", "windows_seen", 1)
        before = daemon.count("edited", "windows_seen")
        daemon.rules = {"fresh": rule, "edited": {**rule, "slower_than": "1s"},
                        "same": dict(reversed(rule.items()))}
        self.assertIn("1 added, 1 changed, 1 removed, 1 unchanged", daemon.reload())
        self.assertGreaterEqual(daemon.count("edited", "windows_seen"), before)
        self.assertEqual(sorted(os.listdir(daemon.pins)), ["edited", "fresh", "same"])
        for _ in range(10):
            self.assertIn("3 unchanged", daemon.reload())
        wait_until(lambda: len(daemon.captures("same")) > 2, "two rotations")
        service.wait()
        service.do("serve", 1, 0, 0)
        daemon.wait_for_count("edited", "windows_too_fast", 1)
        self.assertEqual(daemon.count("same", "rule_starts"), 1)
        daemon.stop()
        self.assertEqual(daemon.labels("same"), numbers(1, 601))
        self.assertIn(601, daemon.labels("fresh"))
        self.assertNotIn(601, daemon.labels("dropped") + daemon.labels("edited"))

    def test_a_bad_file_changes_nothing(self):
        service = Service(self)
        daemon = Daemon(self, {"a": {"pid": service.pid, **REQUESTS}}).start()
        good, port = dict(daemon.settings), daemon.port
        taken = self.enterContext(socket.create_server(("127.0.0.1", 0)))
        daemon.rules = {}
        for change, words in [
            ({"rotat": "1s"}, f"{daemon.config}:5: unknown key 'rotat'"),
            ({"listen": f"127.0.0.1:{taken.getsockname()[1]}"}, "Address already in use"),
            ({"listen": None, "output": "/dev/null/x"}, "/dev/null/x"),
        ]:
            daemon.settings = good | change
            self.assertRegex(daemon.reload(), f"^not reloaded.*{words}")
        daemon.config.unlink()
        self.assertRegex(daemon.reload(rewrite=False), "^not reloaded.*No such file")
        self.assertEqual((daemon.state("a"), daemon.port), ("running", port))
        self.assertEqual(daemon.metrics()["perfgate_config_last_reload_successful"], 0)
        daemon.settings = good
        service.do("serve", 5, 100, 0)
        daemon.stop()
        self.assertEqual(daemon.labels("a"), numbers(1, 5))

    def test_the_daemons_own_settings_change_too(self):
        service = Service(self)
        daemon = Daemon(self, {"a": {"pid": service.pid, **REQUESTS}}, listen=None).start()

        def sockets():
            held = {os.path.realpath(fd).rpartition("socket:")[2].strip("[]")
                    for fd in Path(f"/proc/{daemon.process.pid}/fd").iterdir()}
            table = "".join(path.read_text() for path in Path("/proc/net").glob("tcp*"))
            return [row for row in table.splitlines() if row.split()[9] in held]

        self.assertEqual(sockets(), [])
        first = daemon.settings["output"]
        service.do("serve", 5, 100, 0)
        daemon.settings |= {"listen": "127.0.0.1:0", "output": self.scratch / "moved",
                            "disk_limit": "8MiB"}
        self.assertIn("1 unchanged", daemon.reload())
        self.assertEqual(daemon.metrics()["perfgate_disk_limit_bytes"], 8 << 20)
        self.assertTrue(sockets())
        wait_until(lambda: daemon.captures("a"), "a capture in the new folder")
        service.do("serve", 5, 100, 0)
        daemon.settings |= {"listen": None, "bpffs": self.bpffs()}
        self.assertIn("1 changed", daemon.reload())
        wait_until(lambda: not sockets(), "the listener to close")
        self.assertIn("running", daemon.status("a"))
        daemon.stop()
        moved = daemon.labels("a")
        daemon.settings["output"] = first
        self.assertEqual(sorted(moved + daemon.labels("a")), numbers(1, 10))
        self.assertIn(10, moved)


@needs("uprobes")
class ServiceManager(TestCase):
    def start_notifying(self, **environment):
        manager = self.enterContext(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        manager.bind(str(self.scratch / "notify"))
        self.lines = queue.SimpleQueue()

        def listen():
            while message := manager.recv(4096):
                for line in message.decode().split("\n"):
                    self.lines.put(line)

        listener = threading.Thread(target=listen)
        listener.start()
        self.addCleanup(listener.join)
        self.addCleanup(manager.shutdown, socket.SHUT_RD)
        self.service = Service(self)
        self.daemon = Daemon(self, {"a": {"pid": self.service.pid, **REQUESTS}})
        self.daemon.launch(env={"NOTIFY_SOCKET": str(self.scratch / "notify"), **environment})
        self.expect("READY=1")

    def expect(self, line, seconds=30):
        while self.lines.get(timeout=seconds) != line:
            pass

    def test_ready_means_armed(self):
        self.start_notifying()
        self.service.do("serve", 1, 100, 0)
        for config in self.daemon.config.read_text(), "nonsense":
            self.daemon.config.write_text(config)
            self.daemon.process.signal(signal.SIGHUP)
            self.expect("RELOADING=1")
            self.expect("READY=1")
        self.daemon.stop()
        last = list(iter(lambda: self.lines.get(timeout=30), "STOPPING=1"))[-1]
        self.assertRegex(last, "^STATUS=.*1 running.*reload was refused")
        self.assertEqual(self.daemon.labels("a"), [1])

    def test_the_watchdog_starves_while_records_do_not_flow(self):
        self.start_notifying(WATCHDOG_USEC="1000000")
        self.expect("WATCHDOG=1")
        with stopped_thread(self.daemon.process.pid, "pg-drain"):
            wait_until(lambda: self.daemon.get("/healthz") == (503, b"rule a is stuck\n"), "a 503")
            self.daemon.process.wait_for_output("rule a: stuck")
            with self.assertRaises(queue.Empty):
                self.expect("no such line: this ends only after a second of silence", 1)
        self.expect("WATCHDOG=1")
        wait_until(lambda: self.daemon.get("/healthz")[0] == 200, "health")
