"""--before: the history that a kept window gets, against what the workloads logged."""

import signal
import sys
import time
from collections import namedtuple
from pathlib import Path

from support import IN_GUEST, MS, Capture, also_in_guests, lengthy, needs, wait_until, web_servers
from support.clients import HttpClient
from support.daemon import Daemon, Service, bpf_ids, bpftool
from support.web_servers import JAVA, PROGRAMS, SOURCES

from .managed import having, share, shown, stacks_of
from .scripted import CLOCK_SLACK, SMALL_RINGS, SYSCALL_PAIR, ScriptCase
from .served import Client, Server
from .stacks import query

LENGTH = 500 * MS
BEFORE = ("--before", "500ms")
FUNCTIONS = {"work": "work", "other": "other_work", "outside": "outside"}  # of script's steps

Sample = namedtuple("Sample", "time pid tid weight functions")


def started(capture):
    return query(capture, "SELECT value FROM settings WHERE name = 'started_monotonic_ns'")[0][0]


def history(capture):
    """The stored samples, with times by CLOCK_MONOTONIC."""
    zero = started(capture)
    return [Sample(zero + offset, pid, tid, weight, (functions or "").split("\n"))
            for offset, pid, tid, weight, functions in query(capture, """
        SELECT time_ns, pid, tid, weight,
               (SELECT group_concat(function, char(10)) FROM stack_frames f WHERE f.stack = s.stack)
        FROM before_samples s JOIN threads t ON t.id = s.thread""")]


def within(samples, start, end):
    return [sample for sample in samples if start <= sample.time < end]


def weight(samples):
    return sum(sample.weight for sample in samples)


class HistoryCase(ScriptCase):
    def assertTrueTo(self, script, capture):
        """Each window's history has what SCRIPT logged for that time, and nothing else."""
        samples = history(capture)
        steps = [step for step in script.log() if step["event"] in FUNCTIONS]
        opens = {window["id"]: started(capture) + window["start_ns"] for window in capture.kept()}
        self.assertLessEqual({sample.pid for sample in samples},
                             {entry["pid"] for entry in script.log()})
        for sample in samples:
            self.assertTrue(any(0 < end - sample.time <= LENGTH for end in opens.values()), sample)
            for event, function in FUNCTIONS.items():
                self.assertTrue(function not in sample.functions or any(
                    (step["event"], step["tid"]) == (event, sample.tid)
                    and step["before"] - CLOCK_SLACK <= sample.time <= step["after"] + CLOCK_SLACK
                    for step in steps), sample)
        for number, end in opens.items():
            own = within(samples, end - LENGTH, end)
            self.assertEqual(capture.folded("--before", "--window", number).weight("[before]"),
                             weight(own))
            for step in steps:
                inside = max(0, min(step["after"], end) - max(step["before"], end - LENGTH))
                # Its CPU clock also counts a virtual CPU's stalls, in which nothing ticks.
                least = step["number"] * MS - (step["after"] - step["before"] - inside)
                found = weight(sample for sample in within(own, step["before"], step["after"])
                               if FUNCTIONS[step["event"]] in sample.functions
                               and sample.tid == step["tid"])
                # On a CPU that is shared, which ticks a thread gets is a matter of chance.
                self.assertBetween(found, 0.4 * least - 10 * MS,
                                   1.6 * min(inside, step["cpu_ns"]) + 30 * MS, (number, step))
        return samples


class Histories(HistoryCase):
    @also_in_guests
    def test_each_kept_window_has_what_ran_before_it(self):
        """The windows: at the start, after two threads, overlapping that one, and a long one."""
        outsider = self.workload("script", "go outside:900")
        self.begin("getppid getsid work:50 sleep:550 "
                   "thread { name:helper other:150 } work:150 join getppid work:20 getsid "
                   "other:50 getppid getsid "
                   "fork { work:100 exec other:100 } wait getppid outside:100 sleep:1300 getsid go",
                   *SYSCALL_PAIR, *BEFORE)
        armed = time.monotonic_ns()
        outsider.go()
        self.script.finish()
        capture = self.recording.stop()
        samples = self.assertTrueTo(self.script, capture)

        report = capture.json("--before")
        first, *others = sorted(report["kept"], key=lambda window: window["start_ns"])
        self.assertBetween(first["before"]["sampled_ns"],
                           min(started(capture) + first["start_ns"] - armed, LENGTH),
                           min(first["start_ns"], LENGTH))
        self.assertEqual([window["before"] for window in others],
                         3 * [{"sampled_ns": LENGTH, "lost": False}])
        self.assertEqual(report["counters"]["before_lost"], 0)
        # The child had replaced its image and gone, long before its samples were named.
        step = self.script.log("other")[-1]
        of_child = [sample for sample in within(samples, step["before"], step["after"])
                    if sample.pid == step["pid"]]
        whole = [sample for sample in of_child if {"main", "take_step"} <= set(sample.functions)]
        self.assertGreaterEqual(len(whole), len(of_child) // 2, of_child)

        plain, both = capture.folded(), capture.folded("--before")
        self.assertEqual(both.weight("[before]"), weight(samples))
        self.assertEqual(both.without("[before]").stacks, plain.stacks)
        self.assertEqual(plain.total, sum(window["duration_ns"] for window in report["kept"]))

    @lengthy
    def test_a_loss_is_counted_for_the_windows_that_it_touches(self):
        self.script = self.workload("script", "go work:300 getppid getsid go sleep:550 getppid getsid")
        recording = self.record("-p", self.script.pid, *SYSCALL_PAIR, *BEFORE, prefix=SMALL_RINGS)
        recording.signal(signal.SIGSTOP)
        self.script.go()
        self.script.wait_for_log("getsid")
        recording.signal(signal.SIGCONT)
        recording.wait_for_kept()
        self.script.finish()
        capture = recording.stop()
        report = capture.json("--before")
        self.assertEqual([window["before"]["lost"] for window in report["kept"]], [True, False])
        self.assertEqual((report["counters"]["before_lost"], report["before"]["lost"]), (1, 1))
        self.assertIn("lost samples of --before: 1.", " ".join(capture.report().split()))

    @also_in_guests
    def test_a_request_has_the_time_before_its_arrival(self):
        """The second waits behind the first, whose long sleep both histories must outlast."""
        server = Server(self)
        client = Client(server.listen())
        recording = self.record("-p", server.pid, "--during", "request", "--slower-than", "900ms",
                                "--before", "1s", *(("-F", 250) if IN_GUEST else ()))
        client.fetch("busy?spin=100")
        client.send("GET /first?sleep=1000 HTTP/1.1\r\n\r\nGET /second HTTP/1.1\r\n\r\n")
        client.read_reply()
        client.read_reply()
        recording.wait_for_kept()
        capture = recording.stop()
        busy = server.served("busy")
        late = [window for window in capture.json("--before")["kept"] if "busy" not in window["label"]]
        self.assertIn("GET /first", [window["label"] for window in late])
        for window in late:
            self.assertFalse(window["before"]["lost"])
            self.assertBetween(capture.folded("--before", "--window", window["id"])
                               .weight("[before]", "serve", "compute"), 1, 250 * MS)
        for sample in history(capture):
            self.assertTrue("spin" not in sample.functions
                            or busy["read_ns"] < sample.time < busy["sent_ns"], sample)

    @lengthy
    @needs("uprobes")
    def test_a_keyed_window_has_a_history(self):
        jobs = self.workload("jobs", "wait", "give:1:100", "begin:2", "sleep:700", "finish:2")
        recording = self.record("-p", jobs.pid, "--on", "uprobe:begin", "--off", "uprobe:finish",
                                "--key", "arg0,arg1", "--before", "1s")
        jobs.finish()
        capture = recording.stop()
        self.assertEqual(capture.json("--before")["before"]["lost"], 0)
        self.assertBetween(capture.folded("--before").weight("[before]", "do_job"), 1, 250 * MS)
        self.assertEqual(capture.folded().weight("do_job"), 0)


PYTHON_WORK = """\
import sys, time
def rebuild_index():
    until = time.thread_time() + 0.15
    while time.thread_time() < until:
        sum(number for number in range(3000))
print('{"event": "ready"}', flush=True)
sys.stdin.readline()
rebuild_index()
print('{"event": "done"}', flush=True)
sys.stdin.readline()
"""


class Runtimes(HistoryCase):
    @needs("program:go", "program:node", "program:javac")
    def test_frames_are_named_after_their_process_has_gone(self):
        (self.scratch / "work.py").write_text(PYTHON_WORK)
        python = self.workload(Path(sys.executable), self.scratch / "work.py")
        shops = {"main.onCpu": web_servers.Service(self, PROGRAMS / "planted", "ADDRESS"),
                 "onCpu": web_servers.Service(self, "node", SOURCES / "planted.js", "PORT"),
                 "Planted.onCpu": web_servers.Service(self, *JAVA, "Planted", "PORT", 2)}
        processes = {"rebuild_index": python, **{name: shops[name].process for name in shops}}
        script = self.workload(
            "script", "repeat:4 { go thread { getppid await:0 getsid } } go "
                      "sleep:600 repeat:4 { post:0 } join")
        recording = self.record("-p", ",".join(str(each.pid) for each in (script, *processes.values())),
                                *SYSCALL_PAIR, "--before", "1s", "--timeout", "60s")
        for count, name in enumerate(processes, 1):
            if name in shops:
                client = HttpClient(shops[name].port)
                client.request("/cpu?300")
                client.close()
            else:
                python.go()
                python.wait_for_log("done")
            script.go()
            script.wait_for_log("getppid", count)
        # What runs in generated code is named as it is drained, which a commit shows.
        end = script.log("getppid")[-1]["after"] - started(recording.capture)
        recording.wait_until(lambda: recording.capture.json()["captures"][0]["duration_ns"] > end
                             + 200 * MS, "a commit")
        for process in processes.values():
            process.kill()
        script.finish()
        capture = recording.stop()
        for name, process in processes.items():
            with self.subTest(name):
                stacks = stacks_of(capture, "before_samples",
                                   f"thread IN (SELECT id FROM threads WHERE pid = {process.pid})")
                self.assertGreater(share(stacks, having(name)), 0, shown(stacks))
                self.assertEqual(share(stacks, having("[python]")), 0, shown(stacks))


class Lives(HistoryCase):
    def test_a_history_reaches_into_the_last_capture_and_counts_once(self):
        service = Service(self)
        daemon = Daemon(self, {"job": {"pid": service.pid, "during": "func:request", "before": "8s",
                                       "budget": "none"}}, rotate="1s").start()
        daemon.wait_for_state("job", "running")
        service.do("idle", 500)
        service.do("serve", 1, 1000, 0)
        daemon.wait_for_count("job", "windows_kept", 1)
        count = len(daemon.captures("job"))
        wait_until(lambda: len(daemon.captures("job")) > count, "a rotation")
        service.do("serve", 1, 1000, 0)
        daemon.stop()
        first, second = [Capture(path) for path in daemon.captures("job") if Capture(path).kept()]
        early, late = ({sample.time: sample for sample in history(capture)}
                       for capture in (first, second))
        self.assertTrue(any("outside" in late[when].functions for when in early.keys() & late.keys()))
        self.assertEqual(second.folded("--before").weight("[before]"), weight(late.values()))
        for one, other in ((first, second), (second, first)):
            self.assertEqual(one.folded(other.path, "--before").weight("[before]"),
                             weight((early | late).values()))

    @needs("program:bpftool")
    def test_a_pause_stops_it_and_a_closed_gate_does_not(self):
        service, bpffs = Service(self), self.bpffs()
        recording = self.record("-p", service.pid, "--name", "job", "--bpffs", bpffs, "--manual",
                                "--before", "2s")
        for action, command in [("pause", ("idle", 100)), ("resume", ()),
                                ("close", ("serve", 1, 200_000, 0)), ("open", ()), ("close", ())]:
            self.perfgate("ctl", "job", action, "--bpffs", bpffs)
            if command:
                service.do(*command)
        capture = recording.stop()
        [window] = capture.json("--before")["kept"]
        profile = capture.folded("--before").under("[before]")
        self.assertEqual((profile.weight("outside"), window["before"]["lost"]), (0, False))
        self.assertGreater(profile.weight("request", "work"), 0)
        self.assertLessEqual(window["before"]["sampled_ns"], window["start_ns"] - 100 * MS)

    @needs("program:bpftool")
    def test_it_stays_within_the_budget_and_is_not_loaded_unasked(self):
        def programs(recording):
            return {bpftool(self, "-j", "prog", "show", "id", number)["name"]
                    for number in bpf_ids(recording.pid)["prog"]}

        script = self.workload("script", "go work:300 getppid getsid")
        plain = self.record("-p", script.pid, *SYSCALL_PAIR)
        recording = self.record("-p", script.pid, *SYSCALL_PAIR, *BEFORE, "--budget", "0.2")
        self.assertEqual(programs(recording) - programs(plain), {"pg_sample_before"})
        self.assertRegex(recording.stderr, r"--before samples at \d+ Hz, not 493")
        script.finish()
        report = recording.stop().json()
        self.assertEqual(report["counters"]["detaches"], 0)
        # A second's credit comes on top.
        self.assertBetween(report["counters"]["cost_ns"], 1,
                           0.002 * (report["captures"][0]["duration_ns"] + 1000 * MS))
        self.assertEqual(history(plain.stop()), [])
