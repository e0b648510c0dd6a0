"""With no rule given, the first cause of a slow request names the planted function, in each runtime.

In each planted.* of tests/services, GET /NAME?NUMBER calls the function onNAME, and logs "served"
with the time that this took. Two decoys compute under an unrelated lock meanwhile. PostgreSQL and
Redis are no language's, and are in test_critical_path.py.
"""

import os
import shutil
import signal
import socket
import time
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from support import BUILD, MS, has, lengthy, needs, time_limit, wait_until, workload_path
from support.machine import runtime_path
from support.ports import LOOPBACK
from support.web_servers import JAVA, PROGRAMS, SOURCES, Gunicorn, Service

from .planted import PlantedCase, chain_of, shown, total
from .served import windows_of
from .test_quota import cpu_cgroup_of, limit

UNIT_MS = 120
WORKERS = 22
CONVOY = 20
MB = 1 << 20


@dataclass(frozen=True)
class Row:
    """What the first cause must be. Functions are spelt as in JavaScript."""

    route: str
    reason: str
    function: str | None = None
    culprit: str | None = None  # further along the chain
    driver: str = "ask"  # the method that brings it about
    resource: str | None = None  # the attribute that holds the last link's
    needs: str = "root"
    share: float = 0.8


ROWS = {
    "cpu": Row("cpu", "cpu", "onCpu"),
    "mutex": Row("mutex", "lock", "onMutex", "rebuildIndex"),
    "rwlock": Row("rwlock", "lock", "onRwlock", "rebuildIndex"),
    "condition": Row("condition", "lock", "onCondition", "rebuildIndex"),
    "flock": Row("flock", "lock", "onFlock", "rebuildIndex", "contend_for_file", "lock_file"),
    "chain": Row("chain", "lock", "onChain", "flushJournal", resource="journal", needs="io-cgroup"),
    "convoy": Row("convoy", "lock", "onConvoy", "rebuildIndex", "form_convoy"),
    "pool": Row("victim", "queue", None, "onTcp", "fill_pool", "address"),
    "loop": Row("victim", "queue", None, "onStall", "stall_loop", "address"),
    "tcp": Row("tcp", "peer", "onTcp", driver="answer_late", resource="peer_address"),
    "unix": Row("unix", "peer", "onUnix", driver="answer_late", resource="peer_path"),
    "library": Row("library", "peer", "onLibrary", driver="answer_late", resource="peer_address"),
    "client": Row("download", "client", driver="read_late", resource="address"),
    "quota": Row("cpu", "throttled", "onCpu", None, "limit_cpu", "cpu_group", "cpu-cgroup"),
    "neighbour": Row("cpu", "preempted", "onCpu", None, "crowd_out", needs="cpu-cgroup"),
    # Nothing logs the time in reclaim, and the faults themselves take the rest.
    "memory": Row("memory", "memory", "onMemory", None, "limit_memory", "memory_group",
                  "memory-cgroup", share=0.5),
    "child": Row("child", "child", "onChild"),
    "pipe": Row("pipe", "pipe", "onPipe", driver="write_late"),
    "sleep": Row("sleep", "sleep", "onSleep"),
    "sigstop": Row("stopped", "stopped", "onStopped", driver="stop"),
    "freezer": Row("stopped", "stopped", "onStopped", driver="freeze"),
    "gc": Row("gc", "gc", "onGc"),
    "gil": Row("gil", "gil", "onGil", "rebuildIndex"),
}
DEADLOCK = [Row("forward", "lock", "onForward"), Row("reverse", "lock", "onReverse")]

HAS_NO_GIL = {"gil": "only Python has one"}
HAS_THREADS = {"loop": "its usual server has no event loop that runs the handlers"}
BLOCKS_IN_CLIENT = {"library": "its HTTP client waits on the socket itself, as in the row tcp"}


def holds(stack, function):
    """Whether FUNCTION is there, in any language's spelling."""
    return function.lower() in (name.rpartition(".")[2].replace("_", "").lower() for name in stack)


def is_for_cpu(cause):
    return any(link["reason"] == "preempted" for link in (cause, *chain_of(cause)))


def threads_of(pid):
    """Those of its children too."""
    for task in Path(f"/proc/{pid}/task").iterdir():
        yield task
        for child in (task / "children").read_text().split():
            yield from threads_of(child)


class Connection:
    """It sends now, and reads later."""

    def __init__(self, fixtures, server):
        self.socket = fixtures.cleanups.enter_context(socket.socket())
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
        self.socket.settimeout(30)
        self.socket.connect((LOOPBACK, server.port))
        self.replies = fixtures.cleanups.enter_context(self.socket.makefile("rb"))

    def send(self, route, number=0):
        self.socket.sendall(f"GET /{route}?{number} HTTP/1.1\r\nHost: shop\r\n\r\n".encode())
        return self

    def read(self):
        assert b" 200 " in (status := self.replies.readline()), status
        headers = dict(line.lower().split(b":", 1) for line in iter(self.replies.readline, b"\r\n"))
        self.replies.read(int(headers[b"content-length"]))


class Matrix:
    """A driver returns the planted time, or None if that is all of what the service logged."""

    cannot = {}  # rows that the language cannot express, and why
    instead = {}  # rows that come out otherwise
    usual = ()  # the rows that `make test` has the time for
    # The host of a virtual machine can hold perfgate's CPU for longer than a ring lasts.
    spoilers = (*PlantedCase.spoilers, "samples_lost", "waits_lost")

    def favoured_group(self):
        group = self.cgroup()
        if has("cpu-cgroup"):
            self.cpu_folder = group.favour()
        if has("memory-cgroup"):
            self.memory_folder = group.controller("memory")
        if has("io-cgroup"):
            group.limit_writes(self.scratch, 4 * MB)
        return group

    def prepare(self):
        self.lock_file, self.journal, self.peer_path, self.holes = (
            str(self.scratch / f"planted.{ending}") for ending in ("lock", "journal", "sock", "holes"))
        self.go_file = self.scratch / "planted.go"
        Path(self.lock_file).touch()
        # Overwriting it later then holds up no commit of the file system's own journal.
        with open(self.journal, "wb", buffering=0) as journal:
            journal.write(bytes(MB))
            os.fsync(journal)
        os.mkfifo(self.scratch / "planted.fifo")
        self.fifo = self.cleanups.enter_context(open(self.scratch / "planted.fifo", "r+b", 0))
        self.peers = {"tcp": socket.create_server((LOOPBACK, 0)),
                      "unix": socket.create_server(self.peer_path, family=socket.AF_UNIX)}
        for peer in self.peers.values():
            self.cleanups.enter_context(peer).settimeout(30)
        self.peer_port = self.peers["tcp"].getsockname()[1]
        self.peer_address = f"{LOOPBACK}:{self.peer_port}"
        self.server = self.serve()
        self.address, self.process = self.server.address, self.server.process
        self.pids = [self.server.pid]
        self.client = self.connect()

    def connect(self):
        connection = Connection(self, self.server)
        connection.send("").read()
        return connection

    def send_until_waiting(self, row):
        count = len(self.process.log("waiting"))
        self.client.send(row.route)
        self.process.wait_for_log("waiting", count + 1)

    def let_time_pass(self):
        """Longer than the row has taken so far, however slow this process was."""
        start = time.monotonic_ns()
        time.sleep(max(self.unit_ms * MS, 2 * (start - self.row_began)) / 1e9)
        return time.monotonic_ns() - start

    def let_go(self):
        self.go_file.touch()
        self.client.read()
        self.go_file.unlink()

    def ask(self, row):
        self.client.send(row.route, self.unit_ms).read()

    contend_for_file = ask

    def form_convoy(self, row):
        waiters = [self.connect() for _ in range(CONVOY)]
        self.client.send("hold", self.unit_ms).read()
        for waiter in [waiter.send(row.route) for waiter in waiters]:
            waiter.read()
        return min(entry["ns"] for entry in self.process.log("served")[-CONVOY:])

    @contextmanager
    def called(self, family, count=1):
        """The peer has that many requests, and answers them afterwards."""
        callers = [self.peers[family].accept()[0] for _ in range(count)]
        for caller in callers:
            caller.recv(1000)
        yield
        for caller in callers:
            with caller:
                caller.sendall(b"HTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n")

    def answer_late(self, row):
        self.client.send(row.route, self.peer_port)
        with self.called("unix" if row.route == "unix" else "tcp"):
            planted_ns = self.let_time_pass()
        self.client.read()
        return planted_ns

    def fill_pool(self, row):
        others = [self.connect() for _ in range(WORKERS)]
        for other in others:
            other.send("occupy", self.peer_port)
        with self.called("tcp", WORKERS):
            self.client.send(row.route)
            planted_ns = self.let_time_pass()
        for connection in (*others, self.client):
            connection.read()
        return planted_ns

    def stall_loop(self, row):
        victim = self.connect()
        self.send_until_waiting(replace(row, route="stall"))
        victim.send(row.route)
        planted_ns = self.let_time_pass()
        self.let_go()
        victim.read()
        return planted_ns

    def read_late(self, row):
        """It also computes a little, or it would rightly not be kept."""
        self.client.send(row.route, self.unit_ms // 4).replies.peek()
        planted_ns = self.let_time_pass()
        self.client.read()
        return planted_ns

    def write_late(self, row):
        self.send_until_waiting(row)
        planted_ns = self.let_time_pass()
        self.fifo.write(b"!")
        self.client.read()
        return planted_ns

    def halt(self, row, switch, is_halted):
        self.send_until_waiting(row)
        switch(True)
        wait_until(is_halted, "the service to halt")
        planted_ns = self.let_time_pass()
        switch(False)
        self.let_go()
        return planted_ns

    def stop(self, row):
        return self.halt(
            row, lambda on: os.killpg(self.server.pid, signal.SIGSTOP if on else signal.SIGCONT),
            lambda: all(") T " in (task / "stat").read_text() for task in threads_of(self.server.pid)))

    def freeze(self, row):
        return self.halt(row, lambda on: (self.group.path / "cgroup.freeze").write_text(str(int(on))),
                         lambda: "frozen 1" in (self.group.path / "cgroup.events").read_text())

    def time_off_cpu(self, row):
        """Of what the service logs for ROW, the part in which none of its threads can have run."""
        def used_ns():
            return 1000 * int((self.group.path / "cpu.stat").read_text().split()[1])

        before = used_ns()
        self.client.send(row.route, 2 * self.unit_ms).read()
        return self.process.log("served")[-1]["ns"] - (used_ns() - before)

    def limit_cpu(self, row):
        self.cpu_group = cpu_cgroup_of(self.server.pid)
        limit(self.cpu_folder, 10_000, 50_000)
        planted_ns = self.time_off_cpu(row)
        limit(self.cpu_folder, 100_000_000, 100_000)
        return planted_ns

    def crowd_out(self, row):
        """The neighbour has ten times the weight, and both are on one CPU."""
        def pin(cpus):
            for task in threads_of(self.server.pid):
                os.sched_setaffinity(int(task.name), cpus)

        def weigh(folder, hundreds):
            name, unit = ("cpu.weight", 100) if (folder / "cpu.weight").exists() else ("cpu.shares", 1024)
            (folder / name).write_text(str(hundreds * unit))

        everywhere = os.sched_getaffinity(0)
        neighbours = self.cgroup()
        neighbours.favour()
        weigh(self.cpu_folder, 10)
        pin({min(everywhere)})
        program = Path(shutil.copy(workload_path("planted"), self.scratch / "neighbour"))
        neighbour = self.workload(program, "cpu", 1, 600_000, cgroup=neighbours)
        os.sched_setaffinity(neighbour.pid, {min(everywhere)})
        neighbour.go()
        self.neighbour = neighbour.pid
        planted_ns = self.time_off_cpu(row)
        neighbour.kill()
        pin(everywhere)
        weigh(self.cpu_folder, 100)
        return planted_ns

    def limit_memory(self, row):
        """It reads a file that does not fit. Many mappings of that make reclaim dear."""
        is_v2 = self.memory_folder == self.group.path
        used, most = (self.memory_folder / f"memory.{name}" for name in (
            ("current", "max") if is_v2 else ("usage_in_bytes", "limit_in_bytes")))
        self.memory_group = self.memory_folder.name
        with open(self.holes, "wb") as holes:
            holes.truncate(1024 * MB)
        self.client.send("map").read()
        allowed = int(used.read_text()) + 16 * MB
        most.write_text(str(allowed))
        while int(used.read_text()) < allowed - MB:
            self.client.send(row.route, 10).read()
        self.row_began = time.monotonic_ns()
        self.ask(row)
        most.write_text("max" if is_v2 else "-1")

    def drive(self, row, unit_ms):
        """Fast requests come first, so that the planted ones are the slow ones."""
        for _ in range(60):
            self.client.send("").read()
        self.unit_ms, self.row_began = unit_ms, time.monotonic_ns()
        planted_ns = getattr(self, row.driver)(row) or self.process.log("served")[-1]["ns"]
        return range(self.row_began, time.monotonic_ns()), planted_ns

    def is_planted(self, cause, row):
        links = (cause, *chain_of(cause))
        return (cause["reason"] == row.reason
                and (not row.function or holds(cause["stack"], row.function))
                and (not row.culprit or any(holds(link["stack"], row.culprit) for link in links[1:]))
                and (not row.resource or any((link["resource"] or "").endswith(
                    getattr(self, row.resource)) for link in links))
                and (row.driver != "crowd_out" or links[-1].get("pid") == self.neighbour))

    def assertFirst(self, causes, row, planted_ns):
        """Other work on the machine takes its part of the time, and may then come first."""
        found = [cause for cause in causes if self.is_planted(cause, row)]
        noise = [cause for cause in causes if cause not in found and is_for_cpu(cause)]
        self.assertTrue(found, shown(causes))
        self.assertGreaterEqual(total(found), row.share * (planted_ns - total(noise)), shown(causes))
        if total(noise) < total(causes) / 10:
            self.assertIn(causes[0], found, shown(causes))
        blamed = [cause for cause in causes if cause["reason"] in ("lock", "queue") and not is_for_cpu(cause)
                  and any(holds(link["stack"], "runDecoy") for link in chain_of(cause))]
        self.assertLess(total(blamed), planted_ns / 10, shown(causes))
        if row.reason != "stopped":
            self.assertNotIn("stopped", [cause["reason"] for cause in causes], shown(causes))
        return total(found) / planted_ns

    def judge(self, capture, name, row, span, planted_ns):
        windows = [window for window in windows_of(capture)
                   if window.label == f"GET /{row.route}" and window.start in span]
        with self.subTest(name):
            self.assertTrue(windows, "it was not kept")
            least = min(self.assertFirst(capture.json("--window", window.id)["causes"], row, planted_ns)
                        for window in windows)
            self.note += f" {name}:{least:.0%}"

    def stop_recording(self, recording):
        capture = recording.stop()
        report = capture.json()
        self.assertEqual(total(report["causes"]), sum(window["duration_ns"] for window in report["kept"]))
        return capture

    def check(self, names):
        rows = {name: self.instead.get(name, ROWS[name]) for name in names
                if name not in self.cannot and has(ROWS[name].needs)}
        self.prepare()
        self.prepare_for(rows)
        # A route's first call loads and compiles code.
        for row in rows.values():
            if row.driver in ("ask", "contend_for_file", "answer_late", "write_late"):
                self.drive(row, 1)
        recording = self.record("-p", ",".join(map(str, self.pids)))
        driven = {name: self.drive(row, UNIT_MS) for name, row in rows.items()}
        capture = self.stop_recording(recording)
        for name, row in rows.items():
            self.judge(capture, name, row, *driven[name])

    def prepare_for(self, rows):
        pass

    def test_the_usual_rows(self):
        self.check(self.usual)

    @lengthy
    @time_limit(120)
    def test_every_row(self):
        self.check(ROWS)

    @lengthy
    def test_a_deadlock_has_both_stacks_at_the_timeout(self):
        if reason := self.cannot.get("deadlock"):
            self.skipTest(reason)
        self.prepare()
        recording = self.record("-p", self.server.pid, "--timeout", "500ms")
        began = time.monotonic_ns()
        for row in DEADLOCK:
            self.connect().send(row.route)
        recording.wait_until(lambda: sum(window["end"] == "timeout" for window in recording.capture.kept())
                             == len(DEADLOCK), "the timeouts")
        capture = recording.stop()
        for row in DEADLOCK:
            self.judge(capture, row.route, row, range(began, time.monotonic_ns()), 500 * MS)


@needs("cgroup2", "program:gunicorn")
class Python(Matrix, PlantedCase):
    usual = ("mutex", "flock", "chain", "convoy", "pool", "tcp", "child", "sleep", "gil")
    cannot = {**HAS_THREADS, **BLOCKS_IN_CLIENT, "rwlock": "its standard library has none",
              "gc": "its collector stops no thread: it runs as the caller's own code"}

    def serve(self):
        return Gunicorn(self, f"--threads={WORKERS}", application="planted:application", cgroup=self.group)


@needs("cgroup2", "program:javac")
class Java(Matrix, PlantedCase):
    java = JAVA[0]
    usual = ("mutex", "rwlock", "convoy", "pool", "unix", "child", "sleep", "gc")
    cannot = {**HAS_THREADS, **HAS_NO_GIL, **BLOCKS_IN_CLIENT,
              "memory": "it cannot turn reading ahead off, so reclaim only about equals the reading"}

    def serve(self):
        return Service(self, self.java, *JAVA[1:], "Planted", "PORT", WORKERS, cgroup=self.group)

    def prepare_for(self, rows):
        if "flock" in rows:
            second = self.serve()
            self.pids.append(second.pid)
            self.lender = Connection(self, second)

    def contend_for_file(self, row):
        self.lender.send("lend", self.unit_ms).read()
        self.ask(row)


@needs("cgroup2", "program:go")
class Go(Matrix, PlantedCase):
    usual = ("mutex", "condition", "chain", "convoy", "tcp", "library", "child", "sleep")
    cannot = {**HAS_THREADS, **HAS_NO_GIL, "pool": "net/http starts a goroutine for each connection"}

    def program(self):
        return PROGRAMS / "planted"

    def serve(self):
        return Service(self, self.program(), "ADDRESS", cgroup=self.group, env={"GOMAXPROCS": "4"})


@needs("cgroup2", "program:node")
class Node(Matrix, PlantedCase):
    node = "node"
    usual = ("cpu", "mutex", "loop", "tcp", "child", "gc")
    ONE_THREAD = "its requests share one thread, so they queue as in the row loop"
    cannot = {**HAS_NO_GIL, "pool": ONE_THREAD, "convoy": ONE_THREAD, "deadlock": ONE_THREAD,
              "library": "its HTTP client is called back from the socket, as in the row tcp",
              "rwlock": "it has none", "flock": "it has no file locks",
              "memory": "it cannot map a file, which is what makes reclaim outweigh the reading"}
    # A function that is suspended in an await is in no stack.
    instead = {name: replace(ROWS[name], function=None) for name in ("tcp", "unix")}

    def serve(self):
        # Functions whose code a collection moves are unnamed in the samples just before it.
        return Service(self, self.node, "--expose-gc", "--no-compact", SOURCES / "planted.js", "PORT",
                       cgroup=self.group)

    def test_a_timer_is_not_charged_to_a_request_that_sleeps(self):
        self.prepare()
        recording = self.record("-p", self.server.pid, "--slower-than", "10ms", "-F", 500)
        self.client.send("timer", 500).read()
        capture = self.stop_recording(recording)
        self.assertEqual(capture.folded().sampled().weight("expireCarts"), 0)
        self.assertGreater(capture.folded("--follow").weight("expireCarts"), 0)
        self.assertIn("meanwhile thread", " ".join(capture.report().split()))
        self.assertRegex(recording.stderr, r"perfgate: \d+ requests? in ")


@lengthy
@needs("runtime:java-21")
class Java21(Java):
    java = runtime_path("java-21") / "bin" / "java"


@lengthy
@needs("runtime:go-1.26")
class NewestGo(Go):
    def program(self):
        self.execute(runtime_path("go-1.26") / "bin" / "go", "build", "-ldflags=-s -w", "-o", "planted",
                     SOURCES / "planted.go",
                     env={"GOCACHE": str(BUILD / "go-cache"), "GOTOOLCHAIN": "local", "CGO_ENABLED": "0"})
        return self.scratch / "planted"
