"""Probes follow a program's files as they change, and never sit in content that they were not for."""

import os
import shutil
import signal

from support import TestCase, also_in_guests, needs, workload_path
from support.daemon import Daemon

from .scripted import SCRIPT, SMALL_RINGS


class RedeployCase(TestCase):
    def setUp(self):
        super().setUp()
        self.group, self.app = self.cgroup(), self.folder("opt") / "app"
        self.library = self.app.with_name("libelsewhere.so")
        shutil.copy(workload_path("libelsewhere.so"), self.library)

    def copy_in_place(self, build):
        self.execute("cp", workload_path(build), self.app)

    def rename_into_place(self, build):
        os.rename(shutil.copy(workload_path(build), self.app.with_name("new")), self.app)

    def serve(self, app, calls):
        app.wait_until(lambda: app.breakpoints() >= 2, "its probes")
        app.write("\n" * calls)
        app.finish()

    def run_app(self, calls):
        app = self.workload(self.app, cgroup=self.group)
        self.assertEqual(app.log("ready")[0]["altered"], 0)
        self.serve(app, calls)
        return app

    def assertCalls(self, windows, *runs):
        self.assertEqual([(window["pid"], window["end"]) for window in windows],
                         [(call["pid"], "close") for run in runs for call in run.log("served")])


@needs("cgroup2")
class Overwriting(RedeployCase):
    @also_in_guests
    def test_under_the_daemon(self):
        self.copy_in_place("redeployed")
        rule = {"cgroup": self.group, "during": f"func:{self.app}:serve", "budget": "none"}
        daemon = Daemon(self, {"app": rule}).start()
        old = self.run_app(2)
        self.copy_in_place("redeployed-shifted")
        new = self.run_app(3)
        daemon.stop()
        self.assertCalls(sorted(daemon.kept("app"), key=lambda window: window["start_ns"]), old, new)
        self.assertIn("is being overwritten", daemon.process.stderr)

    def test_under_record_and_back_again(self):
        self.copy_in_place("redeployed")
        recording = self.record("--cgroup", self.group, "--during", f"func:{self.app}:serve")
        runs = [self.run_app(1)]
        for build in "redeployed-shifted", "redeployed", "redeployed-shifted":
            self.copy_in_place(build)
            runs.append(self.run_app(2))
        self.assertCalls(recording.stop().kept(), *runs)

    @also_in_guests
    def test_while_record_is_suspended(self):
        self.copy_in_place("redeployed")
        recording = self.record("--cgroup", self.group, "--during", f"func:{self.app}:serve")
        recording.signal(signal.SIGSTOP)
        os.waitid(os.P_PID, recording.pid, os.WSTOPPED)
        self.copy_in_place("redeployed-shifted")
        run = self.run_app(2)
        self.assertCalls(recording.stop().kept(), run)

    def test_a_command_that_overwrites_a_program_and_runs_it_at_once(self):
        self.copy_in_place("redeployed")
        recording = self.record("--during", f"func:{self.app}:serve", "--", "sh", "-c",
                                f"cp {workload_path('redeployed-shifted')} {self.app}; {self.app}")
        recording.finish()
        self.assertEqual(recording.log("ready")[0]["altered"], 0)

    def test_under_a_users_own_probe(self):
        script = self.scratch / "script"
        shutil.copy(workload_path("script"), script)
        recording = self.record("--cgroup", self.group, "--bpf",
                                workload_path("steered-uprobe.bpf.o"))
        self.execute("cp", workload_path("redeployed-shifted"), script)
        self.assertEqual(self.execute(script, cgroup=self.group).log("ready")[0]["altered"], 0)
        recording.stop()


@needs("cgroup2")
class Moving(RedeployCase):
    def test_a_function_moves_to_a_library(self):
        self.rename_into_place("redeployed")
        recording = self.record("--cgroup", self.group, "--during", f"func:{self.app}:serve")
        old = self.run_app(2)
        self.rename_into_place("redeployed-moved")
        new = self.run_app(3)
        self.assertCalls(recording.stop().kept(), old, new)

    def test_a_new_build_starts_while_mapping_records_are_lost(self):
        self.rename_into_place("redeployed")
        recording = self.record("--cgroup", self.group, "--during", f"func:{self.app}:serve",
                                prefix=SMALL_RINGS)
        recording.signal(signal.SIGSTOP)
        self.execute(SCRIPT, "repeat:2000 { fork { } wait }", cgroup=self.group)
        self.rename_into_place("redeployed-shifted")
        app = self.workload(self.app, cgroup=self.group)
        recording.signal(signal.SIGCONT)
        self.serve(app, 2)
        self.assertCalls(recording.stop().kept(), app)
        self.assertGreater(recording.capture.json()["lost"]["tracking"], 0)


class Libraries(RedeployCase):
    @needs("uprobe-multi")
    def test_outsiders_get_no_probe_unless_the_target_forks(self):
        self.rename_into_place("redeployed-moved")
        target, outsider = self.workload(self.app), self.workload(self.app)
        recording = self.record("-p", target.pid, "--during", "func:serve")
        self.assertGreater(target.breakpoints(self.library), 0)
        self.assertEqual(outsider.breakpoints(self.library), 0)
        for process in outsider, target:
            process.write("\n\n")
            process.finish()
        self.assertCalls(recording.stop().kept(), target)

    def test_a_target_that_forks_has_them_everywhere_and_record_says_so(self):
        recording = self.record("--during", f"func:{self.library}:serve", "--", "sh", "-c",
                                f"cp {workload_path('redeployed-moved')} {self.app}; echo | {self.app}")
        self.assertCalls(recording.finish().kept(), recording)
        self.assertIn("outside the target pay the trap", recording.stderr)
