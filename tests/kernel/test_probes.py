"""Every kind of probe, with conditions and labels, on files built in every way."""

import os
import shutil
import signal
from pathlib import Path

from support import (IN_GUEST, MS, PERFGATE, US, TestCase, also_in_guests, needs, only_in_guests,
                     wait_until, workload_path)

PAUSE = 2 * MS
NAMES = ["zero", "one", "two", "three", "four"]


def cases(*names):
    """Only the first in a guest, where each recording takes seconds to start."""
    return names[:1] if IN_GUEST else names


class ProbeCase(TestCase):
    def windows(self, program, mode, *options):
        """Records a running workload to its end."""
        self.target = self.workload(program, mode)
        self.recording = self.record("-p", self.target.pid, *options)
        self.target.finish()
        return self.recording.stop().kept()

    def labels(self, *arguments):
        return [window["label"] for window in self.windows(*arguments)]

    def assertMatchCalls(self, windows, pauses):
        """Each logged call holds one window, which holds that many of the workload's pauses."""
        calls = self.target.log("call")
        self.assertEqual([window["end"] for window in windows], ["close"] * len(calls))
        for window, call in zip(windows, calls):
            self.assertBetween(window["duration_ns"], pauses * PAUSE, call["duration_ns"] + 5 * US)


class Functions(ProbeCase):
    def test_every_way_of_linking_gives_the_same_windows(self):
        for variant in ("", "-fixed", "-static", "-stripped", "-lld", "-cet"):
            with self.subTest(variant):
                windows = self.windows("probed" + variant, "handle", "--during", "func:handle",
                                       "--label", "str(arg1)")
                self.assertMatchCalls(windows, 1)
                self.assertEqual([window["label"] for window in windows], NAMES)
                self.assertTrue(self.recording.capture.folded().weight("main", "handle"))

    def test_conditions_on_arguments(self):
        for condition, expected in (
                ("arg0 < 0 || arg0 >= 3", ["-1", "3"]),
                ('!(str(arg1) == "two") && arg5 & 0x0e', ["0", "2"]),
                ('arg6 == 103 && comm == "probed"', ["2"])):
            with self.subTest(condition):
                self.assertEqual(self.labels("probed", "handle", "--label", "arg0", "--during",
                                             f"func:handle if {condition}"), expected)

    def test_a_return_value_opens_a_window(self):
        self.assertEqual(self.labels("probed", "handle", "--label", "retval", "--for", "1ms",
                                     "--on", "uretprobe:handle if retval < -1"), ["-2", "-3"])

    def test_recursion_tail_calls_and_cold_parts_make_one_window(self):
        for mode, function, pauses in (("recurse", "recurse", 5), ("tail", "tail_caller", 2),
                                       ("cold", "with_cold_part", 1)):
            with self.subTest(mode):
                self.assertMatchCalls(self.windows("probed", mode, "--during", f"func:{function}"),
                                      pauses)

    def test_a_frame_left_by_longjmp_is_abandoned(self):
        windows = self.windows("probed", "longjmp", "--during", "func:jump_out")
        self.assertEqual([window["end"] for window in windows], ["close", "abandoned", "close"])

    def test_an_indirect_function_is_its_implementation(self):
        for program in ("probed", "probed-static"):
            with self.subTest(program):
                self.assertMatchCalls(self.windows(program, "ifunc", "--during", "func:chosen"), 1)
                self.assertNotIn("all are probed", self.recording.stderr)

    def test_a_versioned_symbol_is_one_version_once(self):
        stripped = self.scratch / "stripped"
        self.execute("strip", "-o", stripped, workload_path("versioned"))
        for program in ("versioned", stripped):
            for name, version in (("pay", "new"), ("pay@SHOP_1", "old"), ("pay@SHOP_2", "new")):
                with self.subTest(program=program, name=name):
                    labels = self.labels(program, "", "--during", f"func:{name}", "--label", "arg0")
                    self.assertEqual(labels,
                                     [str(call["amount"]) for call in self.target.log(version)])

    def test_a_commands_library_is_found_before_it_starts(self):
        recording = self.record("--during", "func:nanosleep", "--", workload_path("probed"),
                                "handle")
        self.assertEqual([window["end"] for window in recording.finish().kept()], ["close"] * 5)

    @also_in_guests
    def test_moved_probes_see_the_same_calls_and_arguments(self):
        for function in cases("marked", "swapped", "clobbers", "shared", "branches"):
            with self.subTest(function):
                windows = self.windows("prologues", "", "--during", f"func:{function}",
                                       "--label", "arg1")
                self.assertEqual([(window["label"], window["end"]) for window in windows],
                                 [("11", "close"), ("12", "close"), ("13", "close")])

    @needs("x86")
    def test_a_function_that_is_only_a_return(self):
        windows = self.windows("prologues", "", "--during", "func:empty")
        self.assertEqual([window["end"] for window in windows], ["close"] * 3)

    def test_data_among_code_is_left_alone(self):
        self.assertEqual(len(self.windows("prologues", "", "--during", "func:has_data")), 4)
        self.assertEqual(self.target.log("done")[0]["sum"], 0xc3)


class Harm(ProbeCase):
    def test_an_exception_passes_through(self):
        windows = self.windows("throwing", "", "--during", "func:shop::check_out")
        self.assertEqual(self.target.log("done")[0]["caught"], 2)
        self.assertEqual([window["end"] for window in windows][:3], ["close", "abandoned", "close"])

    def test_an_exception_through_a_c_library_survives_a_wrapper_and_an_exec(self):
        library = workload_path("libcallback.so")
        recording = self.record("--during", f"func:{library}:each", "--",
                                "env", "A=1", workload_path("throwing"), library)
        returned, thrown = recording.finish().kept()
        self.assertEqual(returned["end"], "close")
        # Nothing sees this catch. Only some kernels let the stack be read as the thread exits.
        self.assertIn(thrown["end"], ("abandoned", "exit"))

    def test_a_return_from_a_handler_closes_the_window(self):
        windows = self.windows("throwing", "", "--during", "func:shop::try_to_pay")
        self.assertEqual([window["end"] for window in windows], ["close"])

    def test_one_overload(self):
        self.assertEqual(self.labels("throwing", "", "--label", "str(arg0)", "--during",
                                     "func:shop::price(char const*, int)"), ["tea", "jam"])

    @also_in_guests
    def test_a_seccomp_allow_list_does_not_kill_the_target(self):
        self.assertMatchCalls(self.windows("probed", "seccomp", "--during", "func:handle"), 1)


class Usdt(ProbeCase):
    PAIR = ("--on", "usdt:shop:order", "--off", "usdt:shop:paid")

    @also_in_guests
    def test_every_site_fires_once(self):
        for program in cases("probed", "probed-fixed", "probed-lld"):
            with self.subTest(program):
                windows = self.windows(program, "usdt", *self.PAIR, "--label", "str(arg1)")
                self.assertMatchCalls(windows, 1)
                self.assertEqual([window["label"] for window in windows], ["tea", "jam", "pie"])

    def test_constants_bytes_and_variables(self):
        self.assertEqual(self.labels("probed", "usdt", "--label", "arg3", "--for", "1ms", "--on",
                                     "usdt:shop:order if arg2 == 7 && arg3 > -1 && arg0 != 2"),
                         ["201", "203"])
        self.assertEqual(self.labels("probed", "usdt", "--label", "arg0", "--for", "1ms", "--on",
                                     "usdt:shop:paid if arg0 < -10"), ["-20", "-30"])

    def test_the_semaphore_is_lowered_after_sigkill(self):
        target = self.workload("probed", "usdt")

        def semaphore():
            with open(f"/proc/{target.pid}/mem", "rb", buffering=0) as memory:
                return os.pread(memory.fileno(), 2, target.log("semaphore")[0]["address"])

        recording = self.record("-p", target.pid, *self.PAIR)
        self.assertNotEqual(semaphore(), b"\0\0")
        recording.signal(signal.SIGKILL)
        wait_until(lambda: semaphore() == b"\0\0", "the semaphore to fall")


class Kernel(ProbeCase):
    def test_system_call_fields_keep_their_declared_type(self):
        self.assertEqual(self.labels("probed", "syscalls", "--label", "filename", "--during",
                                     'syscall:openat if dfd == -100 && filename != "/dev/null"'),
                         ["/no/such/file"])
        self.assertEqual(self.labels("probed", "syscalls", "--label", "arg2", "--during",
                                     'syscall:pwrite if fd == -1 && comm != "renamed"'), ["2"])

    def test_retval_on_a_system_calls_exit(self):
        self.assertEqual(self.labels("probed", "syscalls", "--label", "retval", "--for", "1us",
                                     "--on", "syscalls:sys_exit_openat if retval < 0"), ["-2"])

    @also_in_guests
    def test_text_in_a_tracepoints_record(self):
        self.assertEqual(self.labels("probed", "syscalls", "--label", "oldcomm", "--for", "1us",
                                     "--on", 'tp:task:task_rename if newcomm == "renamed"'),
                         ["probed"])
        program = workload_path("probed")
        recording = self.record("--label", "filename", "--for", "1us", "--on",
                                'tracepoint:sched:sched_process_exec if filename != "/bin/sh"',
                                "--", "/bin/sh", "-c", f"{program}; exit")
        self.assertEqual([window["label"] for window in recording.finish().kept()], [str(program)])

    def test_a_call_that_never_returns(self):
        windows = self.windows("probed", "", "--during", "syscall:exit_group")
        self.assertEqual([window["end"] for window in windows], ["exit"])

    def test_tracefs_need_not_be_mounted(self):
        target = self.workload("probed", "syscalls")
        unmounted = ("unshare", "-m", "sh", "-c", 'umount -l /sys/kernel/tracing && exec "$@"', "-")
        recording = self.record("-p", target.pid, "--during", "syscall:openat", prefix=unmounted)
        self.assertNotIn(" /sys/kernel/tracing ", Path(f"/proc/{recording.pid}/mounts").read_text())
        target.finish()
        self.assertEqual(len(recording.stop().kept()), 3)

    @only_in_guests
    @needs("kprobes")
    def test_kprobes_with_conditions_and_labels(self):
        self.assertEqual(self.labels("probed", "syscalls", "--label", "arg2", "--during",
                                     "kernel:vfs_write if arg2 <= 3"), ["1", "3"])
        self.assertEqual(self.labels("probed", "syscalls", "--label", "str(arg1)", "--on",
                                     'kprobe:do_sys_openat2 if str(arg1) != "/dev/null"', "--off",
                                     "kretprobe:do_sys_openat2 if retval == -2"),
                         ["/no/such/file"])
        refusal = self.perfgate("record", "--during", "kernel:vfs_wirte", "--", "true", status=125)
        self.assertIn("'vfs_write'", refusal.stderr)

    @only_in_guests
    @needs("kprobes")
    def test_an_event_from_perf_probe_is_refused_with_the_remedy(self):
        def define(line):
            # Truncating the file would remove every event, and appending seeks.
            with open(os.open("/sys/kernel/tracing/dynamic_events", os.O_WRONLY), "w") as events:
                events.write(line)

        define("p:probe/writes vfs_write\n")
        self.addCleanup(define, "-:probe/writes\n")
        refusal = self.perfgate("record", "--on", "tp:probe:writes", "--for", "1ms", "--", "true",
                                status=125)
        self.assertIn("kprobe: or uprobe:", refusal.stderr)


class Files(ProbeCase):
    def test_the_targets_own_file_is_used_not_the_one_outside(self):
        path = self.scratch / "app"
        shutil.copy(workload_path("throwing"), path)
        target = self.start("unshare", "-m", "-p", "-f", "sh", "-c",
                            f"mount --bind {workload_path('probed')} {path} && exec {path} handle")
        target.wait_for_log("ready")
        recording = self.record("-p", target.pid, "--during", f"func:{path}:handle")
        target.close_stdin()
        target.wait()
        self.assertEqual(len(recording.stop().kept()), 5)

    def test_a_deleted_file_is_still_probed(self):
        path = self.scratch / "app"
        shutil.copy(workload_path("probed"), path)
        self.target = self.workload(path, "handle")
        path.unlink()
        recording = self.record("-p", self.target.pid, "--during", "func:./app:handle")
        self.target.finish()
        self.assertMatchCalls(recording.stop().kept(), 1)


class Refusals(TestCase):
    def test_refusals_come_before_the_command_or_the_capture(self):
        earlier = self.scratch / "perfgate.db"
        earlier.write_text("earlier")
        for options, hint in (
                (("--during", "func:handel"), "'handle'"),
                (("--during", "func:libx:handle"), "no file libx"),
                (("--during", "syscall:wirte"), "'write'"),
                (("--during", "syscall:write if cuont > 1"), "'count'"),
                (("--during", "syscall:write", "--label", "fdd"), "'fd'"),
                (("--on", "tp:shed:sched_swich", "--for", "1s"), "'tp:sched:sched_switch'"),
                (("--on", "usdt:shop:ordre", "--for", "1s"), "'shop:order'"),
                (("--during", "reclaim", "--slower-than", "5"), "5ms")):
            with self.subTest(options):
                refusal = self.execute(PERFGATE, "record", *options, "--", workload_path("probed"),
                                       status=125)
                self.assertIn(hint, refusal.stderr)
                self.assertEqual(refusal.stdout, "")
                self.assertEqual(earlier.read_text(), "earlier")
