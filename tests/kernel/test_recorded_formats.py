"""What a real recording holds reaches every format: its text as text, and its weights alike."""

from support import needs
from tools.readers import export, perf_periods, pprof, pprof_flat

from .scripted import PAIR, SCRIPT, SYSCALL_PAIR, ScriptCase
from .stacks import query

MARKUP = "</script>;\x1b[2J\""


class RecordedFormats(ScriptCase):
    @needs("uprobes")
    def test_a_threads_name_and_a_label_stay_text(self):
        capture = self.profile(f"name:{MARKUP} open:{MARKUP} work:5 close", *PAIR,
                               "--label", "str(arg1)")
        [window] = capture.kept()
        self.assertEqual((window["comm"], window["label"]), (MARKUP, MARKUP))
        self.assertEqual({stack[0] for stack in capture.folded().stacks},
                         {r'</script>\x3b\x1b[2J"'})
        self.assertNotIn("\x1b", capture.report())
        self.assertNotIn("</script>;", capture.report("--format", "html"))

    @needs("program:go")
    def test_a_symbol_stays_text(self):
        program = self.scratch / "renamed"
        self.execute("objcopy", "--strip-debug", "--redefine-sym", f"work={MARKUP}\n1", SCRIPT,
                     program)
        capture = self.record(*SYSCALL_PAIR, "--", program, "getppid work:50 getsid").finish()
        self.assertIn((f"{MARKUP}\n1",), query(capture, "SELECT name FROM symbols"))
        escaped = r'</script>\x3b\x1b[2J"\n1'
        self.assertGreater(capture.folded().sampled().share("main", escaped), 50, capture.folded())
        self.assertIn("running in </script>", capture.report())
        self.assertNotIn("\x1b", capture.report())
        self.assertNotIn("</script>;", capture.report("--format", "html"))
        self.assertIn("</script>", pprof(self, "-top", export(self, capture, "a.pb.gz")))

    @needs("program:perf", "program:go")
    def test_an_event_whose_period_varies_weighs_the_same_everywhere(self):
        capture = self.profile("getppid repeat:20 { touch:1000 work:2 } getsid", *SYSCALL_PAIR,
                               "-e", "page-faults", "-F", 2000, "--pacer", "always")
        self.assertGreater(query(capture, "SELECT count(DISTINCT weight) FROM samples")[0][0], 1)
        total = capture.folded("--event", "page-faults").total
        self.assertNear(total, 20_000, percent=50)
        self.assertEqual(perf_periods(self, export(self, capture, "perf.data"), "comm")
                         ["page-faults"].total(), total)
        path = export(self, capture, "a.pb.gz", "--event", "page-faults")
        self.assertEqual(pprof_flat(self, path).total(), total)
        self.assertRegex(pprof(self, "-raw", path), r"page-faults/\w+")
