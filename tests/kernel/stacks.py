"""A base for tests of unwinding and names, which read what the capture stores."""

import contextlib
import os
import sqlite3

from support import ROOT, TestCase

from .scripted import SYSCALL_PAIR

SOURCES = ROOT / "tests" / "workloads"
OWN = ("open", "own", "close")  # steps of named_code


def query(capture, statement, *values):
    with contextlib.closing(sqlite3.connect(f"file:{capture.path}?mode=ro", uri=True)) as database:
        return database.execute(statement, values).fetchall()


def cut_share(capture):
    """The percentage of samples whose stack is marked as cut."""
    [(share,)] = query(capture, "SELECT avg(cut) FROM samples JOIN stacks ON stacks.id = stack")
    return 100 * share


class StackCase(TestCase):
    def build(self, name, *flags, source="named_code.c", compiler="gcc"):
        path = self.scratch / name
        path.parent.mkdir(parents=True, exist_ok=True)
        self.execute(compiler, "-D_GNU_SOURCE", "-O1", "-g", "-o", path, SOURCES / source, *flags)
        return path

    def watch(self, pid, *options, **process_options):
        return self.record("-p", pid, *SYSCALL_PAIR, *options, **process_options)

    def finish(self, workload, recording):
        workload.finish()
        return recording.stop()

    def run_command(self, *command, **options):
        return self.record(*SYSCALL_PAIR, "--", *command, **options).finish()

    def check_lines(self, program):
        recording = self.record(*SYSCALL_PAIR, "--", program, *OWN)
        capture = recording.finish()
        [lines] = recording.log("lines")
        self.assertMostlyUnder(capture, "main", "own", "inlined_work", "own_work")
        frames = query(capture, """
            SELECT DISTINCT function, source, line FROM stack_frames WHERE address IN
              (SELECT address FROM stack_frames WHERE function = 'inlined_work' AND depth > 0)
            ORDER BY inline_depth""")
        source = str(SOURCES / "named_code.c")
        self.assertEqual([(name, os.path.normpath(path), line) for name, path, line in frames],
                         [("inlined_work", source, lines["inner"]),
                          ("own", source, lines["outer"])])

    def assertMostlyUnder(self, capture, *frames, share=80):
        profile = capture.folded().sampled()
        self.assertGreater(profile.share(*frames), share, f"{frames} in\n{profile}")

    def assertNowhere(self, capture, text):
        self.assertEqual(query(capture, "SELECT name FROM symbols WHERE instr(name, ?)", text), [])
