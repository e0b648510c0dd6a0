"""Hardware events, on the PMU that QEMU emulates for arm64: it counts a cycle each nanosecond."""

import re
from pathlib import Path

from support import (TestCase, lengthy, needs, on_every_kernel, only_in_guests, time_limit,
                     wait_until)

from .scripted import SCRIPT, SYSCALL_PAIR, ScriptCase

# The cycle counter, and six for any event.
COUNTERS = 7
CYCLES = (*SYSCALL_PAIR, "--stacks", "fp", "-e", "cycles/period=2000000/")
WINDOW = "getppid work:300 getsid"
CPU_TIME_LIMIT = Path("/proc/sys/kernel/perf_cpu_time_max_percent")
RATE_LIMIT = Path("/proc/sys/kernel/perf_event_max_sample_rate")
DEVICES = Path("/sys/bus/event_source/devices")


def overflow_interrupts():
    row = next(line for line in Path("/proc/interrupts").read_text().splitlines()
               if line.endswith("arm-pmu"))
    return sum(map(int, re.match(r" *\d+:([ \d]+)", row)[1].split()))


def interrupts_until_ready(workload):
    """Lets WORKLOAD run to its next "go"."""
    stops, before = len(workload.log("ready")), overflow_interrupts()
    workload.go()
    workload.wait_for_log("ready", stops + 1)
    return overflow_interrupts() - before


class PmuCase(TestCase):
    def setUp(self):
        """Emulated interrupts are so slow that the kernel would lower its limit, and throttle."""
        percent, rate = CPU_TIME_LIMIT.read_text(), RATE_LIMIT.read_text()
        self.cleanups.callback(RATE_LIMIT.write_text, rate)
        self.cleanups.callback(CPU_TIME_LIMIT.write_text, percent)
        RATE_LIMIT.write_text("100000")
        CPU_TIME_LIMIT.write_text("0")

    def rival(self, kind, counters):
        return self.workload("pmu_rival", kind, counters)

    def take_counters(self, rival):
        rival.go()
        rival.wait_for_log("holding")


@lengthy
@only_in_guests
@needs("pmu", "arm64")
@time_limit(120)
class Gating(PmuCase, ScriptCase):
    @on_every_kernel
    def test_cycles_are_sampled_only_in_windows_and_interrupt_only_then(self):
        self.begin(f"outside:200 go {WINDOW} go repeat:1000 {{ outside:200 go }}", *CYCLES)
        self.assertEqual(interrupts_until_ready(self.script), 0)
        inside = interrupts_until_ready(self.script)
        # The pacer lingers, and for longer if the machine has kept it waiting.
        wait_until(lambda: interrupts_until_ready(self.script) == 0, "no more interrupts", 60)
        self.assertEqual(interrupts_until_ready(self.script), 0)

        capture = self.recording.stop()
        report, cycles = capture.json(), capture.folded("--event", "cycles")
        self.assertBetween(report["samples"], 10, inside)
        self.assertEqual(cycles.total, 2000000 * report["samples"])
        self.assertGreater(cycles.share("work"), 50, cycles)
        self.assertEqual(cycles.weight("outside"), 0, cycles)
        self.assertNotIn("PMU", " ".join(report["notices"]))

    @on_every_kernel
    def test_the_library_gates_a_callers_own_cycles(self):
        spins = "spin spin spin spin spin"
        steered = self.workload("steered", *f"new cycles enable bind go {spins} go open {spins} "
                                f"close go {spins} go".split())
        before, inside, after = (interrupts_until_ready(steered) for _ in range(3))
        steered.finish()
        self.assertEqual({step["status"] for step in steered.log("step")}, {0})
        samples = [spin["samples"] for spin in steered.log("spin")]
        self.assertEqual((before, sum(samples[:5]), after, sum(samples[10:])), (0, 0, 0, 0))
        self.assertBetween(sum(samples[5:10]), 1, inside)

    def test_a_limit_that_the_kernel_lowers_during_the_start(self):
        """The event is throttled at once, too, and must come back within the window."""
        CPU_TIME_LIMIT.write_text("1")
        report = self.profile(WINDOW, *SYSCALL_PAIR, "-e", "cycles", "-F", 50000).json()
        self.assertLess(int(RATE_LIMIT.read_text()), 50000)
        self.assertGreater(report["samples"], 0)
        self.assertIn("has lowered", " ".join(report["notices"]))


@lengthy
@only_in_guests
@needs("pmu", "arm64")
@time_limit(120)
class Contention(PmuCase, ScriptCase):
    @on_every_kernel
    def test_a_count_is_right_until_its_counter_is_taken_and_then_null(self):
        # Among pinned events, the older come first.
        rival = self.rival("pinned", COUNTERS)
        self.begin(f"getppid work:100 sleep:300 work:100 getsid go {WINDOW}", *SYSCALL_PAIR,
                   "-F", 100, "--count", "cycles")
        interrupts_until_ready(self.script)
        self.take_counters(rival)
        self.script.finish()
        report = self.recording.stop().json()
        counted, robbed = sorted(report["kept"], key=lambda window: window["start_ns"])
        self.assertNear(counted["counts"]["cycles"], counted["time_ns"]["running"], percent=10)
        self.assertIsNone(robbed["counts"]["cycles"])
        self.assertIn("no counter", robbed["counts_unknown"])
        self.assertIn("took the counter of --count cycles", " ".join(report["cautions"]))

    def beside(self, rival):
        self.begin(WINDOW, *CYCLES)
        self.take_counters(rival)
        self.script.finish()
        return self.recording.stop().json()

    @on_every_kernel
    def test_multiplexed_events_get_a_caution(self):
        report = self.beside(self.rival("flexible", 2 * COUNTERS))
        self.assertGreater(report["samples"], 0)
        self.assertIn("multiplexed", " ".join(report["cautions"]))
        self.assertRegex(" ".join(report["notices"]), r"on the PMU for [\d.]+ m?s of the [\d.]+ m?s")

    def test_events_that_are_never_scheduled_get_a_caution(self):
        report = self.beside(self.rival("pinned", COUNTERS))
        self.assertEqual(report["samples"], 0)
        self.assertIn("never scheduled", " ".join(report["cautions"]))

    def test_a_count_that_leaves_no_room_for_sampling_is_refused(self):
        self.take_counters(self.rival("pinned", COUNTERS - 1))
        process = self.perfgate("record", *CYCLES, "--count", "cycles", "--", SCRIPT, "work:1",
                                status=125)
        self.assertIn("no room for the sampled events", process.stderr)


@lengthy
@only_in_guests
@needs("pmu", "arm64", "two-cpus")
@time_limit(120)
class CoreTypes(PmuCase, ScriptCase):
    def test_a_type_of_core_that_lacks_an_event_is_named(self):
        """A made sysfs gives CPU 1 a PMU that the kernel does not know, so raw events fail there."""
        made = self.folder("devices")
        real = next(DEVICES.glob("*/cpus")).with_name("type").read_text()
        for cpu, (name, kind) in enumerate((("big", real), ("little", "999"))):
            (made / name).mkdir()
            (made / name / "cpus").write_text(f"{cpu}\n")
            (made / name / "type").write_text(kind)
        hybrid = ("unshare", "-m", "sh", "-c", f'mount --bind {made} {DEVICES} && exec "$@"', "sh")

        script = self.workload("script", f"go cpu:0 {WINDOW} cpu:1 getppid other:300 getsid")
        # Event 0x11 is the architecture's number for cycles.
        recording = self.record("-p", script.pid, *SYSCALL_PAIR, "--stacks", "fp", "-e",
                                "r11/period=2000000/", "--count", "r11,cycles", prefix=hybrid)
        script.finish()
        capture = recording.stop()
        report, samples = capture.json(), capture.folded("--event", "r11")
        big, little = sorted(report["kept"], key=lambda window: window["start_ns"])
        # The PMU stands still while it interrupts, so this is not the running time.
        self.assertGreater(big["counts"]["r11"], samples.total / 2)
        self.assertIsNone(little["counts"]["r11"])
        # The kernel finds a named event's PMU by itself.
        self.assertNear(little["counts"]["cycles"], little["time_ns"]["running"], percent=10)
        self.assertGreater(samples.weight("work"), 0, samples)
        self.assertEqual(samples.weight("other_work"), 0, samples)
        for effect in ("what runs there has no samples", "its count is unknown"):
            self.assertIn(f"no r11 on CPU 1 (little), so {effect}", " ".join(report["cautions"]))
