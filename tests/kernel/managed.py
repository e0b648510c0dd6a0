"""A base for tests of the runtimes that generate code: stacks as the runtime's own tools give them."""

import os
import re
from collections import Counter, defaultdict, namedtuple

from .stacks import StackCase, query

Frame = namedtuple("Frame", "function file line role inlined kind")


def stacks_of(capture, table="samples", where="1"):
    """Counts the stacks in TABLE, each as its cut and its frames, outermost first."""
    frames = defaultdict(list)
    for stack, function, source, line, role, inlined, kind in query(capture, """
            SELECT stack, function, source, line, role,
                   inline_depth < max(inline_depth) OVER (PARTITION BY stack, depth), kind
            FROM stack_frames ORDER BY stack, depth DESC, inline_depth DESC"""):
        frames[stack].append(Frame(function, os.path.basename(source or ""), line or 0, role,
                                   inlined, kind))
    return Counter((cut, tuple(frames[stack])) for stack, cut in query(capture, f"""
        SELECT stack, cut_by FROM {table} JOIN stacks ON stacks.id = stack WHERE {where}"""))


def share(stacks, condition):
    """The percentage of STACKS whose frames meet CONDITION."""
    return 100 * sum(n for (_, frames), n in stacks.items() if condition(frames)) / stacks.total()


def having(function):
    return lambda frames: any(frame.function == function for frame in frames)


def has_unnamed(frames):
    """The interpreter stands for a method that could not be verified, unless it is between two."""
    own = [frame for frame in frames if frame.kind != "kernel"]
    return having("[jit]")(own) or having("[Interpreter]")(own[:-1])


def shown(stacks):
    return "\n".join(f"{count} {cut} " + ";".join(f"{frame.function}:{frame.line}" for frame in frames)
                     for (cut, frames), count in stacks.most_common(12))


class ManagedCase(StackCase):
    def assertWhole(self, stacks, root, unnamed=2):
        """At least 98% reach the function ROOT and their thread's start. UNNAMED is a percentage."""
        cut = Counter({(cause, frames): count for (cause, frames), count in stacks.items()
                       if cause or not having(root)(frames)})
        self.assertLessEqual(cut.total(), 0.02 * stacks.total(), f"of {stacks.total()}:\n{shown(cut)}")
        # While a JVM replaces compiled frames with interpreted ones, those have no methods yet.
        self.assertLessEqual(share(stacks, lambda frames: has_unnamed(frames) and not having(
            "Deoptimization::unpack_frames")(frames)), unnamed, shown(stacks))

    def assertAmong(self, stacks, logged, path_of):
        """Each stack's path, a list of function, file and line, begins one that the program logged.

        The last function may be at any line.
        """
        known = {(*path[:i], path[i][:2]) for path in logged for i in range(len(path))}
        wrong = Counter()
        for (cut, frames), count in stacks.items():
            path = path_of(frames)
            if path and not cut and not has_unnamed(frames) and (*path[:-1], path[-1][:2]) not in known:
                wrong[cut, frames] = count
        self.assertEqual(wrong.total(), 0, f"of {stacks.total()}:\n{shown(wrong)}")

    def check_plugins(self, workload, count, marks):
        """Window N runs a function that has N in its name, at the addresses of those before."""
        recording = self.record("-p", workload.pid, *marks)
        workload.go()
        recording.wait_for_kept(count)
        workload.go()
        workload.wait_for_log("ready", 3)
        named = {(window, int(found[1])) for window, function in query(recording.stop(), """
            SELECT DISTINCT (SELECT count(*) FROM kept k WHERE k.start_ns <= w.start_ns), function
            FROM kept w JOIN samples s ON s.window = w.id JOIN stack_frames USING (stack)""")
                 if (found := re.search(r"(?:\$P|plugin)(\d{5})", function))}
        self.assertIn((count + 1, count + 1), named)
        self.assertEqual({(window, number) for window, number in named if window != number}, set())
