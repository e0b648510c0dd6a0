"""Conditions, labels and keys that follow pointers, read variables and match patterns."""

import ctypes
import locale
import random
import shutil

from support import TestCase, also_in_guests, needs, on_every_kernel, only_in_guests

from .visitor import SHIFTED, VARIABLES, Visitor, matches

ROUNDS = 20
FNMATCH = ctypes.CDLL(None).fnmatch


def options(triggers):
    return [*(word for trigger in triggers for word in ("--on", trigger)), "--for", "1us",
            "--budget", "none"]


def count_by_fnmatch(pattern, texts):
    before = locale.setlocale(locale.LC_CTYPE)
    locale.setlocale(locale.LC_CTYPE, "C")
    count = sum(not FNMATCH(pattern.encode(), text, 0) for text in texts)
    locale.setlocale(locale.LC_CTYPE, before)
    return count


@needs("uprobes")
class Values(TestCase):
    def test_pointers(self):
        expected = {f"uprobe:visit if {condition}": count for condition, count in {
            "*(u8 *)arg0 > 203": 17,
            "*(s8 *)(arg0 + 1) >= -4": 4,
            "*(u8 *)(arg0 + 1) == 251": 1,
            "*(int16_t *)(arg0 + 2) < -1015": 5,
            "*(u32 *)(arg0 + 4) > 4000000014": 6,
            "*(s32 *)(arg0 + 4) < 0": ROUNDS,
            "*(arg0 + 8) >= -5000000007": 7,
            "*(u64 *)(arg0 + 24 - 16) > 0": ROUNDS,
            "**(arg0 + 16) <= 108": 8,
            "(*(u8 *)arg0 & 3) == 1": 5,
            "(s32)arg1 >= -9": 9,
            'str(*(*(arg0 + 16) + 8)) ~ "customer-1?"': 10,
            'str(*(arg0 + 16) + 16) !~ "town-1*"': 9,
            # The referrer is NULL in ten rounds.
            "**(arg0 + 24) == 0": 0,
            "!(**(arg0 + 24) == 0)": 10,
            "*(arg0 + 24) && **(arg0 + 24) > 114": 3,
        }.items()}
        visitor = Visitor(self)
        recording = self.record("-p", visitor.pid, *options(expected),
                                "--label", "str(*(*(arg0 + 24) + 8))")
        visitor.do(f"visit {ROUNDS}")
        capture = recording.stop()
        self.assertEqual(matches(capture), expected)
        self.assertEqual([window["label"] for window in capture.kept()],
                         [None if n % 2 else f"customer-{n}" for n in range(1, ROUNDS + 1)])
        self.assertEqual(capture.json()["counters"]["reads_failed"], 30)
        self.assertRegex(recording.stderr, r"30 values")

    def test_a_key_behind_a_pointer(self):
        visitor = Visitor(self)
        recording = self.record("-p", visitor.pid, "--on", "uprobe:visit", "--off", "uprobe:leave",
                                "--key", "*(u32 *)(arg0 + 4),*(u32 *)arg0", "--label", "tenant")
        visitor.do("visit 3")
        self.assertEqual([(window["label"], window["end"]) for window in recording.stop().kept()],
                         [(f"customer-{n}", "close") for n in (1, 2, 3)])

    @also_in_guests
    def test_variables_in_each_process_and_build(self):
        each_visit = {
            "uprobe:visit if depth >= -2": 2,
            "uprobe:visit if (u32)mask > 0xffffff11": 3,
            "uprobe:visit if twin <= 504": 4,
            "uprobe:other_note if twin <= 605": 5,
            'uprobe:visit if @"other.c:twin" <= 606': 6,
            'uprobe:visit if str(tenant) ~ "*-[1-7]" && str(&mode) ~ "m?"': 7,
            "uprobe:visit if *(s8 *)(last_order + 1) >= -8": 8,
            "uprobe:visit if **(current_order + 16) <= 109": 9,
            "uprobe:visit if shared_level <= 310": 10,
            "uprobe:library_note if shared_level <= 311": 11,
            "uprobe:library_note if library_private >= -12": 12,
            "uprobe:library_note if depth >= -13": 13,
            "uprobe:visit if library_round <= 414": 14,
            "uretprobe:visit if library_private >= -15": 15,
            "tp:syscalls:sys_enter_getppid if depth >= -16": 16,
            "tp:syscalls:sys_enter_getppid if library_round <= 417": 17,
        }
        first, second = Visitor(self), Visitor(self)
        recording = self.record("-p", f"{first.pid},{second.pid}", *options(each_visit))
        first.do(f"visit {ROUNDS}")
        second.do(f"visit {ROUNDS}", f"fork {ROUNDS}")
        first.become(VARIABLES)
        first.do(f"visit {ROUNDS}")
        second.become(SHIFTED)
        recording.wait_until(lambda: recording.capture.json()["counters"]["late_attaches"] >= 2,
                             "probes in the new program and its library")
        second.do(f"visit {ROUNDS}")
        capture = recording.stop()
        self.assertEqual(matches(capture), {probe: 5 * count for probe, count in each_visit.items()})
        self.assertEqual(capture.json()["counters"]["reads_failed"], 0)

    def test_a_rule_without_user_probes_follows_a_redeploy(self):
        program = self.scratch / "variables"
        for built in VARIABLES, SHIFTED:
            shutil.copy(built.with_name(f"lib{built.name}.so"), self.scratch)
        shutil.copy(VARIABLES, program)
        visitor = Visitor(self, program)
        recording = self.record("-p", visitor.pid, "--during", "syscall:getppid", "--label", "depth")
        visitor.do("visit 2")
        program.unlink()
        shutil.copy(SHIFTED, program)
        visitor.become(program)

        def is_read():
            visitor.do("visit 1")
            return "-1" in [window["label"] for window in recording.capture.kept()[2:]]

        recording.wait_until(is_read, "a label from the new build")
        capture = recording.stop()
        labels = [window["label"] for window in capture.kept()]
        self.assertEqual(labels[:2], ["-1", "-2"])
        self.assertLessEqual(set(labels[2:]), {"-1", None})
        self.assertEqual(capture.json()["counters"]["reads_failed"], labels.count(None))

    @also_in_guests
    @on_every_kernel
    def test_requests(self):
        visitor = Visitor(self)
        visitor.do("visit 3")
        recording = self.record(
            "-p", visitor.pid, "--label", "tenant", "--during",
            'request if label ~ "GET /items/*" && path !~ "*.pipe" && !(library_round == 404)')
        for rounds, target in (3, "/items/7"), (4, "/items/7"), (5, "/health"), (6, "/items/a/b"):
            visitor.do(f"visit {rounds}")
            visitor.request(target)
        self.assertEqual([window["label"] for window in recording.stop().kept()],
                         ["customer-3", "customer-6"])

    def test_patterns_match_as_fnmatch_does(self):
        chance = random.Random(1)
        pieces = ["*", "*", "?", "a", "b", "/", "é", "[ab]", "[!a]", "[[:punct:]]", "\\*", "[]-]"]
        patterns = sorted({"*" + "".join(chance.choices(pieces, k=chance.randint(1, 4)))
                           for _ in range(13)} | {"a*b", "?"})
        lengths = [*range(5), *range(61, 68), 127, 128, 129, 300, 4095]
        texts = ["".join(chance.choices("aaabb/*]-é", k=length)).encode()[:length]
                 for length in lengths * 20]
        expected = {f'uprobe:take_text if str(arg0) ~ "{pattern}"':
                    count_by_fnmatch(pattern, texts)
                    for pattern in patterns}
        self.assertGreater(sum(0 < count < len(texts) for count in expected.values()), 10)
        expected['uprobe:take_text if comm ~ "var*s" && comm !~ "x*"'] = len(texts)
        visitor = Visitor(self)
        recording = self.record("-p", visitor.pid, *options(expected))
        visitor.do(*(f"text {text.decode(errors='surrogateescape')}" for text in texts))
        capture = recording.stop()
        self.assertEqual(matches(capture), expected)
        self.assertEqual(capture.json()["counters"]["reads_failed"], 0)

    @only_in_guests
    @needs("kprobes")
    def test_the_kernels_variables_and_pointers(self):
        visitor = Visitor(self)
        with open("/proc/sys/kernel/threads-max", encoding="ascii") as file:
            most = file.read().strip()
        recording = self.record(
            "-p", visitor.pid, "--label", "(s32)max_threads", "--during",
            'kernel:__x64_sys_getppid if jiffies > 0 && str(&init_uts_ns) ~ "Lin*" '
            "&& *(arg0 + 120) == 110 && depth >= -2")
        visitor.do("visit 3")
        self.assertEqual([window["label"] for window in recording.stop().kept()], [most] * 2)
        refused = self.perfgate("record", "-p", visitor.pid, "--during",
                                "kernel:vfs_read if runqueues", status=None)
        self.assertIn("each CPU has its own", refused.stderr)
