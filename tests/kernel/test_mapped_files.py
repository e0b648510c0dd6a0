"""The right file names a mapping, where its path or its inode alone would lead astray."""

import shutil
from pathlib import Path

from support import also_in_guests, workload_path

from .scripted import SYSCALL_PAIR
from .stacks import OWN, StackCase, cut_share, query

PROGRAM = workload_path("named_code")
PLUGIN = workload_path("libnamed_plugin.so")
MOVING = workload_path("moving_text")


class MovedText(StackCase):
    def assertWhole(self, capture, *frames):
        self.assertMostlyUnder(capture, "_start", "main", "request", *frames, share=90)
        self.assertLess(cut_share(capture), 5)
        self.assertNowhere(capture, "[jit]")

    @also_in_guests
    def test_before_the_recording(self):
        workload = self.workload(MOVING, "remap")
        self.assertWhole(self.finish(workload, self.watch(workload.pid)), "work")

    def test_a_librarys_before_the_recording(self):
        workload = self.workload(MOVING, "memfd", PLUGIN)
        self.assertWhole(self.finish(workload, self.watch(workload.pid)), "plugin_work")

    def test_a_probe_there_is_refused_with_the_reason(self):
        for steps, probe in ((("remap",), "func:work"), (("remap",), f"func:{MOVING}:work"),
                             (("memfd", PLUGIN), "func:plugin_entry")):
            with self.subTest(probe):
                workload = self.workload(MOVING, *steps)
                done = self.perfgate("record", "-p", workload.pid, "--during", probe, status=None)
                self.assertIn("runs a copy of this code", done.stderr)

    def test_during_the_recording(self):
        for how in "fixed", "memfd":
            with self.subTest(how):
                self.assertWhole(self.run_command(MOVING, how), "work")

    def test_a_librarys_during_the_recording(self):
        recording = self.record(*SYSCALL_PAIR, "--", MOVING, "fixed", PLUGIN)
        recording.send()
        recording.wait_for_kept()
        self.assertWhole(recording.finish(), "plugin_work")


class EndedFirstThread(StackCase):
    def test_another_thread_hangs_with_its_whole_stack(self):
        workload = self.workload("leaderless", shutil.copy(PLUGIN, self.scratch))
        recording = self.watch(workload.pid)
        workload.go()
        workload.wait_for_log("hanging")
        [thread] = workload.log("hanging")
        state = Path(f"/proc/{thread['tid']}/task/{thread['tid']}/stat")
        workload.wait_until(lambda: ") S " in state.read_text(), "its sleep")
        profile = recording.stop().folded()
        self.assertGreater(profile.under("[blocked]").share("serve", "hang"), 90, profile)
        self.assertGreater(profile.sampled().share("serve", "plugin_work"), 80, profile)
        self.assertEqual(query(recording.capture, """
            SELECT stack FROM waits JOIN stacks ON stacks.id = stack WHERE cut"""), [])


class Redeploys(StackCase):
    def test_short_runs_of_two_builds_in_one_inode(self):
        for flags in (), ("-Wl,--build-id=none",):
            with self.subTest(flags):
                for name in "first", "other":
                    self.build(name, f"-DOWN_WORK={name}_work", *flags)
                # A link gives each run its name, while the mapping has the file's.
                script = "".join(f"cp -p {name} program; ./as-{name} {' '.join(OWN)}; "
                                 for name in ("first", "other") * 3)
                self.execute("sh", "-c", "touch -r first other; "
                                         "ln -sf program as-first; ln -sf program as-other")
                profile = self.run_command("sh", "-c", script).folded().sampled()
                self.assertEqual(profile.weight("as-first", "other_work"), 0, profile)
                self.assertEqual(profile.weight("as-other", "first_work"), 0, profile)
                self.assertTrue(profile.weight("as-other", "other_work"), profile)


class Overlays(StackCase):
    def overlay(self):
        """Its layers are on two file systems, so that it makes up devices and inode numbers."""
        lower, upper = self.mount("tmpfs"), self.mount("tmpfs")
        for name in "files", "work":
            (upper / name).mkdir()
        for path in PROGRAM, PLUGIN:
            shutil.copy(path, lower)
        return self.mount("overlay", f"lowerdir={lower},upperdir={upper}/files,"
                                     f"workdir={upper}/work,xino=on")

    def test_short_runs_from_either_layer(self):
        program = self.overlay() / PROGRAM.name
        self.assertMostlyUnder(self.run_command(program, *OWN), "main", "own_work")
        program.chmod(0o700)  # which copies it up
        self.assertMostlyUnder(self.run_command(program, *OWN), "main", "own_work")

    def test_a_library_that_was_overwritten_above_a_running_process(self):
        plugin = self.overlay() / PLUGIN.name
        steps = (f"load:{plugin}", "go", "open", "call", "close", "go")
        old = self.workload(PROGRAM, *steps)
        other = self.build("other.so", "-O2", "-shared", "-fPIC", "-DPLUGIN_WORK=other_work",
                           source="libnamed_plugin.c")
        plugin.write_bytes(other.read_bytes())
        new = self.workload(PROGRAM, *steps)
        self.assertNowhere(self.finish(old, self.watch(old.pid)), "other_work")
        self.assertMostlyUnder(self.finish(new, self.watch(new.pid)), "other_work", share=25)
