"""A USDT argument that is a static variable, whose name another source file uses too."""

from support import TestCase, needs

UNIT = """#include <sys/sdt.h>
static int level = {value};
void set_{name}(int value) {{ level = value; }}
{linkage} __attribute__((noinline)) void fire_{name}(void) {{ DTRACE_PROBE1(app, {name}, level); }}
void run_{name}(void) {{ fire_{name}(); }}
"""
MAIN = "void run_one(void), run_two(void); int main(void) { run_one(); run_two(); }"


@needs("uprobes")
class SharedNames(TestCase):
    def program(self, linkage, *flags):
        sources = {name: UNIT.format(name=name, value=value, linkage=linkage)
                   for name, value in (("one", 11), ("two", 22))} | {"main": MAIN}
        for name, text in sources.items():
            (self.scratch / f"{name}.c").write_text(text)
        program = self.scratch / "program"
        self.execute("gcc", "-O2", *flags, "-o", program, *(f"{name}.c" for name in sources))
        self.assertEqual(self.execute("readelf", "-n", program).stdout.count("@level(%rip)"), 2)
        return program

    def options(self, name, program):
        return "--on", f"usdt:app:{name}", "--for", "1ms", "--label", "arg0", "--", program

    def test_each_probe_reads_its_own_files(self):
        for linkage, flags in ("", ("-g",)), ("static", ()):
            program = self.program(linkage, *flags)
            for name, value in ("one", "11"), ("two", "22"):
                with self.subTest(linkage=linkage, name=name):
                    capture = self.record(*self.options(name, program)).finish()
                    self.assertEqual([window["label"] for window in capture.kept()], [value])

    def test_the_reason_where_nothing_tells(self):
        done = self.perfgate("record", *self.options("one", self.program("")), status=None)
        self.assertIn("several source files", done.stderr)
