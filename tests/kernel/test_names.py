"""Frames get the names of what was mapped at the time, or an offset, but never a wrong name."""

import os
import re
import shutil
import socket
from pathlib import Path

from support import PERFGATE, needs, only_in_guests, workload_path

from .scripted import SYSCALL_PAIR
from .stacks import OWN, SOURCES, StackCase, query

PROGRAM = workload_path("named_code")
PLUGIN = workload_path("libnamed_plugin.so")
NOBODY = 65534


class Sources(StackCase):
    def test_inlined_frames_and_lines(self):
        self.check_lines(self.build("program"))

    @needs("program:clang", "program:ld.lld")
    def test_clang_and_lld_which_write_no_aranges(self):
        self.check_lines(self.build("program", "-fuse-ld=lld", compiler="clang"))

    def test_fixed_addresses_old_dwarf_and_rules_only_in_debug_frame(self):
        self.check_lines(self.build("program", "-no-pie", "-gdwarf-4", "-gz",
                                    "-fno-asynchronous-unwind-tables"))

    def test_cxx(self):
        self.assertMostlyUnder(self.run_command(workload_path("mangled_names")), "main",
                               "shop::Basket<long>::check_out", "shop::Basket<long>::weigh")

    @needs("program:rustc")
    def test_rust(self):
        self.execute("rustc", "-Copt-level=1", SOURCES / "mangled_names.rs")
        self.assertMostlyUnder(self.run_command(self.scratch / "mangled_names"), "main",
                               "mangled_names::main", "mangled_names::shop::weigh")


class UnnamedCode(StackCase):
    def test_a_static_function_is_named_by_its_start(self):
        for linking in "-rdynamic", "-static":
            with self.subTest(linking):
                program = self.build("program", linking)
                start = re.search(r"0*(\w+) t own_work\n", self.execute("nm", program).stdout)[1]
                self.execute("strip", program)
                capture = self.run_command(program, *OWN)
                self.assertMostlyUnder(capture, f"program+0x{start}")
                self.assertNowhere(capture, "exported_neighbour")

    @only_in_guests
    def test_a_kernel_that_hides_its_addresses(self):
        setting = Path("/proc/sys/kernel/kptr_restrict")
        self.addCleanup(setting.write_text, setting.read_text())
        setting.write_text("2")
        capture = self.run_command(PROGRAM, "open", "own", f"touch:{self.scratch}/data", "close")
        self.assertMostlyUnder(capture, "main")
        names = query(capture, "SELECT function FROM stack_frames WHERE mapping = '[kernel]'")
        self.assertEqual({name[:11] for name, in names}, {"[kernel]+0x"})


class ChangedFiles(StackCase):
    def test_a_library_loaded_while_the_gate_is_closed(self):
        workload = self.workload("named_code", "go", *OWN, f"load:{PLUGIN}",
                                 "open", "call", "close")
        capture = self.finish(workload, self.watch(workload.pid))
        self.assertMostlyUnder(capture, "main", "plugin_entry", "plugin_work", share=25)

    def test_two_libraries_in_turn_at_one_address(self):
        other = self.build("other.so", "-shared", "-fPIC", "-DPLUGIN_WORK=other_work",
                           source="libnamed_plugin.c")
        capture = self.run_command(PROGRAM, "open", f"load:{PLUGIN}", "call", "unload",
                                   f"load:{other}", "call", "call", "unload", "close")
        profile = capture.folded().sampled()
        self.assertNear(profile.weight("other_work") / profile.weight("plugin_work"), 2, plus=0.7)

    def test_a_program_that_was_deleted_or_replaced(self):
        for flags in (), ("-Wl,--build-id=none",):
            for change in "deleted", "replaced":
                with self.subTest(change, flags=flags):
                    program = self.build("program", *flags)
                    workload = self.workload(program, "go", *OWN)
                    program.unlink()
                    if change == "replaced":
                        self.build("program", "-DOWN_WORK=impostor", *flags)
                    capture = self.finish(workload, self.watch(workload.pid))
                    self.assertMostlyUnder(capture, "main", "own_work")

    def test_a_library_that_is_truncated_before_it_is_read(self):
        plugin = shutil.copy(PLUGIN, self.scratch / "plugin.so")
        capture = self.run_command(PROGRAM, f"load:{plugin}", "open", "call", "unload",
                                   f"truncate:{plugin}", "close")
        profile = capture.folded().sampled()
        honest = sum(weight for stack, weight in profile.stacks.items()
                     if any(re.match(r"plugin_work$|plugin\.so\+0x", frame) for frame in stack))
        self.assertGreater(honest, 0.8 * profile.total, profile)

    def test_many_short_processes_with_few_descriptors(self):
        runs = self.scratch / "runs"
        runs.write_text(f"{' '.join(OWN)}\n" * 200)
        limit = 72 + 7 * os.cpu_count()  # too few to hold the files open
        capture = self.record(*SYSCALL_PAIR, "-F", 1000, "--", "xargs", "-a", runs, "-P2", "-L1",
                              PROGRAM, prefix=("prlimit", f"--nofile={limit}")).finish()
        self.assertEqual(len(capture.kept()), 200)
        self.assertMostlyUnder(capture, "main", "own_work", share=95)


class DebugFiles(StackCase):
    def split(self, program, debug):
        debug.parent.mkdir(parents=True, exist_ok=True)
        self.execute("objcopy", "--only-keep-debug", program, debug)
        self.execute("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", program)

    def test_a_debug_link_is_followed_only_to_the_same_build(self):
        debug = self.scratch / ".debug" / "program.debug"
        for flags in (), ("-Wl,--build-id=none",):
            with self.subTest(flags=flags):
                program = self.build("program", *flags)
                self.split(program, debug)
                self.assertMostlyUnder(self.run_command(program, *OWN), "inlined_work", "own_work")
                self.split(self.build("other", "-DOWN_WORK=impostor", *flags), debug)
                capture = self.run_command(program, *OWN)
                self.assertNowhere(capture, "impostor")
                self.assertNowhere(capture, "inlined_work")

    def test_by_build_id_in_the_targets_root(self):
        def run():
            workload = self.workload(Path(shutil.which("chroot")), program.parent, "/program",
                                     "go", *OWN)
            return self.finish(workload, self.watch(workload.pid))

        # The second is longer than the kernel reports, as a SHA-256 is.
        for rest in "0123456789", "cd" * 31:
            with self.subTest(rest):
                debug = self.scratch / f"root/usr/lib/debug/.build-id/ab/{rest}.debug"
                program = self.build("root/program", "-static", f"-Wl,--build-id=0xab{rest}")
                self.split(program, debug)
                self.assertMostlyUnder(run(), "inlined_work")
        self.split(self.build("other", "-static", "-DOWN_WORK=impostor"), debug)
        self.assertNowhere(run(), "impostor")

    @needs("uprobes")
    def test_a_debug_link_serves_probes_too(self):
        program, debug = self.build("program"), self.scratch / "program.debug"
        self.split(program, debug)
        rule = ("--during", "func:own_work", "--", program, *OWN)
        self.assertEqual([window["end"] for window in self.record(*rule).finish().kept()], ["close"])
        self.split(self.build("other", "-O0"), debug)
        self.assertIn("it is stripped", self.perfgate("record", *rule, status=125).stderr)

    @needs("program:dwz")
    def test_what_dwz_has_moved_to_a_shared_file(self):
        program, shared = self.build("program"), self.scratch / "shared.debug"
        self.execute("dwz", "-m", shared, program, self.build("twin"))
        self.assertMostlyUnder(self.run_command(program, *OWN), "inlined_work", "own_work")
        shared.unlink()
        os.mkfifo(shared)
        self.assertMostlyUnder(self.run_command(program, *OWN), "own_work")

    def test_no_server_is_asked(self):
        program = self.build("program", "-s")
        with socket.create_server(("127.0.0.1", 0)) as server:
            url = f"http://127.0.0.1:{server.getsockname()[1]}"
            self.assertTrue(self.run_command(program, *OWN, env={"DEBUGINFOD_URLS": url}).kept())
            server.setblocking(False)
            self.assertRaises(BlockingIOError, server.accept)


class Namespaces(StackCase):
    def test_the_targets_file_is_used_and_not_the_one_outside(self):
        outside = self.build("box/program", "-DOWN_WORK=impostor")
        inside = (f"mount -t tmpfs box {outside.parent} && cp {PROGRAM} {outside} && "
                  f"exec {outside} go {' '.join(OWN)} go")
        box = ("unshare", "--mount", "--pid", "--fork", "sh", "-c", inside)
        workload = self.workload(Path(shutil.which("env")), *box)
        self.assertMostlyUnder(self.finish(workload, self.watch(workload.pid)), "main", "own_work")
        # Now it starts while it is being recorded.
        recording = self.record(*SYSCALL_PAIR, "--", *box)
        recording.send()
        recording.wait_until(lambda: any(window["comm"] == "program"
                                         for window in recording.capture.kept()), "its window")
        capture = recording.finish()
        # The shell opens a window too.
        self.assertGreater(capture.folded().sampled().under("program").share("own_work"), 40)
        self.assertNowhere(capture, "impostor")

    def test_perfgate_in_a_pid_namespace(self):
        recording = self.record(*SYSCALL_PAIR, "--", PROGRAM, *OWN,
                                prefix=("unshare", "--pid", "--fork", "--mount-proc"))
        capture = recording.finish()
        self.assertMostlyUnder(capture, "main", "own_work")
        self.assertEqual(capture.kept()[0]["pid"], recording.log("lines")[0]["pid"])

    def test_a_pid_namespace_without_its_own_proc_is_refused(self):
        refusal = self.execute("unshare", "--pid", "--fork", PERFGATE, "record", *SYSCALL_PAIR,
                               "--", PROGRAM, *OWN, status=125)
        self.assertIn("own pid namespace", refusal.stderr)
        self.assertEqual(refusal.stdout, "")


class JitMaps(StackCase):
    def in_container(self, *steps, user=0):
        """The workload is pid 1, and its /tmp is self.tmp."""
        self.tmp = self.folder("tmp")
        self.tmp.chmod(0o1777)
        program = shutil.copy(PROGRAM, self.scratch)
        return self.workload(
            Path(shutil.which("unshare")), "--mount", "--pid", "--fork", "sh", "-c",
            f'mount --bind {self.tmp} /tmp && exec setpriv --reuid {user} "$@"',
            "sh", program, *steps)

    def test_a_map_that_grows_in_a_container(self):
        workload = self.in_container("go", "open", "generate:JS:*first one", "close", "go",
                                     "open", "generate:second one", "close", user=NOBODY)
        recording = self.watch(workload.pid)
        workload.go()
        recording.wait_for_kept()
        capture = self.finish(workload, recording)
        for name in "JS:*first one", "second one":
            self.assertMostlyUnder(capture, "main", "generate", name, "called_back", share=30)
        self.assertNowhere(capture, "replaced")

    def test_only_the_targets_own_ordinary_file_is_read(self):
        def private_file(path, line):
            path.write_text(line)
            path.chmod(0o600)

        def link(path, line):
            path.with_name("other").write_text(line)
            path.symlink_to("other")

        for plant in private_file, link, lambda path, line: os.mkfifo(path):
            with self.subTest(plant.__name__):
                workload = self.in_container("generate:own", "go", "open", "generate:own", "close",
                                             user=NOBODY)
                path = self.tmp / "perf-1.map"
                path.unlink()
                plant(path, f"{workload.log('generated')[0]['address']:x} 1000 secret\n")
                capture = self.finish(workload, self.watch(workload.pid))
                self.assertMostlyUnder(capture, "main", "[jit]", "called_back")
                self.assertNowhere(capture, "secret")


class Data(StackCase):
    def test_faults_are_placed_in_their_mappings(self):
        path = self.scratch / "data"
        workload = self.workload("named_code", "go", "open", f"touch:{path}", "close", "go")
        recording = self.watch(workload.pid, "-e", "page-faults", "-c", 1, "--data",
                               "--stacks", "fp", "--pacer", "always")
        workload.go()
        recording.wait_for_kept()
        capture = self.finish(workload, recording)
        faults = dict(query(capture, """
            SELECT name, count(*) FROM samples JOIN data_mappings d ON d.id = data_mapping
            GROUP BY name"""))
        for name in str(path), "[anon]", "[heap]", "[stack]":
            self.assertBetween(faults.get(name, 0), 64, 70, faults)
