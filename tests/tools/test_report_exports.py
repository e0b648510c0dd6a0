"""perf and pprof read made-up captures as perfgate does."""

import re

from support import MS, TestCase, needs
from support.made import PERIOD, SLEEP, Made, Step, generated, ordinary

from .readers import export, leaves, perf, perf_periods, pprof, pprof_flat, pprof_ids


@needs("program:go")
class Pprof(TestCase):
    def test_every_function_agrees_with_folded(self):
        capture = generated(self, baseline=10)
        flat = pprof_flat(self, export(self, capture, "a.pb.gz"), "-unit=ns")
        self.assertEqual(flat, leaves(capture.folded()))

    def test_windows_and_labels_choose_samples(self):
        made = ordinary(self)
        made.window(running=2 * MS, label="other")
        made.samples("main|elsewhere", 10)
        path = export(self, made.finish(), "a.pb.gz")
        for focus, total in [("window=2", 2 * MS), ("label=cart", 40 * MS),
                             ("state=blocked", 20 * MS)]:
            self.assertEqual(pprof_flat(self, path, "-unit=ns", f"-tagfocus={focus}").total(), total)
        self.assertIn("parse.c:20", pprof(self, "-raw", path))

    def test_ids_have_no_gaps_and_the_program_comes_first(self):
        """Parca finds an element by its id less one."""
        made = Made(self)
        made.steps(0, [Step("blocked", MS, f"main|{SLEEP}")])
        path = export(self, made.finish(), "a.pb.gz")
        for table, ids in pprof_ids(path).items():
            self.assertEqual(ids, list(range(1, max(ids) + 1)), table)
        self.assertIn("File: example", pprof(self, "-top", path))

    def test_an_event_names_its_unit(self):
        path = export(self, ordinary(self).finish(), "a.pb.gz", "--event", "page-faults")
        self.assertIn("page-faults/count", pprof(self, "-raw", path))
        self.assertEqual(pprof_flat(self, path), {"fault": 7})

    def test_hostile_and_empty_captures(self):
        path = export(self, generated(self, hostile=True), "a.pb.gz")
        self.assertRegex(pprof(self, "-traces", path), r"\A[\n -~]*onerror[\n -~]*\Z")
        self.assertIn("wall/nanoseconds",
                      pprof(self, "-raw", export(self, Made(self).finish(), "b.pb.gz")))


@needs("program:perf")
class Perf(TestCase):
    def test_events_keep_their_own_weights(self):
        first, second = ordinary(self).finish(), ordinary(self, "b.db").finish()
        periods = perf_periods(self, export(self, first, "perf.data", second.path), "comm")
        self.assertEqual(list(periods.items()), [("cpu-clock", {"app": 90 * PERIOD}),
                                                 ("page-faults", {"app": 14}),
                                                 ("offcpu-time", {"app": 60 * MS})])

    def test_one_event_with_its_addresses_and_the_machine(self):
        path = export(self, ordinary(self).finish(), "perf.data", "--event", "page-faults")
        self.assertEqual(perf(self, "script", "-i", path, "-F", "tid,period,event,addr").split(),
                         ["101", "7", "page-faults:", "5000"])
        self.assertIn("# arch : x86_64", perf(self, "report", "-i", path, "--header-only"))
        self.assertRegex(perf(self, "buildid-list", "-i", path), "0123456789abcdef.* /usr/bin/example")

    def test_a_mapping_starts_before_its_lowest_address(self):
        """samply looks a caller up one byte early, and would lose main, which comes first."""
        path = export(self, ordinary(self).finish(), "perf.data")
        text = perf(self, "script", "-i", path, "--show-mmap-events", "-F", "tid,ip")
        start = re.search(r"\[0x(\w+)\(.*/usr/bin/example", text)[1]
        [offset] = re.findall(r"@ (\w+) .*/usr/bin/example", text)
        self.assertEqual((int(start, 16) % 4096, offset), (0, "0x1000"))

    def test_samples_are_in_time_order_and_names_stay_text(self):
        path = export(self, generated(self, hostile=True), "perf.data")
        text = perf(self, "script", "-i", path, "-F", "comm,time", "--ns")
        self.assertRegex(text, r"\A[\n -~]*\Z")
        times = [float(time) for time in re.findall(r" (\d+\.\d+):", text)]
        self.assertGreater(len(times), 10_000)
        self.assertEqual(times, sorted(times))
