"""The daemon over time: the disk, growth, and being killed."""

import contextlib
import os
import random
import signal
import time

from support import SANITIZED, SECOND, Capture, TestCase, lengthy, needs, time_limit, wait_until
from support.daemon import Daemon, Service, bpf_ids, bpftool

REQUESTS = {"during": "func:request", "label": "arg0", "budget": "none"}
MIB = 1 << 20

COMMITTED_WITHIN = (2 if SANITIZED else 1) * SECOND  # A sanitized writer lags.


def bytes_under(folder):
    total = 0
    for path in folder.rglob("2*Z-*"):
        with contextlib.suppress(FileNotFoundError):
            total += path.stat().st_size
    return total


@needs("uprobes")
class Disk(TestCase):
    def test_the_limit_holds_and_only_the_oldest_captures_go(self):
        service, output = Service(self), self.folder("output")
        rule = {"pid": service.pid, **REQUESTS, "frequency": 10000}
        earlier = Daemon(self, {"retired": rule}, output=output).start()
        earlier.process.kill()
        [leftover] = earlier.captures("retired")
        (output / "busy").mkdir()
        theirs = [output / "notes.txt", output / "busy" / "mine.db", output / "busy" / leftover.name]
        for path in theirs:
            path.write_bytes(b"x")
            os.utime(path, (0, 0))

        daemon = Daemon(self, {"busy": rule}, output=output, disk_limit="2MiB").start()
        service.begin("serve", 10**9, 300, 0)
        sizes = []

        def has_turned_over():
            sizes.append(bytes_under(output))
            return daemon.metrics()["perfgate_captures_deleted_total"] >= 5

        wait_until(has_turned_over, "five deletions", 50)
        service.process.kill()
        daemon.stop()
        self.assertBetween(max(sizes), MIB, 2 * MIB)
        self.assertEqual(list(leftover.parent.iterdir()), [])
        for path in theirs:
            path.unlink()
        labels = daemon.labels("busy")
        self.assertGreater(labels[0], 1)
        self.assertEqual(labels, list(range(labels[0], labels[-1] + 1)))

    def test_a_full_disk_is_reported_and_writing_resumes(self):
        service, disk = Service(self), self.mount("tmpfs", "size=1m")
        daemon = Daemon(self, {"a": {"pid": service.pid, **REQUESTS}}, output=disk).start()
        service.do("serve", 10, 100, 0)
        daemon.wait_for_count("a", "windows_kept", 10)
        with self.assertRaises(OSError):
            (disk / "ballast").write_bytes(bytes(MIB))
        daemon.settings["rotate"] = "1s"
        daemon.reload()
        daemon.process.wait_for_output("cannot rotate")
        wait_until(lambda: service.do("serve", 300, 200, 0) and daemon.count("a", "windows_lost"),
                   "a window to be lost")
        self.assertGreater(daemon.count("a", "write_errors"), 0)
        self.assertRegex(daemon.process.stderr, "rule a: .*(full|No space)")

        daemon.wait_for_count("a", "windows_seen", service.wait())
        (disk / "ballast").unlink()
        last = service.do("serve", 10, 100, 0)
        daemon.wait_for_count("a", "windows_seen", last)
        lost = daemon.count("a", "windows_lost")
        daemon.stop()
        labels = daemon.labels("a")
        self.assertEqual(labels[:10] + labels[-10:], [*range(1, 11), *range(last - 9, last + 1)])
        self.assertEqual(len(labels) + lost, last)


@needs("uprobes", "cgroup2", "program:bpftool")
class Growth(TestCase):
    def hash_entries(self, pid):
        return sum(len(bpftool(self, "-j", "map", "dump", "id", number))
                   for number in bpf_ids(pid)["map"]
                   if "hash" in bpftool(self, "-j", "map", "show", "id", number)["type"])

    @time_limit(240)
    @lengthy
    def test_50000_short_processes_leave_nothing_behind(self):
        group = self.cgroup()
        service = Service(self, cgroup=group)
        rule = {"cgroup": group, "on": "usdt:service:begin", "off": "usdt:service:end",
                "budget": "none"}
        daemon = Daemon(self, {"churn": rule}, rotate="2s").start()

        def churn(count):
            for _ in range(count // 5000):
                total = service.do("spawn", 5000)
            daemon.wait_for_count("churn", "windows_seen", total)

        # A process is remembered for five seconds, so during the churn memory follows its rate.
        churn(10000)
        rotations = len(daemon.captures("churn"))
        wait_until(lambda: len(daemon.captures("churn")) >= rotations + 4, "it to be forgotten")
        early = daemon.metrics()
        churn(40000)
        self.assertEqual(daemon.count("churn", "windows_seen"), 50000)
        if not SANITIZED:
            resident = "process_resident_memory_bytes"
            wait_until(lambda: daemon.metrics()[resident] < early[resident] + 4 * MIB,
                       "the memory to be given back")
        wait_until(lambda: daemon.metrics()["process_open_fds"] <= early["process_open_fds"],
                   "descriptors to level off")
        wait_until(lambda: self.hash_entries(daemon.process.pid) < 10, "the maps to empty")


class Victim:
    """A daemon and its busy target. Each life starts on the pins and files of the last."""

    def __init__(self, test, pacer):
        self.service = Service(test)
        self.service.begin("serve", 10**9, 500, 20000)
        rule = {"pid": self.service.pid, "on": "usdt:service:begin", "off": "usdt:service:end",
                "label": "arg0", "pacer": pacer, "budget": "none"}
        self.daemon = Daemon(test, {"a": rule}, rotate="1s", listen=None)
        self.checked = set()

    def launch(self, life_ns):
        self.daemon.launch()
        self.kill_at = time.monotonic_ns() + life_ns
        self.armed_at = self.killed_at = None

    def step(self):
        """Returns whether it has been killed."""
        process = self.daemon.process
        if not self.armed_at and "rule a: recording" in process.stderr:
            self.armed_at = time.monotonic_ns()
        if not self.killed_at and time.monotonic_ns() >= self.kill_at:
            process.signal(signal.SIGSTOP)
            self.killed_at = time.monotonic_ns()
            self.ids = bpf_ids(process.pid)
            process.signal(signal.SIGKILL)
        return bool(self.killed_at)

    def new_labels(self):
        paths = set(self.daemon.captures("a")) - self.checked
        self.checked |= paths
        return {int(window["label"]) for path in paths for window in Capture(path).kept()}

    def owed_labels(self):
        """Requests that began once it was armed, and ended a second or more before its death."""
        log = self.service.process.log("request")
        due = self.killed_at - COMMITTED_WITHIN
        return {request["number"] for before, request in zip(log, log[1:]) if self.armed_at
                and before["end_ns"] > self.armed_at and request["end_ns"] < due}


@needs("uprobes", "program:bpftool")
class Killed(TestCase):
    def remaining(self, kind, victims):
        ours = set().union(*(victim.ids[kind] for victim in victims))
        listing = self.execute("bpftool", kind, "show", status=None).stdout
        return ours & {int(line.split(":")[0]) for line in listing.splitlines() if line[0].isdigit()}

    @time_limit(240)
    @lengthy
    def test_50_sigkills_at_random_moments(self):
        seed = random.randrange(1 << 32)
        dice = random.Random(seed)
        victims = [Victim(self, pacer) for pacer in ("timer", "ioctl", "always", "timer", "ioctl")]
        owed = programs = 0
        for _ in range(10):
            for victim in victims:
                victim.launch(dice.randrange(3 * COMMITTED_WITHIN))
            while not all([victim.step() for victim in victims]):
                time.sleep(0.002)
            for victim in victims:
                victim.daemon.process.wait(-signal.SIGKILL)
                self.assertNotIn("rule a: failed", victim.daemon.process.stderr, seed)
                self.assertEqual(victim.owed_labels() - victim.new_labels(), set(), seed)
                wait_until(lambda: victim.service.semaphore() == 0, f"the semaphore to fall ({seed})")
                owed += len(victim.owed_labels())
                programs += len(victim.ids["prog"])
            # A timer holds its program, so none runs once the programs have gone.
            for kind in "link", "prog":
                wait_until(lambda: not self.remaining(kind, victims), f"every {kind} to go")
        self.assertGreater(min(owed, programs), 0)
        for victim in victims:
            victim.daemon.start()
            self.assertGreater(victim.service.semaphore(), 0)
            served = len(victim.service.process.log("request"))
            victim.service.process.wait_for_log("request", served + 3)
            victim.daemon.stop()
            self.assertIn(served + 3, victim.new_labels())
