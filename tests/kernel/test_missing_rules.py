"""Stacks get through code that has no unwind entries, as musl's, and say why when they do not."""

from support import needs

from .stacks import StackCase, cut_share, query

BARE = ("-O2", "-g0", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables")


class ShapesCase(StackCase):
    def profile(self, program, shape, *options, thread=()):
        workload = self.workload(program, shape, 100, *thread)
        return self.finish(workload, self.record("-p", workload.pid, "--during", "func:request",
                                                 *options))


@needs("uprobes", "program:musl-gcc")
class Musl(ShapesCase):
    def musl(self, *flags):
        """Without debug data, as Alpine ships it: that may hold unwind entries too."""
        program = self.build("program", "-O2", *flags, source="stack_shapes.c", compiler="musl-gcc")
        self.execute("strip", "--strip-debug", program)
        return program

    def test_a_wait_has_its_callers(self):
        for flags in ("-static",), ():
            with self.subTest(flags):
                capture = self.profile(self.musl(*flags), "sleep")
                waits = capture.folded().under("[blocked]")
                self.assertGreater(waits.share("_start", "main", "request", "usleep"), 95,
                                   waits)
                self.assertNotIn("are cut", capture.report())

    def test_callbacks_signals_and_threads(self):
        program = self.musl("-static")
        for shape, thread, frames in (
                ("libc", (), ("main", "request", "through_libc")),
                ("signal", ("thread",), ("__clone", "request", "through_signal", "raise", "leaf"))):
            with self.subTest(shape):
                capture = self.profile(program, shape, thread=thread)
                self.assertMostlyUnder(capture, *frames)
                self.assertLess(cut_share(capture), 2)

    def test_with_hardly_a_symbol(self):
        program = self.musl("-static", *BARE)
        self.execute("strip", "--keep-symbol=request", "--keep-symbol=main",
                     "--keep-symbol=serve_in_thread", program)
        for shape, thread in ("libc", ()), ("signal", ("thread",)):
            with self.subTest(shape):
                capture = self.profile(program, shape, thread=thread)
                self.assertMostlyUnder(capture, "serve_in_thread" if thread else "main", "request",
                                       share=95)
                self.assertLess(cut_share(capture), 2)


@needs("uprobes")
class Causes(ShapesCase):
    def causes(self, capture):
        return [cause for cause, in query(capture, """
            SELECT cut_by FROM samples JOIN stacks ON stacks.id = stack
            GROUP BY 1 ORDER BY count(*) DESC LIMIT 1""")]

    def test_a_larger_copy_is_advised_only_where_it_helps(self):
        for shape, options, cause in (("deep", (), "copy"), ("opaque", (), "code"),
                                      ("plain", ("--stacks", "fp"), "chain")):
            with self.subTest(shape):
                capture = self.profile("stack_shapes", shape, *options)
                self.assertEqual(self.causes(capture), [cause])
                self.assertEqual("--stacks auto,65000" in capture.report(), cause == "copy")

    def test_an_entry_that_stops_short(self):
        capture = self.profile("stack_shapes", "short")
        self.assertMostlyUnder(capture, "_start", "request", "short_entry", "leaf")
