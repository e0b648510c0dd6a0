"""perfgate list, and the bash completion that is built on it."""

import os
import pty
import shlex

from support import PERFGATE, ROOT, TestCase, needs, workload_path

COMPLETE = """
source "$1"
COMP_WORDBREAKS=$' \\t\\n"\\'><=;|&(:' COMP_LINE=$2 COMP_POINT=${#2}
_perfgate
printf '%s\\n' "${COMPREPLY[@]}"
"""


class List(TestCase):
    def names(self, *arguments):
        """As a shell would read each line."""
        lines = [shlex.split(line, comments=True)
                 for line in self.perfgate("list", *arguments).stdout.splitlines()]
        self.assertEqual({len(words) for words in lines}, {1})
        return [words[0] for words in lines]

    @needs("root")
    def test_everything_of_the_kernel(self):
        self.assertLessEqual({"request", "reclaim", "page-faults", "syscall:write", "tp:sched:sched_switch"},
                             set(self.names()))
        self.assertRegex(self.perfgate("list", "syscall:write").stdout,
                         r"syscall:write +# unsigned int fd, const char \*buf, size_t count\n")
        self.assertEqual(self.names("tp:sched:*_process_f?rk"), ["tp:sched:sched_process_fork"])

    def test_a_process_and_a_file(self):
        target, path = self.workload("probed"), workload_path("probed")
        self.assertLessEqual({f"usdt:{path}:shop:order", f"func:{path}:handle"},
                             set(self.names("-p", target.pid)))
        self.assertEqual(self.names("usdt:shop:", "-p", target.pid),
                         [f"usdt:{path}:shop:order", f"usdt:{path}:shop:paid"])
        self.assertEqual(self.names(f"uprobe:{path}:with_cold*"), [f"uprobe:{path}:with_cold_part"])

    @needs("root", "btf")
    def test_lines_can_be_pasted_into_record(self):
        target = self.workload("throwing")
        lines = self.perfgate("list", "shop::price", "-p", target.pid).stdout.splitlines()
        self.assertEqual(len(lines), 2)
        for line in lines:
            self.execute("sh", "-c", f"{PERFGATE} record -p {target.pid} -d 1ms --during {line}")

    def test_failures_say_why(self):
        self.assertIn("nothing matches", self.perfgate("list", "events:zzz", status=1).stderr)
        self.assertIn("-p PID", self.perfgate("list", "func:", status=1).stderr)
        self.assertIn("no process", self.perfgate("list", "-p", 2**31 - 1, status=1).stderr)
        self.assertIn("--pid", self.perfgate("list", "--pdi", status=2).stderr)
        with open("/dev/full", "w") as full:
            self.assertIn("No space", self.perfgate("list", "events", stdout=full, status=1).stderr)

    @needs("root", "program:setpriv")
    def test_tracepoints_without_root_get_only_the_remedy(self):
        done = self.execute("setpriv", "--reuid=65534", PERFGATE, "list", "tp:", status=1)
        self.assertRegex(done.stderr, r"\Aperfgate: .*sudo\n\Z")

    @needs("root", "btf", "program:objcopy")
    def test_a_programs_names_stay_text(self):
        path = self.scratch / "a\033[2J"
        self.execute("objcopy", "--redefine-sym", "handle=han\tdle\u202e", workload_path("probed"), path)
        target = self.workload(path)
        self.assertEqual(self.names(f"func:{path}:han?dle*"),
                         [f"func:{self.scratch}/a\\x1b[2J:han\\tdle\\xe2\\x80\\xae"])
        for failure in (self.perfgate("record", "-p", target.pid, "--during", "func:nil", status=125),
                        self.perfgate("list", f"func:{path}.gone:", status=1),
                        self.perfgate("report", path, status=1)):
            self.assertIn("a\\x1b[2J", failure.stderr)

    def test_head_ends_it_quietly(self):
        done = self.execute("sh", "-c", f"{PERFGATE} list func:libc: | head -1")
        self.assertEqual((done.stdout.count("\n"), done.stderr), (1, ""))

    def test_colour_only_on_a_terminal(self):
        for no_colour, expected in (("", True), ("1", False)):
            reader, writer = pty.openpty()
            self.perfgate("list", "presets", stdout=writer,
                          env={"NO_COLOR": no_colour, "TERM": "xterm"})
            self.assertEqual(b"\033" in os.read(reader, 4096), expected)
            os.close(reader)
            os.close(writer)
        self.assertNotIn("\033", self.perfgate("list", "presets").stdout)


class Completion(TestCase):
    def complete(self, line):
        return self.execute("bash", "-c", COMPLETE, "-", ROOT / "packaging" / "perfgate.bash",
                            f"{PERFGATE} {line}").stdout.split()

    def test_commands_options_and_values(self):
        for line, expected in (("li", ["list"]),
                               ("record --slo", ["--slower-than"]),
                               ("record --pacer=t", ["timer"]),
                               ("record --slower-than ", []),
                               ("record --budget ", ["none"]),
                               ("record -e major", ["major-faults"]),
                               ("record --during recl", ["reclaim"]),
                               ("ctl web p", ["pause"])):
            with self.subTest(line):
                self.assertEqual(self.complete(line), expected)

    def test_probes_of_a_process_or_a_file(self):
        target, path = self.workload("probed"), workload_path("probed")
        self.assertEqual(self.complete(f"record -p {target.pid} --during func:tail_"),
                         ["tail_callee", "tail_caller"])
        self.assertEqual(self.complete(f"record -p {target.pid} --on 'usdt:shop:o"),
                         ["usdt:shop:order"])
        self.assertEqual(self.complete(f"record --on uprobe:{path}:recu"), ["recurse"])
        self.assertIn(f"{path}-lld:", self.complete(f"record --on uprobe:{path}-ll"))

    @needs("root")
    def test_tracepoints(self):
        self.assertEqual(self.complete("record --on tp:sched:sched_swi"), ["sched_switch"])
