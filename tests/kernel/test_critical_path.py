"""Planted causes that lie behind locks, hand-overs and sockets come first in a report."""

import os
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from support import MS, also_in_guests, needs
from support.clients import HttpClient, PostgresClient, RedisClient
from support.ports import LOOPBACK
from support.web_servers import GoShop, JavaShop, Nginx, NodeShop

from .planted import PlantedCase, shown, total

UNIT = 40 * MS  # how long a culprit of the workloads takes
ROUNDS = 3
SLEEPS = 12


def root_of(cause):
    """On a busy machine the root is often preempted, and the chain goes on to some bystander."""
    chain = [*cause["through"], cause["root"]]
    return chain[-2] if len(chain) > 1 and chain[-2]["reason"] == "preempted" else chain[-1]


def matches(link, reason=None, function=None, resource=None, root=None, comm=None):
    return bool(link and reason in (None, link["reason"]) and comm in (None, link.get("comm"))
                and function in (None, *link["stack"])
                and (resource is None or (link["resource"] or "").endswith(resource))
                and (root is None or matches(root_of(link), **root)))


class Case(PlantedCase):
    def workload(self, *arguments):
        return super().workload(*arguments, cgroup=self.group)

    def check(self, capture, planted_ns, *options, **expected):
        report = capture.json(*options)
        causes = report["causes"]
        found = total(cause for cause in causes if matches(cause, **expected))
        self.note += f" {found / planted_ns:.0%}"
        self.assertEqual(total(causes),
                         sum(window["duration_ns"] for window in report["kept"]))
        self.assertTrue(causes and matches(causes[0], **expected), shown(causes))
        self.assertGreaterEqual(found, 0.8 * planted_ns, shown(causes))
        self.assertFalse([cause for cause in causes if cause["reason"] in ("lock", "queue")
                          and (root_of(cause) or {}).get("comm", "").startswith("decoy")],
                         shown(causes))
        return report


@needs("uprobes")
class Locks(Case):
    def run_planted(self, cause):
        workload = self.workload("planted", cause, ROUNDS)
        recording = self.record("-p", workload.pid, "--during", "func:request")
        workload.finish()
        return workload, recording.stop()

    def check_holder(self, cause):
        _, capture = self.run_planted(cause)
        self.check(capture, ROUNDS * UNIT, reason="lock", function="on_mutex",
                   root={"comm": "culprit", "function": "compact_table"})

    @also_in_guests
    def test_a_mutex_is_rooted_in_its_holders_function(self):
        self.check_holder("mutex")

    def test_a_convoy_is_rooted_in_its_slow_holder(self):
        self.check_holder("convoy")

    @needs("io-cgroup")
    def test_a_chain_of_locks_is_rooted_in_a_file(self):
        self.group.limit_writes(self.scratch, 5 << 20)
        workload, capture = self.run_planted("chain")
        self.check(capture, sum(line["duration_ns"] for line in workload.log("flushed")),
                   reason="lock", root={"comm": "culprit", "reason": "disk",
                                        "resource": "planted.journal", "function": "flush_journal"})

    def test_a_deadlock_has_both_stacks_at_the_timeout(self):
        for mode, rule in (((), ("--during", "func:request")), (("serve",), ())):
            with self.subTest(rule=rule):
                workload = self.workload("planted", "deadlock", 1, 40, *mode)
                recording = self.record("-p", workload.pid, *rule, "--timeout", "500ms")
                workload.go()
                recording.wait_until(lambda: any(window["end"] == "timeout" for window in
                                                 recording.capture.kept()), "the timeout")
                self.check(recording.stop(), 500 * MS, reason="lock", function="on_deadlock",
                           root={"reason": "lock", "function": "lock_in_reverse"})

    def test_after_lost_records_the_time_is_other(self):
        workload = self.workload("planted", "mutex", 24, 100)
        # Each CPU has a ring of its own to fill.
        for thread in os.listdir(f"/proc/{workload.pid}/task"):
            os.sched_setaffinity(int(thread), {min(os.sched_getaffinity(0))})
        recording = self.record("-p", workload.pid, "--during", "func:request", "--stacks", "auto,65528")
        recording.signal(signal.SIGSTOP)
        workload.finish()
        recording.signal(signal.SIGCONT)
        report = recording.stop().json()
        causes = report["causes"]
        self.assertGreater(report["lost"]["samples"], 0)
        self.assertEqual(total(causes),
                         sum(window["duration_ns"] for window in report["kept"]))
        last = max((window for window in report["kept"] if window["duration_ns"] >= 100 * MS),
                   key=lambda window: window["start_ns"])
        self.check(recording.capture, 100 * MS, "--window", last["id"], reason="lock",
                   root={"reason": "other"})


class Peer:
    """A slow service outside the target. `waits` has how long it kept each caller."""

    def __init__(self, fixtures, family):
        self.listener = fixtures.cleanups.enter_context(socket.socket(family))
        is_tcp = family == socket.AF_INET
        self.listener.bind((LOOPBACK, 0) if is_tcp else str(fixtures.folder("peer") / "socket"))
        self.listener.listen()
        self.listener.settimeout(60)
        self.argument = self.listener.getsockname()[1] if is_tcp else self.listener.getsockname()
        self.address = f"{LOOPBACK}:{self.argument}" if is_tcp else self.argument
        self.waits = []

    def answer(self, meanwhile):
        with self.listener.accept()[0] as caller:
            caller.recv(1)
            asked = time.monotonic_ns()
            meanwhile()
            time.sleep(UNIT / 1e9)
            self.waits.append(time.monotonic_ns() - asked)
            caller.sendall(b"!")


class Caller:
    """A connection that sends now and reads later."""

    def __init__(self, fixtures, port):
        self.socket = fixtures.cleanups.enter_context(socket.socket())
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 16384)
        self.socket.settimeout(60)
        self.socket.connect((LOOPBACK, port))

    def send(self, request):
        self.socket.sendall(request.encode())
        return time.monotonic_ns()

    def get(self, path):
        return self.send(f"GET {path} HTTP/1.1\r\n\r\n")

    def read(self, ending=b"\r\n\r\n"):
        data = b""
        while not data.endswith(ending):
            data += self.socket.recv(1 << 16) or self.fail()
        return data

    @staticmethod
    def fail():
        raise AssertionError("the server closed the connection")


class Served(Case):
    def serve(self, *arguments):
        self.server = self.workload("server_models", *arguments)
        self.port = self.server.log("ready")[0]["port"]
        self.recording = self.record("-p", self.server.pid)
        self.client = HttpClient(self.port)
        self.cleanups.callback(self.client.close)

    def decoys(self):
        for path in ["/"] * 30 + ["/image"]:
            self.client.request(path)

    def check_hand_over(self, model):
        self.serve(model)
        for _ in range(ROUNDS):
            self.decoys()
            self.client.request("/invoice")
        capture = self.recording.stop()
        report = self.check(capture, ROUNDS * UNIT, function="render_invoice")
        for window in report["kept"]:
            if window["label"] == "GET /invoice":
                self.assertEqual(window["comm"], "worker")
                profile = capture.folded("--window", window["id"])
                self.assertGreater(profile.sampled().share("worker", "render_invoice"), 90, profile)
                self.assertEqual(profile.weight("resize_image") + profile.weight("run_decoy"), 0)

    def test_a_request_is_followed_through_a_pipe(self):
        self.check_hand_over("pipe-pool")

    def test_a_request_is_followed_through_a_queue(self):
        self.check_hand_over("queue-pool")

    def check_stall(self, model, stalls):
        """Each of the victims would have been fast."""
        self.serve(model)
        self.decoys()
        callers = [Caller(self, self.port) for _ in range(stalls + 8)]
        for caller in callers:
            caller.get("/")
            caller.read()
        for caller in callers[:stalls]:
            caller.get("/index")
        self.server.wait_for_log("stalling", stalls)
        for caller in callers[stalls:]:
            caller.get("/victim")
        self.server.close_stdin()
        for caller in callers:
            caller.read()
        capture = self.recording.stop()
        stall_ns = min(line["duration_ns"] for line in self.server.log("working"))
        report = self.check(capture, 8 * stall_ns, reason="queue", resource=f":{self.port}",
                            root={"function": "rebuild_index"})
        for window in report["kept"]:
            if window["label"] == "GET /victim":
                self.assertEqual(capture.folded("--window", window["id"]).weight("rebuild_index"), 0)

    def test_a_pool_with_every_worker_busy_is_a_queue(self):
        for model in ("pipe-pool", "queue-pool"):
            with self.subTest(model):
                self.check_stall(model, 2)

    def test_a_stalled_loop_is_a_queue(self):
        self.check_stall("loop", 1)

    def check_peer(self, model, **expected):
        for family in (socket.AF_INET, socket.AF_UNIX):
            with self.subTest(family):
                peer = Peer(self, family)
                self.serve(model, peer.argument)
                caller = Caller(self, self.port)
                for _ in range(ROUNDS):
                    caller.get("/rates")
                    peer.answer(self.decoys)
                    caller.read()
                capture = self.recording.stop()
                report = self.check(capture, sum(peer.waits), reason="peer", resource=peer.address,
                                    **expected)
                for window in report["kept"]:
                    if window["label"] == "GET /rates":
                        self.assertEqual(
                            capture.folded("--window", window["id"]).weight("resize_image"), 0)

    def test_a_thread_blocks_for_a_slow_peer(self):
        self.check_peer("threads", function="fetch_rates")

    def test_a_loop_serves_others_while_a_peer_is_slow(self):
        self.check_peer("loop")

    def test_a_client_that_reads_slowly_is_not_the_servers_fault(self):
        server = self.workload("server_models", "threads")
        port = server.log("ready")[0]["port"]
        everything = self.record("-p", server.pid, "--during", "request", "--slower-than", 0)
        slow_ones = self.record("-p", server.pid, "--during", "request", "--slower-than", "400ms")
        caller = Caller(self, port)
        caller.get("/large")
        caller.socket.recv(1)
        time.sleep(0.6)
        caller.read(bytes(256 << 10))
        caller.get("/")
        caller.read()
        self.check(everything.stop(), 600 * MS, reason="client", resource=f":{port}")
        self.assertEqual(slow_ones.stop().kept(), [])


class Real(Case):
    def check_sleeps(self, server, reason="sleep", clients=1, **expected):
        """A runtime's timer shows only if it, and no other client, wakes the thread."""
        def ask():
            client = HttpClient(server.port)
            for _ in range(SLEEPS // clients):
                for path in ["/"] * 10 + ["/sleep?ms=60"]:
                    client.request(path)
            client.close()

        warming = HttpClient(server.port)
        warming.request("/sleep?ms=1")
        warming.close()
        recording = self.record("-p", server.pid)
        with ThreadPoolExecutor() as pool:
            for done in [pool.submit(ask) for _ in range(clients)]:
                done.result()
        self.check(recording.stop(), SLEEPS * 60 * MS, reason=reason, **expected)

    @needs("program:go")
    def test_a_goroutine_is_followed(self):
        self.check_sleeps(GoShop(self, cgroup=self.group))

    @needs("program:java")
    def test_an_executor_is_followed(self):
        self.check_sleeps(JavaShop(self, cgroup=self.group), clients=2, function="Shop.pause")

    @needs("program:node")
    def test_a_timer_of_node_is_a_sleep(self):
        self.check_sleeps(NodeShop(self, cgroup=self.group))

    @needs("program:/usr/sbin/nginx", "program:go")
    def test_nginx_waits_for_its_upstream(self):
        upstream = GoShop(self, cgroup=self.group)
        self.check_sleeps(Nginx(self, upstream, cgroup=self.group), "peer", 2, resource=upstream.address)

    @needs("program:redis-server")
    def test_redis_is_stalled_by_keys(self):
        redis = self.redis(tcp=True, cgroup=self.group)
        redis.command("DEBUG", "POPULATE", 500_000)
        redis.command("CONFIG", "SET", "slowlog-log-slower-than", 1000)
        recording = self.record("-p", redis.pid)
        client = RedisClient(redis.port)
        for _ in range(30):
            client.pipeline("GET key:1")
        client.close()
        culprit, *victims = callers = [Caller(self, redis.port) for _ in range(7)]
        for caller in callers:
            caller.send("*1\r\n$4\r\nPING\r\n")
            caller.read(b"\r\n")
        # Stopped, it finds them all at once, however slow this process is.
        redis.server.signal(signal.SIGSTOP)
        culprit.send("*2\r\n$4\r\nKEYS\r\n$2\r\n*x\r\n" * 3)
        for victim in victims:
            victim.send("*1\r\n$4\r\nPING\r\n")
        redis.server.signal(signal.SIGCONT)
        culprit.read(b"*0\r\n" * 3)
        for victim in victims:
            victim.read(b"\r\n")
        capture = recording.stop()
        stall_ns = sum(ns for command, ns in redis.slowlog() if command == "KEYS *x")
        self.check(capture, len(victims) * stall_ns, reason="queue",
                   root={"function": "keysCommand"})

    @needs("program:/usr/lib/postgresql/15/bin/postgres")
    def test_a_row_lock_is_rooted_in_an_idle_session(self):
        postgres = self.postgres(tcp=True, cgroup=self.group)
        postgres.query("CREATE TABLE stock AS SELECT 1 AS count")
        recording = self.record("-p", postgres.pid)
        holder, waiter = PostgresClient(postgres.port), PostgresClient(postgres.port)
        self.cleanups.callback(holder.close)
        self.cleanups.callback(waiter.close)
        # The wait outlasts this, and so is interrupted by an alarm.
        waiter.query("SET deadlock_timeout = 200; SET log_lock_waits = on", "")
        for _ in range(30):
            waiter.query("SELECT 1", "")
        holder.query("BEGIN; UPDATE stock SET count = 2", "")
        waiting = threading.Thread(target=waiter.query, args=("UPDATE stock SET count = 3", ""))
        waiting.start()
        postgres.server.wait_for_output("still waiting for ShareLock")
        time.sleep(0.1)
        holder.query("COMMIT", "")
        waiting.join()
        self.check(recording.stop(), holder.log[-1].sending_ns - waiter.log[-1].sent_ns,
                   reason="lock", root={"reason": "client", "resource": f":{postgres.port}"})
