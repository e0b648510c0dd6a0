"""--during request, against a server and clients that note the times around their own calls."""

import ctypes
import os
import signal
import socket
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

from kernel.served import Client, Listener, Server, query, windows_of
from support import IN_GUEST, MS, SECOND, US, TestCase, also_in_guests, on_every_kernel, wait_until
from support.daemon import Daemon

now = time.monotonic_ns
CLONE_NEWNET = 0x40000000
CLOCK_SKEW = 100 * US  # BPF reads the clock without its lock
BIG = 2 << 20  # more than the sockets' buffers hold


@dataclass
class Expected:
    """Bounds that are None come from the server's log of the request NAME."""

    name: str
    label: str
    sent: int
    arrived_by: int | None = None
    end: tuple[int, int] | None = None
    ended_by: str = "close"
    gave_up: bool = False
    status: int | None = 200
    client_ns: int = 0  # at least


def unpaired(capture):
    return dict(query(capture.path, "SELECT kind, connections FROM unpaired"))


class Traffic(TestCase):
    """Each case adds the windows that it expects, and there must be no others."""

    def setUp(self):
        self.server = Server(self)
        self.expected = []
        self.count = 0

    def connect(self, listener, channel=None):
        client = Client(listener, channel)
        self.addCleanup(client.close)
        return client

    def new_name(self):
        self.count += 1
        return "case" + "".join(chr(ord("a") + int(digit)) for digit in str(self.count))

    def expect(self, name, sent, **facts):
        self.expected.append(Expected(name, facts.pop("label", f"GET /{name}"), sent, **facts))

    def fetch(self, client, steps="", **facts):
        name = self.new_name()
        self.expect(name, client.fetch(f"{name}?{steps}"), **facts)

    def ask(self, client, steps="", size=2, **facts):
        """In a protocol that perfgate does not know."""
        name = self.new_name()
        sent = client.send(f"#{name}?{steps}\n")
        client.reader.read(size)
        self.expect(name, sent, label=client.listener.name, status=None, **facts)

    @contextmanager
    def stopped(self):
        """Requests that are sent meanwhile must have arrived before the server goes on."""
        first = len(self.expected)
        self.server.process.signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.server.pid, os.WSTOPPED)
        yield
        time.sleep(0.05)
        for expected in self.expected[first:]:
            expected.arrived_by = now()
        self.server.process.signal(signal.SIGCONT)

    def wait_until_the_server_sleeps(self):
        def sleeps():
            states = []
            for thread in os.scandir(f"/proc/{self.server.pid}/task"):
                try:
                    with open(f"{thread.path}/stat", encoding="ascii") as status:
                        states.append(status.read().rpartition(")")[2].split()[0])
                except (FileNotFoundError, ProcessLookupError):
                    return False
            return set(states) == {"S"}

        wait_until(sleeps, "the server to sleep")

    def check_window(self, window, expected):
        needs_log = not expected.arrived_by or not expected.end
        logged = self.server.served(expected.name) if needs_log else {}
        low, high = expected.end or (logged["sending_ns"], logged["sent_ns"])
        self.assertEqual((window.ended_by, window.gave_up, window.status),
                         (expected.ended_by, expected.gave_up, expected.status))
        self.assertBetween(window.start, expected.sent - CLOCK_SKEW,
                           (expected.arrived_by or logged["read_ns"]) + CLOCK_SKEW, "its start")
        if expected.ended_by == "timeout":
            self.assertEqual(window.end - window.start, self.timeout)
        else:
            self.assertBetween(window.end, low - CLOCK_SKEW, high + CLOCK_SKEW, "its end")
        if not expected.end:
            self.assertEqual(window.tid, logged["tid"])
        if expected.client_ns:
            self.assertBetween(window.client_ns, expected.client_ns, window.end - window.start)
        else:
            self.assertEqual(window.client_ns, 0)

    def check(self, capture):
        windows = windows_of(capture)
        for expected in self.expected:
            with self.subTest(expected=expected):
                window = next((each for each in windows if each.label == expected.label), None)
                self.assertTrue(window, "it has no window")
                windows.remove(window)
                self.check_window(window, expected)
        self.assertEqual(windows, [])
        self.assertEqual(capture.json()["windows"]["seen"], len(self.expected))


class Windows(Traffic):
    timeout = (6 if IN_GUEST else 3) * SECOND

    def ended(self, name):
        """Waits for the window of the request NAME, and returns the time."""
        self.recording.wait_until(
            lambda: any(name in each.label for each in windows_of(self.recording.capture)),
            f"the window of {name}")
        return now()

    def never_answered(self, listener):
        """Of the three, only the client that closes has given up."""
        for ending in "stays", "half-closes", "closes":
            client, name = self.connect(listener), self.new_name()
            sent = client.get(f"{name}?never")
            self.server.served(name)
            before = now()
            if ending == "half-closes":
                client.socket.shutdown(socket.SHUT_WR)
            if ending != "closes":
                self.expect(name, sent, end=(0, 0), ended_by="timeout", status=None)
                continue
            client.close()
            self.expect(name, sent, end=(before, self.ended(name)), gave_up=True, status=None)

    def ways_to_read_and_send(self, where):
        ways = ["send", "writev", "sendmsg", "sendfile", "splice", "uring", "uringmsg", "uringrw"]
        for way in "recv", "readv", "recvmsg", "peek", "bytewise", "uring", "uringmsg", "uringrw":
            client = self.connect(self.server.listen(where, way))
            self.fetch(client, f"by={ways.pop()},size=9000,status=404", status=404)
            self.fetch(client)
        spliced = self.connect(self.server.listen(where, "splice"))
        self.ask(spliced)
        # Nothing knows of a unix connection that is read by splice until its first send has returned.
        self.server.served(self.expected[-1].name)
        self.ask(spliced)

    def replies_in_parts(self, listener):
        client = self.connect(listener)
        self.fetch(client, "parts=3,gap=20")
        self.fetch(client, "parts=2,gap=20,nolength")
        client = self.connect(listener)
        self.ask(client, "parts=3,gap=20", size=6)
        self.ask(client, "parts=2,gap=20", size=4)
        client.close()
        self.ask(self.connect(listener))

    def waiting_to_be_read(self, listeners):
        """Before the accept, even on a listener that has never been read from, and after it."""
        accepted = self.connect(listeners[0])
        self.fetch(accepted)
        with self.stopped():
            clients = [accepted, *map(self.connect, listeners[1:])]
            for client in clients:
                name = self.new_name()
                self.expect(name, client.get(name))
        for client in clients:
            client.read_reply()

    def half_close_and_giving_up(self, listener):
        client, name = self.connect(listener), self.new_name()
        self.expect(name, client.get(f"{name}?sleep=30"))
        client.socket.shutdown(socket.SHUT_WR)
        client.read_reply()
        for resets in False, True:
            client, name = self.connect(listener), self.new_name()
            self.fetch(client)
            if resets:
                client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            with self.stopped():
                sent = client.get(f"{name}?never,hangup")
                before = now()
                client.close()
                self.expect(name, sent, end=(before, 0), gave_up=True, status=None)
            gave_up = self.expected[-1]
            # Without fentry, nothing tells of a unix socket's close at once.
            is_exact = IN_GUEST or listener.family != socket.AF_UNIX
            gave_up.end = before, (gave_up.arrived_by if is_exact else self.ended(name))

    def slow_clients(self, listener):
        client, name = self.connect(listener), self.new_name()
        sent = client.send(f"POST /{name} HTTP/1.1\r\nContent-Length: 4\r\n\r\nab")
        self.wait_until_the_server_sleeps()
        time.sleep(0.05)
        client.send("cd")
        client.read_reply()
        self.expect(name, sent, label=f"POST /{name}", client_ns=50 * MS)
        for steps in "", ",noblock":
            name = self.new_name()
            sent = client.get(f"{name}?size={BIG}{steps}")
            client.reader.peek(1)
            self.wait_until_the_server_sleeps()
            time.sleep(0.1)
            client.read_reply()
            self.expect(name, sent, client_ns=50 * MS)

    def read_before_the_last_send_returns(self, where):
        client = self.connect(self.server.listen(where, "split"))
        first, second = self.new_name(), self.new_name()
        self.expect(first, client.get(f"{first}?size={BIG}"), client_ns=1)
        client.reader.peek(1)
        self.wait_until_the_server_sleeps()
        self.expect(second, client.get(second))
        self.wait_until_the_server_sleeps()
        client.read_reply()
        client.read_reply()

    def pipelined(self, listener):
        """Requests that are read together share a window."""
        client, first, last = self.connect(listener), self.new_name(), self.new_name()
        sent = client.send("".join(f"GET /{name} HTTP/1.1\r\n\r\n" for name in (first, last)))
        client.read_reply()
        client.read_reply()
        self.expect(last, sent, label=f"GET /{first}", arrived_by=self.server.served(first)["read_ns"])

    def socket_beside(self, listener):
        def make():
            with open(f"/proc/{listener.thread}/ns/net", "rb") as namespace:
                self.assertEqual(ctypes.CDLL(None).setns(namespace.fileno(), CLONE_NEWNET), 0)
            return socket.socket()

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(make).result()

    def other_listeners(self):
        for where in "::1", f"@perfgate-{self.server.pid}":
            self.ask(self.connect(self.server.listen(where)))
        self.fetch(self.connect(self.server.listen(options="backlog0")))
        self.fetch(self.connect(self.server.listen(options="fork")))
        inside = self.server.listen("0.0.0.0", "netns")
        self.ask(self.connect(inside, self.socket_beside(inside)))
        greeted = self.server.listen(options="greet")
        self.connect(greeted).reader.readline()
        client = self.connect(greeted)
        client.reader.readline()
        self.fetch(client)

    @also_in_guests
    @on_every_kernel
    def test_each_request_is_one_window_from_its_arrival_to_its_last_byte(self):
        listeners = [self.server.listen(), self.server.listen("unix")]
        earlier = [self.connect(listener) for listener in listeners]
        for client in earlier:
            client.fetch("before")
        unread = [self.server.listen(), self.server.listen("unix")]
        outsider = Server(self)
        self.wait_until_the_server_sleeps()
        self.recording = self.record("-p", self.server.pid, "--during", "request", "-F", 100,
                                     "--timeout", f"{self.timeout}ns")
        for listener in listeners:
            self.never_answered(listener)
        for client in earlier:
            # Before 6.3, a read that was already waiting is not seen, and nor are its bytes.
            self.ask(client)
            client.close()
        self.connect(outsider.listen()).fetch("outsider")
        self.waiting_to_be_read([listeners[0], *unread, self.server.listen(),
                                 self.server.listen("unix")])
        for listener, where in zip(listeners, ("127.0.0.1", "unix")):
            self.connect(listener)
            self.ways_to_read_and_send(where)
            self.replies_in_parts(listener)
            self.half_close_and_giving_up(listener)
            self.slow_clients(listener)
            self.read_before_the_last_send_returns(where)
            self.pipelined(listener)
        self.other_listeners()
        self.recording.wait_until(
            lambda: sum(each.ended_by == "timeout" for each in windows_of(self.recording.capture)) >= 4,
            "the timeouts")
        name = self.new_name()
        sent = self.connect(listeners[0]).get(f"{name}?never")
        self.server.served(name)
        before = now()
        capture = self.recording.stop()
        self.expect(name, sent, end=(before, now()), ended_by="stop", status=None)
        self.check(capture)
        self.assertEqual(capture.json()["counters"]["unpaired_connections"], 0)
        inferred = dict(query(capture.path, "SELECT * FROM listeners"))
        self.assertEqual((inferred[listeners[0].name], inferred[unread[0].name]), (1, 0))


class Rules(Traffic):
    def test_with_no_rule_the_slow_request_is_kept_with_its_samples(self):
        listener = self.server.listen(options="split")
        recording = self.record("-p", self.server.pid, "--timeout", "60s")
        client = self.connect(listener)
        for _ in range(2000):
            client.fetch("items?quiet")
        client.fetch("invoice?spin=200")
        self.server.served("invoice")
        capture = recording.stop()
        report = capture.json()
        self.assertEqual({label["label"]: label["seen"] for label in report["labels"]},
                         {"GET /items": 2000, "GET /invoice": 1})
        slow, = [window for window in report["kept"] if window["label"] == "GET /invoice"]
        self.assertEqual((slow["tid"], slow["status"], slow["gave_up"]),
                         (self.server.served("invoice")["tid"], 200, False))
        self.assertGreater(capture.folded("--window", slow["id"]).weight("compute"), 100 * MS)
        self.assertIn(f"requests on {listener.name}", capture.report())

    def test_a_client_s_time_does_not_make_a_request_slow(self):
        client = self.connect(self.server.listen())
        recording = self.record("-p", self.server.pid, "--slower-than", "1s", "--baseline", 1)
        client.send("POST /upload HTTP/1.1\r\nContent-Length: 1\r\n\r\n")
        time.sleep(1.3)
        client.send("a")
        client.read_reply()
        self.server.served("upload")
        window, = windows_of(recording.stop())
        self.assertGreater(window.end - window.start, 1200 * MS)
        self.assertTrue(window.baseline)

    def test_conditions_choose_by_port_path_and_label(self):
        first, second, local = (self.server.listen(where)
                                for where in ("127.0.0.1", "127.0.0.1", "unix"))
        cases = {
            f'port == {first.address[1]} || path == "{local.name}"': [first, first, local, local],
            f'port == {second.address[1]} && label != "GET /health"': [second],
        }
        recordings = [self.record("-p", self.server.pid, "--during", f"request if {condition}",
                                  *(("--label", "port") if "label" in condition else ()))
                      for condition in cases]
        for listener in first, second, local:
            for name in "health", "cart":
                self.connect(listener).fetch(name)
        self.server.process.wait_for_log("request", 6)
        self.assertEqual([[window.label for window in windows_of(recording.stop())]
                          for recording in recordings],
                         [["GET /health", "GET /cart"] * 2, [str(second.address[1])]])

    def test_counts_follow_the_threads_and_a_scope_widens(self):
        clients = [self.connect(self.server.listen(options=options)) for options in ("", "split")]
        counted = self.record("-p", self.server.pid, "--during", "request", "--count", "page-faults")
        wide = self.record("-p", self.server.pid, "--during", "request", "--scope", "process",
                           "--limit", "3/1h")
        for client in clients:
            client.fetch("warm")
            client.fetch("touch?touch=3000,spin=100")
        self.server.process.wait_for_log("request", 4)
        for window in counted.stop().kept()[1::2]:
            self.assertBetween(window["counts"]["page-faults"], 3000, 3100)
        capture = wide.stop()
        self.assertEqual(query(capture.path, "SELECT scope FROM windows"), [("process",)] * 3)
        self.assertGreater(capture.folded().weight("compute"), 0)

    def test_only_the_target_s_share_of_an_inherited_listener_counts(self):
        with socket.create_server(("127.0.0.1", 0)) as shared:
            self.server = Server(self, pass_fds=[shared.fileno()])
            listener = Listener(socket.AF_INET, shared.getsockname(), "", 0)
            recording = self.record("-p", self.server.pid, "--during", "request")
            foreign = self.connect(listener)
            foreign.get("foreign")
            with shared.accept()[0] as served:
                served.recv(100)
                served.send(b"HTTP/1.1 204 OK\r\n\r\n")
            client = self.connect(listener)
            sent = client.get("inherited")
            time.sleep(0.05)
            self.expect("inherited", sent, arrived_by=now())
            self.server.process.send(f"fd:{shared.fileno()} fork")
            client.read_reply()
            self.server.served("inherited")
            self.check(recording.stop())

    def test_a_budget_sheds_samples_and_still_times_every_request(self):
        client = self.connect(self.server.listen())
        recording = self.record("-p", self.server.pid, "--during", "request", "--budget", "0.01%")
        count = 0
        while "is used up" not in recording.stderr or count % 500:
            client.fetch("items?quiet")
            count += 1
        for _ in range(500):
            client.fetch("items?quiet")
        client.close()
        self.server.process.wait_for_log("closed")
        report = recording.stop().json()
        self.assertEqual(report["windows"]["seen"], count + 500)
        self.assertEqual(report["counters"]["detaches"], 0)
        self.assertGreater(report["counters"]["windows_over_budget"], 0)

    def test_an_incident_keeps_its_windows_and_their_cause_on_the_daemon_s_budget(self):
        client = self.connect(self.server.listen())
        recording = self.record("-p", self.server.pid, "--during", "request", "--slower-than", "5ms",
                                "--budget", "2%", "-F", 10000)
        for _ in range(24):
            client.fetch("invoice?spin=50")
        self.server.process.wait_for_log("request", 24)
        capture = recording.stop()
        report = capture.json()
        self.assertIn("samples are taken less often", recording.stderr)
        self.assertEqual(report["windows"]["kept"], 24)
        running = sum(window["time_ns"]["running"] for window in report["kept"])
        self.assertGreater(capture.folded().sampled().weight("compute"), 0.8 * running)

    def test_what_cannot_be_timed_is_told_while_recording_with_a_rule_that_would_work(self):
        idle = Server(self)
        sink, plain = self.server.listen(options="sink"), self.server.listen()
        daemon = Daemon(self, {"idle": {"pid": idle.pid}}).start()
        recording = self.record("-p", self.server.pid)
        once = self.connect(sink)
        once.send("#event\n")
        once.close()
        client = self.connect(plain)
        client.send(f"#first?size={BIG}\n")
        client.reader.peek(1)
        client.send("#second\n")
        client.reader.read(BIG + 2)
        self.server.process.wait_for_log("closed")
        recording.wait_for_output("a stream with no replies has no requests to time: use --during")
        stream = self.connect(sink)
        while unpaired(recording.capture).get("no_replies") != 2:
            stream.send("#event\n")
            time.sleep(0.05)
        daemon.process.wait_for_output("listened on no TCP or unix stream socket: use --during")
        capture = recording.stop()
        self.assertEqual(unpaired(capture), {"no_replies": 2, "not_alternating": 1})
        self.assertEqual(capture.json()["counters"]["unpaired_connections"], 3)
        self.assertIn("--during func:", capture.report())

    def test_the_report_says_that_the_target_served_nothing(self):
        listener = self.server.listen()
        report = self.record("-p", self.server.pid).stop().report()
        self.assertIn(f"served no requests, though it listens on {listener.name}",
                      " ".join(report.split()))
