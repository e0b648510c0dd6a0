"""At a limit perfgate adapts and says so, or names the limit. What it loses, it counts."""

import os
import re
import signal
from pathlib import Path

from support import (MS, PERFGATE, Capture, also_in_guests, lengthy, needs, only_in_guests,
                     time_limit, wait_until)
from support.daemon import Daemon

from .scripted import SCRIPT, SYSCALL_PAIR, ScriptCase

CPUS = os.cpu_count()
MAX_RATE = Path("/proc/sys/kernel/perf_event_max_sample_rate")
WIDE_WINDOWS = 4096
DAEMON_THREADS = 4096


def limited(*limits):
    """The prefix that runs a command within these limits, with no way around them."""
    return ("prlimit", *limits, "setpriv", "--bounding-set=-ipc_lock,-sys_resource")


def cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


class CrowdCase(ScriptCase):
    def assertAllCounted(self, capture, crowd):
        """Returns the report, in which each window of the crowd is counted once."""
        report = capture.json()
        counts = dict(report["windows"])
        self.assertEqual(counts.pop("seen"), crowd.log("total")[0]["windows"], counts)
        self.assertEqual(sum(counts.values()), report["windows"]["seen"])
        self.assertEqual(counts["kept"], len(report["kept"]))
        return report


class Limits(CrowdCase):
    @lengthy
    def test_few_descriptors_serve_or_the_limit_is_named(self):
        enough = 88 + 8 * max(0, CPUS - 2)
        recording = self.record("--during", "func:work", "--", SCRIPT, "work:20",
                                prefix=limited(f"--nofile={enough}"))
        capture = recording.finish()
        self.assertEnds(capture, "close")
        self.assertTrue(capture.folded().weight("main", "work"), capture.folded())
        for count in (*range(8, enough - 8, 7), *range(enough - 8, enough)):
            with self.subTest(count):
                process = self.execute(*limited(f"--nofile={count}"), PERFGATE, "record",
                                       "--during", "func:work", "--", SCRIPT, "work:1", status=None)
                if process.status:
                    self.assertEqual((process.status, process.stdout), (125, ""))
                    self.assertIn("ulimit -n", process.stderr)
                else:
                    self.assertEnds(Capture(self.scratch / "perfgate.db"), "close")

    def test_a_low_soft_limit_is_raised_but_not_for_the_command(self):
        recording = self.record(*SYSCALL_PAIR, "--", "sh", "-c", "ulimit -n",
                                prefix=("prlimit", "--nofile=16:"))
        recording.finish()
        self.assertEqual(recording.stdout, "16\n")

    def test_600_threads_need_no_descriptors(self):
        crowd = self.workload("crowd", "gather", 600)
        recording = self.record("-p", crowd.pid, "--during", "func:request",
                                prefix=limited(f"--nofile={72 + 8 * CPUS}"))
        crowd.finish()
        report = self.assertAllCounted(recording.stop(), crowd)
        self.assertEqual(len({window["tid"] for window in report["kept"]}), 600)

    def test_a_thousand_hung_threads_all_get_their_stacks(self):
        script = self.workload("script", "go repeat:1000 { thread { getppid post:0 hang } } "
                               "repeat:1000 { await:0 } sleep:50 go")
        recording = self.record("-p", script.pid, *SYSCALL_PAIR, "--timeout", "60s", "-F", 99)
        script.go()
        script.wait_for_log("ready", 2)
        capture = recording.stop()
        self.assertEqual(capture.json()["lost"]["waits"], 0)
        self.assertEnds(capture, *["stop"] * 1000)
        self.assertGreater(capture.folded().under("[blocked]").share("stuck"), 90)

    def test_the_budget_stops_the_interrupts_of_the_always_pacer(self):
        recording = self.record("--during", "func:work", "--pacer", "always", "--budget", 0.01,
                                "--", SCRIPT, "repeat:20 { work:100 }")
        report = recording.finish().json()
        self.assertGreater(report["windows"]["over_budget"], 0)
        self.assertLess(report["counters"]["ticks"], 2 * 5000)

    def test_more_open_windows_than_the_table_holds(self):
        crowd = self.workload("crowd", "gather", WIDE_WINDOWS + 50)
        recording = self.record("-p", crowd.pid, *SYSCALL_PAIR, "--scope", "process", "-F", 99,
                                "--timeout", "60s", "--slower-than", "60s")
        crowd.finish()
        self.assertEqual(self.assertAllCounted(recording.stop(), crowd)["windows"]["lost"], 50)
        self.assertIn("50 windows lost", recording.stderr)

    def test_more_threads_in_windows_than_the_table_holds(self):
        crowd = self.workload("crowd", "gather", DAEMON_THREADS + 50)
        daemon = Daemon(self, {"crowd": {"pid": crowd.pid, "during": "func:request",
                                         "slower_than": "60s", "budget": 100}}).start()
        crowd.finish()
        daemon.stop()
        [capture] = daemon.captures("crowd")
        self.assertEqual(self.assertAllCounted(Capture(capture), crowd)["windows"]["lost"], 50)

    def test_a_rate_over_the_maximum_is_lowered_or_the_limit_is_named(self):
        arguments = (*SYSCALL_PAIR, "-F", 5_000_000, "--", "true")
        self.assertIn("-F 100000", self.perfgate("record", *arguments, status=125).stderr)
        self.assertIn("kernel.perf_event_max_sample_rate",
                      self.perfgate("record", "-e", "major-faults", *arguments).stderr)

    def set_max_rate(self, rate):
        self.cleanups.callback(MAX_RATE.write_text, MAX_RATE.read_text())
        MAX_RATE.write_text(str(rate))

    @only_in_guests
    def test_samples_at_a_lowered_rate_keep_their_weight(self):
        self.set_max_rate(500)
        capture = self.profile("getppid work:1000 getsid", *SYSCALL_PAIR, "--stacks", "fp")
        self.assertIn("sampled at 500 Hz", self.recording.stderr)
        self.assertEqual(capture.folded("--event", "cpu-clock").total,
                         capture.json()["samples"] * 2 * MS)
        self.assertGreater(capture.json()["samples"], 50)

    @only_in_guests
    def test_throttling_is_counted(self):
        self.begin("getppid work:500 getsid", *SYSCALL_PAIR, "--pacer", "ioctl", "-F", 2000,
                   "--stacks", "fp")
        self.set_max_rate(100)
        self.script.finish()
        self.recording.stop()
        self.assertRegex(self.recording.stderr, r"[1-9]\d* times that the kernel throttled")

    @needs("program:strace")
    def test_the_leader_of_the_events_can_report_throttling(self):
        """From Linux 6.16 only it is told. The guests are older, and the host's limit is not ours."""
        log = self.scratch / "calls"
        self.execute("strace", "-o", log, "-e", "trace=perf_event_open,ioctl", PERFGATE, "record",
                     *SYSCALL_PAIR, "--pacer", "always", "--", SCRIPT, "work:1")
        calls = log.read_text()
        members = list(re.finditer(r"}, -1, \d+, (\d+), PERF_FLAG", calls))
        self.assertEqual(len(members), CPUS)
        # Only what follows counts, since the leader's descriptor was another event's before.
        for member in members:
            self.assertIn(f"ioctl({member[1]}, PERF_EVENT_IOC_SET_OUTPUT", calls[member.end():])

    @needs("no-pmu")
    def test_no_pmu(self):
        for option in (("-e", "cycles"), ("-e", "r00c0"), ("--count", "instructions")):
            with self.subTest(option):
                process = self.perfgate("record", *SYSCALL_PAIR, *option, "--", SCRIPT, "work:1",
                                        status=125)
                self.assertRegex(process.stderr, "needs a hardware PMU.*cpu-clock")
                self.assertEqual(process.stdout, "")


class Churn(CrowdCase):
    def test_threads_that_come_and_go_during_attach_are_covered_once(self):
        for rule in (SYSCALL_PAIR, ("--during", "func:request")):
            with self.subTest(rule):
                crowd = self.workload("crowd", "churn", 4)
                recording = self.record("-p", crowd.pid, *rule)
                crowd.go()
                crowd.wait_for_log("window", 300)
                crowd.finish()
                report = self.assertAllCounted(recording.stop(), crowd)
                self.assertCountEqual([window["tid"] for window in report["kept"]],
                                      [window["tid"] for window in crowd.log("window")])


class FullRings(CrowdCase):
    TINY_RINGS = limited(f"--memlock={CPUS * 256 * 1024}")

    def stop_loader(self, recording):
        recording.signal(signal.SIGSTOP)
        tasks = Path(f"/proc/{recording.pid}/task")
        wait_until(lambda: all(") T " in stat.read_text() for stat in tasks.glob("*/stat")),
                   "perfgate to stop")

    def storm(self, *options):
        """Returns the report of a storm, through a part of which perfgate was stopped."""
        crowd = self.workload("crowd", "storm", min(2 * CPUS, 64))
        recording = self.record("-p", crowd.pid, "--budget", "none", *options,
                                prefix=self.TINY_RINGS)
        self.assertIn("ulimit -l", recording.stderr)
        crowd.go()
        for stopped in (False, True, False):
            if stopped:
                self.stop_loader(recording)
            goal = cpu_seconds(crowd) + (2 if stopped else 0.2)
            crowd.wait_until(lambda: cpu_seconds(crowd) >= goal, "the storm to go on")
            recording.signal(signal.SIGCONT)
        crowd.finish()
        report = self.assertAllCounted(recording.stop(), crowd)
        self.assertEqual(report["stray_closes"], 0)
        self.assertIn(f"{report['windows']['lost']} windows lost", recording.stderr)
        self.assertGreater(report["windows"]["kept"], 0)
        return report

    @also_in_guests
    @time_limit(90)
    def test_a_storm_adds_up(self):
        self.assertGreater(self.storm(*SYSCALL_PAIR, "-F", 1000)["lost"]["samples"], 0)

    def test_a_storm_of_calls_with_a_wide_scope_and_a_threshold_adds_up(self):
        self.storm("--during", "func:request", "--scope", "process", "--slower-than", "1us")

    def test_windows_that_lost_samples_are_marked_and_maps_are_read_again(self):
        script = self.workload("script", "go getppid work:300 getsid repeat:2000 { fork { } wait } "
                               "exec go getppid other:2 getsid")
        recording = self.record("-p", script.pid, *SYSCALL_PAIR, "-F", 2000, prefix=self.TINY_RINGS)
        self.stop_loader(recording)
        # Waits for a CPU would fill the small ring that the window's own record needs.
        os.sched_setscheduler(script.pid, os.SCHED_FIFO | os.SCHED_RESET_ON_FORK, os.sched_param(1))
        script.go()
        script.wait_for_log("ready", 2)
        recording.signal(signal.SIGCONT)
        recording.wait_for_kept()
        script.finish()
        capture = recording.stop()
        self.assertEqual([window["lost_samples"] for window in capture.kept()], [True, False])
        self.assertGreater(capture.json()["lost"]["tracking"], 0)
        self.assertTrue(capture.folded().weight("main", "other_work"), capture.folded())
