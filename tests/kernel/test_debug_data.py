"""Names, lines and inlined frames come from each usual form of debug data."""

import os
import shutil
from pathlib import Path

from support import needs

from .stacks import OWN, StackCase


class Compressed(StackCase):
    def test_zstd_sections(self):
        program = self.build("program")
        self.execute("objcopy", "--compress-debug-sections=zstd", program)
        self.assertIn("ZSTD", self.execute("readelf", "-t", program).stdout)
        self.check_lines(program)

    def test_a_damaged_zstd_section_costs_only_the_lines(self):
        program = self.build("program")
        self.execute("objcopy", "--compress-debug-sections=zstd", program)
        program.write_bytes(program.read_bytes().replace(b"\x28\xb5\x2f\xfd", b"junk", 2))
        capture = self.run_command(program, *OWN)
        self.assertMostlyUnder(capture, "main", "own_work")
        self.assertNowhere(capture, "inlined_work")


@needs("program:xz")
class MiniDebugInfo(StackCase):
    def stripped(self, keep_bytes=None):
        """As Fedora ships a program."""
        program, symbols = self.build("program"), self.scratch / "symbols"
        self.execute("objcopy", "--only-keep-debug", program, symbols)
        self.execute("objcopy", "--strip-debug", symbols)
        self.execute("xz", symbols)
        packed = symbols.with_suffix(".xz")
        packed.write_bytes(packed.read_bytes()[:keep_bytes])
        self.execute("objcopy", "--strip-all", f"--add-section=.gnu_debugdata={packed}", program)
        return program

    @needs("uprobes")
    def test_it_serves_names_and_probes(self):
        capture = self.record("--during", "func:own_work", "--", self.stripped(), *OWN).finish()
        self.assertEqual([window["end"] for window in capture.kept()], ["close"])
        self.assertMostlyUnder(capture, "main", "own", "own_work")

    def test_one_that_is_cut_short_is_not_used(self):
        capture = self.run_command(self.stripped(keep_bytes=300), *OWN)
        self.assertMostlyUnder(capture, "__libc_start_main")
        self.assertNowhere(capture, "own_work")


class SplitDwarf(StackCase):
    def split(self, *flags, compiler="gcc", name="program"):
        """The unit that matters is not the first, so none of its offsets is 0."""
        objects = [self.build(f"{name}-{source}.o", "-c", "-O2", "-gsplit-dwarf", *flags,
                              source=source, compiler=compiler)
                   for source in ("libnamed_plugin.c", "named_code.c")]
        self.execute(compiler, "-o", self.scratch / name, *objects)
        return self.scratch / name, [path.with_suffix(".dwo") for path in objects]

    @needs("program:clang", "program:llvm-dwp")
    def test_loose_files_and_packages(self):
        for compiler, version, packer in (("gcc", 4, "dwp"), ("gcc", 5, None),
                                          ("clang", 5, "llvm-dwp")):
            with self.subTest(compiler, version=version):
                program, parts = self.split(f"-gdwarf-{version}", compiler=compiler)
                self.check_lines(program)
                if packer:
                    self.execute(packer, "-o", f"{program}.dwp", *parts)
                    for part in parts:
                        part.unlink()
                    self.check_lines(program)

    def test_only_an_ordinary_file_of_the_same_build_is_used(self):
        program, (_, part) = self.split()
        _, (_, other) = self.split("-Dinlined_work=impostor", name="other")
        other.replace(part)
        os.mkfifo(f"{program}.dwp")
        capture = self.run_command(program, *OWN)
        self.assertMostlyUnder(capture, "main", "own_work")
        self.assertNowhere(capture, "impostor")
        part.unlink()
        os.mkfifo(part)
        self.assertMostlyUnder(self.run_command(program, *OWN), "main", "own_work")

    def test_beside_the_program_in_the_targets_root(self):
        program = self.build("build/program", "-static", "-gsplit-dwarf")
        root = program.parent.rename(self.scratch / "root")
        workload = self.workload(Path(shutil.which("chroot")), root, "/program", "go", *OWN)
        self.assertMostlyUnder(self.finish(workload, self.watch(workload.pid)), "inlined_work")
