"""`perfgate watch` on a folder of made-up captures, which grow as a daemon's do."""

import fcntl
import json
import os
import pty
import shutil
import signal
import subprocess
import termios
import zlib

from support import MS, PERFGATE, TestCase, needs
from support.made import HOSTILE, INDEXER, SLEEP, Link, Made, Step, waiting

LOCKED = waiting(60 * MS, Link("lock", "main|look_up@catalogue.c:41|pthread_mutex_lock"),
                 Link("cpu", "indexer|rebuild@index.c:88", INDEXER))


class Watch(TestCase):
    def setUp(self):
        self.output = self.folder("output")
        self.captures = 0

    def capture(self, rule="api", **settings):
        """Named as the daemon names its own."""
        self.captures += 1
        stamp = f"20260131T1200{self.captures:02}.000Z"
        path = self.output / rule / f"{stamp}-{zlib.crc32(f'{rule}/{stamp}'.encode()):08x}.db"
        path.parent.mkdir(exist_ok=True)
        made = Made(self, path, rule_name=rule, **settings)
        made.commit()
        return made

    def watch(self, *arguments, **options):
        watch = self.start(PERFGATE, "watch", "--folder", self.output, *arguments, **options)
        if watch.popen.stdout:
            self.addCleanup(watch.popen.stdout.close)
        watch.wait_for_output("perfgate: watching")
        return watch

    def keep(self, made, *labels):
        for label in labels:
            made.steps(0, [Step("running", MS, "main|serve")], label)
        made.commit()

    def wait_for(self, watch, label):
        """Returns the labels so far."""
        watch.wait_until(lambda: label in [line["label"] for line in watch.log()], label)
        return [line["label"] for line in watch.log()]

    def stall(self, made):
        """A watch that is held up in the midst of 2,500 new windows of MADE."""
        watch = self.watch("--json", stdout=subprocess.PIPE, bufsize=-1)
        self.keep(made, *range(2500))
        watch.wait_until(lambda: any(fcntl.ioctl(watch.popen.stdout, termios.FIONREAD, bytes(4))),
                         "a line")
        return watch

    def read_up_to(self, watch, label):
        labels = []
        while label not in labels[-1:]:
            labels.append(json.loads(watch.popen.stdout.readline())["label"])
        return labels

    def test_a_line_is_the_reports_entry_with_that_windows_own_cause(self):
        made = self.capture()
        text, lines = self.watch(env={"TZ": "XXX-2"}), self.watch("--json")
        made.steps(0, [Step("running", 20 * MS, "main|parse"), LOCKED], "GET /items", status=503)
        made.steps(0, [Step("running", 900 * MS, "main|render@page.c:7")], "GET /")
        made.steps(0, [Step("running", MS, "main|fast")], "typical", baseline=1)
        made.steps(0, [Step("unsampled", 3 * MS), Step("running", MS, "main|tiny@a.c:1")], "tiny")
        made.steps(0, [Step("runnable", 9 * MS, f"main|{SLEEP}", (7, 7, "backup"))])
        made.steps(0, [Step("running", MS, "main|lost")], "gone", end="abandoned")
        made.window(scope="process", duration=5 * MS, label="wide")
        made.finish()
        self.wait_for(lines, "wide")
        text.wait_for_output("wide")

        for line, entry in zip(lines.log(), made.json()["kept"], strict=True):
            alone = made.json("--window", line["uid"])["causes"]
            self.assertEqual(line, entry | {"rule": "api", "capture": str(made.path),
                                            "cause": alone[0] if alone else None})
        first = lines.log()[0]
        self.assertEqual(first["cause"]["root"]["comm"], "indexer")
        local = f"{(int(first['started'][11:13]) + 2) % 24:02}{first['started'][13:23]}"
        self.assertEqual([" ".join(line.replace(first["uid"][:-1], "#").split()).removeprefix(local)
                          for line in text.stdout.splitlines()], [
            " 80.0 ms api #1 GET /items 75% waiting for a lock in look_up (catalogue.c:41); "
            "held by thread indexer, running in rebuild (index.c:88) [HTTP 503]",
            " 900 ms api #2 GET / 100% running in render (page.c:7)",
            " 4.00 ms api #4 tiny 25% running in tiny (a.c:1)",
            " 9.00 ms api #5 100% waiting for a CPU in main; CPU held by backup (7)",
            " unknown api #6 gone abandoned: no close was seen",
            " 5.00 ms api #7 wide scope process: see its report"])

    def test_each_new_window_of_the_named_rules_comes_once(self):
        self.keep(old := self.capture(), "finished before")
        old.finish()
        self.keep(first := self.capture(), "committed before")
        other = self.capture("other")
        every, named = self.watch("--json"), self.watch("api", "--json")
        self.keep(first, "a")
        self.wait_for(every, "a")
        self.keep(first, "b")
        second = self.capture()
        first.finish()
        self.keep(second, "c")
        second.writer.kill()
        self.keep(other, "other")
        self.keep(self.capture("added"), "added")
        self.keep(self.capture(), "d")
        self.assertEqual(self.wait_for(named, "d"), list("abcd"))
        for label in "d", "other", "added":
            self.wait_for(every, label)
        self.assertCountEqual(self.wait_for(every, "d"), [*"abcd", "other", "added"])
        self.assertEqual(len(every.stderr.splitlines()), 1, every.stderr)

    def test_a_manual_window_comes_when_it_has_ended(self):
        made = self.capture()
        manual = {"scope": "all", "thread": (0, 0, "")}
        made.window(end="stop", **manual)
        made.commit()
        watch = self.watch("--json")
        self.keep(made, "meanwhile")
        self.assertEqual(self.wait_for(watch, "meanwhile"), ["meanwhile"])
        made.window(update=1, duration=70 * MS, label="closed", **manual)
        last = made.window(end="stop", **manual)
        made.commit()
        self.wait_for(watch, "closed")
        made.window(update=last, end="stop", duration=9 * MS, label="stopped", **manual)
        made.finish()
        self.assertEqual(self.wait_for(watch, "stopped"), ["meanwhile", "closed", "stopped"])
        self.assertEqual([line["duration_ns"] for line in watch.log()[1:]], [70 * MS, 9 * MS])

    def test_a_stalled_reader_holds_no_capture_and_misses_nothing(self):
        made = self.capture()
        watch = self.stall(made)
        inode = made.path.stat().st_ino
        self.keep(self.capture(), "last")
        # Around a reader, the writer would have had to make a copy.
        self.assertEqual(made.finish().path.stat().st_ino, inode)
        self.assertEqual(self.read_up_to(watch, "last"), [*map(str, range(2500)), "last"])

    def test_what_is_deleted_before_it_is_read_is_counted(self):
        for recording, words in (7, "missed {} windows"), (8, "missed at least 2,540 windows"):
            with self.subTest(words):
                self.setUp()
                made = self.capture(recording=7)
                watch = self.stall(made)
                made.finish().path.unlink()
                self.keep(self.capture(recording=recording, kept_before=2540), "last")
                shown = len(self.read_up_to(watch, "last")) - 1
                self.assertIn("rule api: " + words.format(f"{2540 - shown:,}"), watch.stderr)

    def test_a_damaged_capture_is_named_and_passed(self):
        made = self.capture()
        watch = self.stall(made)
        made.finish().path.write_text("no database")
        self.keep(self.capture(), "last")
        self.read_up_to(watch, "last")
        self.assertRegex(watch.stderr, rf"{made.path.name} is not a .*\n.*may have missed windows")

    def test_it_ends_quietly_with_its_reader_or_by_a_signal(self):
        made = self.capture()
        idle, interrupted = self.watch(stdout=subprocess.PIPE), self.watch()
        idle.popen.stdout.close()
        idle.wait(0)
        interrupted.signal(signal.SIGINT)
        writing = self.stall(made)
        writing.popen.stdout.close()
        for watch in idle, interrupted, writing:
            watch.wait(0)
            self.assertEqual(len(watch.stderr.splitlines()), 1, watch.stderr)

    def test_a_full_disk_is_an_error(self):
        made = self.capture()
        with open("/dev/full", "wb") as full:
            watch = self.watch(stdout=full)
        self.keep(made, "a")
        watch.wait(1)
        self.assertIn("No space left", watch.stderr)

    def test_a_programs_text_stays_text(self):
        made = self.capture()
        text, lines = self.watch(), self.watch("--json")
        thread = (5, 5, "\033[2J\n\udcfe")
        made.steps(0, [waiting(MS, Link("lock", f"main|{HOSTILE}", resource=HOSTILE),
                               Link("cpu", HOSTILE, thread))], HOSTILE, thread)
        made.finish()
        for watch in text, lines:
            watch.wait_until(lambda: watch.stdout.endswith("\n"), "the line")
            self.assertRegex(watch.stdout, r"\A[ -~]*onerror[ -~]*\n\Z")

    def test_on_a_terminal_a_line_wraps_between_its_clauses(self):
        made = self.capture()
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        self.addCleanup(os.close, theirs)
        termios.tcsetwinsize(theirs, (24, 66))
        self.watch(stdout=theirs, env={"NO_COLOR": "1"})
        made.steps(0, [LOCKED], "SELECT\n  " + "column, " * 14)
        made.commit()
        screen = ""
        while not screen.endswith("(index.c:88)\r\n"):
            screen += os.read(ours, 4096).decode()
        first, *rest = screen.splitlines()
        self.assertEqual((len(first), first[41:]), (65, "SELECT column, column..."))
        self.assertEqual(rest, [" " * 13 + row for row in (
            "100% waiting for a lock in look_up (catalogue.c:41);",
            "held by thread indexer, running in rebuild", "(index.c:88)")])

    def test_what_cannot_be_watched_is_refused_at_once(self):
        self.capture()
        for arguments, words in [((self.output, "apy"), "no rule named 'apy'; did you mean 'api'"),
                                 ((self.output / "absent",), "No such file"),
                                 ((self.output / "api",), f"--folder {self.output} api")]:
            self.assertIn(words, self.perfgate("watch", "--folder", *arguments, status=1).stderr)

    @needs("root")
    def test_another_user_gets_no_label(self):
        self.keep(self.capture(), "secret")
        program = shutil.copy(PERFGATE, self.scratch)
        for closed in None, self.output / "api", self.output:
            if closed:
                closed.chmod(0o700)
            for arguments in (), ("--folder", self.output):
                refusal = self.execute(program, "watch", *arguments, user="nobody",
                                       status=1)
                self.assertIn("permission denied", refusal.stderr.lower())
