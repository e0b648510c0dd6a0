"""perf, pprof and DevTools read a real recording as perfgate does."""

import re

from support import TestCase, needs, workload_path
from support.trace_viewer import TraceViewer
from tools.readers import export, leaves, perf, perf_periods, pprof_flat


class RealReaders(TestCase):
    def recorded(self, name, *arguments):
        return self.record("--during", "func:request", "--", workload_path(name),
                           *arguments).finish()

    @needs("program:perf")
    def test_perf_report_and_annotate(self):
        capture = self.recorded("shares", 60, 5000, 100)
        path = export(self, capture, "perf.data")
        ours = capture.folded("--event", "cpu-clock")
        self.assertEqual(perf_periods(self, path, "comm")["cpu-clock"], {"shares": ours.total})

        text = perf(self, "report", "-i", path, "--stdio", "--children", "-g", "none", "-s", "sym")
        for function in ("sixty", "thirty", "ten", "main"):
            theirs = re.search(rf"([\d.]+)% +[\d.]+% +\[\.\] {function}\b", text)
            self.assertNear(float(theirs[1]), ours.share(function), plus=1, detail=text)

        own = perf(self, "report", "-i", path, "--stdio", "--no-children", "-g", "none",
                   "--dsos", "shares", "-s", "sym")
        hottest = re.search(r"\[\.\] (\w+)", own)[1]
        listing = perf(self, "annotate", "-i", path, "--stdio", "-s", hottest)
        first_event = listing.split("Source code & Disassembly")[1]
        percents = re.findall(r"^ +(\d+\.\d\d) +: +[0-9a-f]+:", first_event, re.MULTILINE)
        self.assertNear(sum(map(float, percents)), 100, plus=1, detail=listing)

    @needs("program:perf")
    def test_perf_script_shows_unwound_waits(self):
        capture = self.recorded("four_waits", 5, 4)
        path = export(self, capture, "perf.data")
        text = perf(self, "script", "-i", path, "-F", "event,period,ip,sym", "--no-inline")
        waits = [record.split() for record in text.split("\n\n") if "offcpu-time" in record]
        ours = capture.folded()
        for frames in (("sleeping", "main"), ("on_futex", "main"), ("on_pipe", "vfs_read_[k]")):
            names = {frame.removesuffix("_[k]") for frame in frames}
            theirs = sum(int(wait[0]) for wait in waits if names <= set(wait))
            waited = ours.weight(*frames, "[blocked]") + ours.weight(*frames, "[runnable]")
            self.assertGreater(theirs, 0, text[:2000])
            self.assertNear(theirs, waited, percent=1)

    @needs("program:go")
    def test_pprof(self):
        capture = self.recorded("four_waits", 5, 4)
        flat = pprof_flat(self, export(self, capture, "a.pb.gz"), "-unit=ns")
        self.assertEqual(flat, leaves(capture.folded()))
        self.assertEqual(flat.total(), sum(window["duration_ns"] for window in capture.kept()))

    @needs("program:chromium")
    def test_a_trace(self):
        capture = self.recorded("four_waits", 3, 4)
        viewer = TraceViewer(self.folder("browser"))
        self.addCleanup(viewer.close)
        model = viewer.read(capture.report("--format", "trace"))
        self.assertEqual([piece["args"]["uid"] for piece in model["slices"]
                          if piece["category"] == "window"],
                         [window["uid"] for window in capture.kept()])
        self.assertLessEqual({("waiting for a lock", "on_futex"), ("waiting for a pipe", "on_pipe")},
                             {(piece["path"][1], piece["path"][-1]) for piece in model["slices"]
                              if len(piece["path"]) > 1})
        self.assertLessEqual({("futex-waker", "four_waits"), ("pipe-waker", "four_waits")},
                             {(start["thread"], end["thread"]) for start, end in model["arrows"]})
