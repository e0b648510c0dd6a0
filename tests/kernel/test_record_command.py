"""`perfgate record` as a command: statuses, signals, messages and the file that it leaves."""

import os
import shutil
import signal
import stat

from support import BUILD, MS, PERFGATE, ROOT, Capture

from .scripted import PAIR, SCRIPT, SYSCALL_PAIR, ScriptCase

NOBODY = 65534


class Statuses(ScriptCase):
    def run_record(self, *arguments, status):
        return self.perfgate("record", *SYSCALL_PAIR, *arguments, status=status)

    def test_the_commands_status_and_output_pass_through(self):
        self.assertEqual(self.run_record("--", "sh", "-c", "echo hi; exit 7", status=7).stdout,
                         "hi\n")
        self.run_record("--", "sh", "-c", "kill -USR1 $$", status=128 + signal.SIGUSR1)

    def test_own_failures_leave_an_earlier_capture_alone(self):
        earlier = self.scratch / "perfgate.db"
        earlier.write_text("earlier")
        (self.scratch / "plain").write_text("not a program")
        gone = self.execute("true").pid
        for arguments, status, cause in (
                (("--", "no-such-program"), 127, "no-such-program"),
                (("--", "./plain"), 126, "plain"),
                (("--no-such-option", "--", "true"), 125, "no-such-option"),
                (("--budget", "0", "--", "touch", "ran"), 125, "write none"),
                (("-d", "0s", "--", "touch", "ran"), 125, "leave the option out"),
                (("-p", gone), 125, str(gone)),
                (("--cgroup", "no/such/group"), 125, "no/such/group"),
                (("-o", "no/such/folder/x.db", "--", "touch", "ran"), 125, "no/such/folder"),
                ((), 125, "-p")):
            with self.subTest(arguments):
                self.assertIn(cause, self.run_record(*arguments, status=status).stderr)
                self.assertEqual(earlier.read_text(), "earlier")
                self.assertFalse((self.scratch / "ran").exists())

    def test_missing_privileges_are_refused_with_the_remedy(self):
        self.scratch.chmod(0o777)
        earlier = self.scratch / "perfgate.db"
        earlier.write_text("earlier")
        program = shutil.copy(PERFGATE, self.scratch)
        for rule in SYSCALL_PAIR, ("--during", "func:malloc"):
            refusal = self.execute(program, "record", *rule, "--", "touch", "ran", user=NOBODY,
                                   status=125)
            self.assertIn("sudo", refusal.stderr)
            self.assertFalse((self.scratch / "ran").exists())
            self.assertEqual(earlier.read_text(), "earlier")


class Stopping(ScriptCase):
    def test_a_signal_finishes_the_capture_and_spares_the_target(self):
        for number in signal.SIGINT, signal.SIGTERM:
            with self.subTest(number.name):
                self.begin("open work:5 close go open close", *PAIR)
                self.script.go()
                self.script.wait_for_log("close")
                self.recording.signal(number)
                capture = self.recording.finish()
                self.assertEnds(capture, "close")
                self.assertEqual(list(self.scratch.glob(capture.path.name + "?*")), [])
                self.script.finish()

    def test_a_signal_ends_a_command_too(self):
        # A terminal sends Ctrl-C to the whole group; a supervisor sends SIGTERM to perfgate alone.
        for send, number in (os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM):
            with self.subTest(number.name):
                recording = self.record(*PAIR, "--", SCRIPT, "open work:5 close hang")
                [close] = recording.wait_for_log("close")
                send(recording.pid, number)
                self.assertEnds(recording.finish(128 + number), "close")
                self.assertFalse(os.path.exists(f"/proc/{close['pid']}"))

    def test_duration(self):
        self.begin("open hang", *PAIR, "-d", "1s")
        self.script.go()
        [window] = self.assertEnds(self.recording.finish(), "stop")
        self.assertBetween(window["start_ns"] + window["duration_ns"], 1000 * MS, 3000 * MS)

    def test_the_end_of_the_target_ends_the_recording(self):
        self.begin("open close", *PAIR)
        self.script.finish()
        self.assertEnds(self.recording.finish(), "close")


class Results(ScriptCase):
    def test_the_summary_names_the_top_cause(self):
        self.profile("open other:50 close", *PAIR)
        self.assertIn("other_work", self.recording.stderr)

    def test_a_trigger_that_never_fired_is_named(self):
        self.profile("open work:1", *PAIR)
        self.assertRegex(self.recording.stderr, r"window_close.*never|never.*window_close")
        self.assertNotRegex(self.recording.stderr, r"window_open.*never")

    def test_an_earlier_capture_is_kept_as_old(self):
        for windows in 1, 2, 3:
            self.perfgate("record", *PAIR, "--", SCRIPT, f"repeat:{windows} {{ open close }}")
        found = {path.name: len(Capture(path).kept()) for path in self.scratch.glob("perfgate*")}
        self.assertEqual(found, {"perfgate.db": 3, "perfgate.db.old": 2})

    def test_the_capture_is_private_to_the_user_who_ran_sudo(self):
        sudo = {"SUDO_UID": str(NOBODY), "SUDO_GID": str(NOBODY)}
        capture = self.record(*PAIR, "--", SCRIPT, "open work:20 close", env=sudo, umask=0).finish()
        status = capture.path.stat()
        self.assertEqual((stat.S_IMODE(status.st_mode), status.st_uid, status.st_gid),
                         (0o600, NOBODY, NOBODY))
        report = self.execute(shutil.copy(PERFGATE, self.scratch), "report", capture.path,
                              user=NOBODY)
        self.assertIn("work", report.stdout)

    def test_the_demo_names_the_cause_of_the_slow_requests(self):
        demo = self.execute("make", "-C", ROOT, "demo", f"BUILD={os.path.relpath(BUILD, ROOT)}",
                            f"DEMO_CAPTURE={self.scratch}/demo.db", "DEMO_DURATION=3s",
                            env={"MAKEFLAGS": ""})
        self.assertIn("evict_oldest_sessions", demo.stdout)
        self.assertIn("POST /login", demo.stdout)

    def test_the_example_server_also_runs_under_a_rule_on_its_function(self):
        capture = self.record("--during", "func:handle_request", "--slower-than", "5ms", "--",
                              BUILD / "examples" / "session-server", 4002).finish()
        self.assertEqual(capture.json()["windows"]["seen"], 4002)
        profile = capture.folded().sampled()
        self.assertGreater(profile.share("handle_request", "evict_oldest_sessions"), 50, profile)
