"""Live lines of real windows: `watch` beside a daemon, and `record` on a terminal."""

import os
import pty
import re
import signal
import tty

from support import PERFGATE, Capture, TestCase, needs
from support.daemon import Daemon, Service


@needs("uprobes")
class LiveLines(TestCase):
    def test_watch_finds_the_daemon_and_stays_with_it(self):
        service = Service(self)
        name = f"api-{service.pid}"
        rule = {"pid": service.pid, "during": "func:request", "label": "arg0", "budget": "none"}
        daemon = Daemon(self, {name: rule, f"{name}-waits": {"cgroup": f"absent-{name}"}},
                        rotate="1s", listen=None).start()
        self.assertIn(f"did you mean '{name}'",
                      self.perfgate("watch", f"{name}x", status=1).stderr)
        watch = self.start(PERFGATE, "watch", name, f"{name}-waits", "--json")
        watch.wait_for_output("perfgate: watching")
        self.assertIn(f"not recording now: {name}-waits;", watch.stderr)

        service.begin("serve", 300, 500, 5000)
        watch.wait_until(watch.log, "the first window")
        daemon.settings["output"] = self.folder("moved")
        self.assertIn("2 unchanged", daemon.reload())
        count = service.wait()
        watch.wait_until(lambda: len(watch.log()) >= count, "the windows across the move")
        daemon.process.kill()
        watch.wait_for_output("the daemon has stopped")
        daemon.start()
        count = service.do("serve", 5, 500, 0)
        daemon.stop()
        watch.wait_until(lambda: len(watch.log()) >= count, "the windows after the restart")

        lines = watch.log()
        self.assertEqual([int(line["label"]) for line in lines], list(range(1, count + 1)))
        self.assertNotIn("missed", watch.stderr)
        report = Capture(daemon.settings["output"]).json("--window", lines[-1]["uid"])
        self.assertEqual(report["causes"][0]["time_ns"], lines[-1]["cause"]["time_ns"])

    def test_record_shows_a_few_lines_and_counts_the_rest(self):
        service = Service(self)
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        tty.setraw(theirs)
        record = self.start(PERFGATE, "record", "-p", service.pid, "--during", "func:request",
                            "--label", "arg0", "--budget", "none", stderr=theirs,
                            env={"TERM": "xterm", "NO_COLOR": "1"})
        os.close(theirs)
        screen = ""

        def read_until(pattern):
            nonlocal screen
            while not re.search(pattern, screen):
                screen += os.read(ours, 4096).decode()

        read_until("\nperfgate: recording\n")
        service.do("serve", 2, 20000, 0)
        read_until(r"-2 +2 .*\n")
        service.do("serve", 2000, 0, 0)
        slowest = service.do("serve", 1, 300000, 0)
        record.signal(signal.SIGINT)
        read_until("read it with")
        record.wait(0)

        lines = [line.rpartition("\033[K")[2] for line in screen.split("\n")]
        shown = [int(found[1]) for line in lines if (found := re.fullmatch(
            r"\d\d:\d\d:\d\d\.\d{3} +[\d.]+ \w?s  \w+-\d+ +(\d+) +\d+% \w.*", line))]
        counted = [int(found[1].replace(",", "")) for line in lines
                   if (found := re.fullmatch(r" +\.\.\. and ([\d,]+) more, of up to .*", line))]
        self.assertEqual((shown[:2], shown[-1]), ([1, 2], slowest))
        self.assertEqual(len(shown) + sum(counted), len(Capture(self.scratch / "perfgate.db").kept()))
        self.assertLess(len(shown), 200)
