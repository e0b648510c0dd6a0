"""Reports on the folder of a daemon that is running."""

from datetime import datetime, timedelta

from support import MS, TestCase, needs
from support.daemon import Daemon
from support.recording import Capture


@needs("uprobes")
class LookingBack(TestCase):
    def test_each_phase_has_its_own_figures(self):
        calm = "repeat:200 { open:read close } open:write sleep:150 close"
        slow = "repeat:30 { open:read sleep:2 close } repeat:2 { open:write sleep:300 close }"
        workload = self.workload("script", f"lock go {calm} go {slow} go")
        daemon = Daemon(self, {"api": {
            "pid": workload.pid, "on": "uprobe:window_open", "off": "uprobe:window_close",
            "label": "str(arg1)", "slower_than": "100ms", "budget": "none"}}).start()
        folder = Capture(daemon.settings["output"])

        def run_until(seen):
            workload.go()
            daemon.process.wait_until(
                lambda: sum(label["seen"] for label in folder.json()["labels"]) == seen
                == folder.json()["windows"]["seen"], f"{seen} windows")

        run_until(201)
        capture, = folder.json()["captures"]
        between = (datetime.fromisoformat(capture["started"]) +
                   timedelta(microseconds=capture["duration_ns"] // 1000)).isoformat()
        run_until(233)
        for option, reads, writes in (("--until", 200, 1), ("--since", 30, 2)):
            report = folder.json(option, between)
            self.assertEqual(report["windows"]["seen"], reads + writes)
            self.assertEqual({label["label"]: label["seen"] for label in report["labels"]},
                             {"read": reads, "write": writes})
            self.assertEqual(report["duration_ns"]["max"],
                             max(window["duration_ns"] for window in report["kept"]))
            typical = folder.json(option, between, "--label", "r*")["duration_ns"]["p50"]
            self.assertEqual(typical > 1.9 * MS, option == "--since")
        self.assertIn("still recording", folder.words())
        self.assertNotIn("incomplete", folder.words())
