"""libperfgate gates a caller's own events."""

import errno
import re
from pathlib import Path

from support import BUILD, TestCase, also_in_guests, needs, on_every_kernel, workload_path

# What a spin shows: whether there were samples, and whether the event ran.
SAMPLED, FILTERED, STOPPED = (True, True), (False, True), (False, False)
ALL = workload_path("steered-all.bpf.o")


class LibraryCase(TestCase):
    def drive(self, steps, **options):
        process = self.execute(workload_path("steered"), *steps.split(), **options)
        self.assertEqual(process.stderr, "")
        self.steps = process.log("step")
        return [(spin["samples"] > 0, spin["ran_ns"] > 0) for spin in process.log("spin")]

    def statuses(self, step):
        return [entry["status"] for entry in self.steps if entry["step"] == step]

    def assertSpins(self, steps, *expected):
        self.assertEqual(self.drive(steps), list(expected), self.steps)


@also_in_guests
class Gating(LibraryCase):
    @on_every_kernel
    def test_depth_counts_and_a_closed_enabler_stops_the_event(self):
        self.assertSpins("new event enable bind spin close open open close spin close spin race "
                         "depth spin", STOPPED, SAMPLED, STOPPED, STOPPED)
        self.assertEqual({entry["status"] for entry in self.steps}, {0})

    @on_every_kernel
    def test_keep_running_only_drops_samples(self):
        self.assertSpins("new:keep event bind spin open spin", FILTERED, SAMPLED)

    @needs("two-cpus")
    def test_one_cpu(self):
        self.assertSpins("new event bind open:1 cpu:0 spin cpu:1 spin", FILTERED, SAMPLED)
        self.assertSpins("new cpu:0 event:0 bind:0 open:1 spin open:0 spin close:0 open spin",
                         STOPPED, SAMPLED, SAMPLED)

    def test_an_event_that_outlives_its_enabler_never_samples(self):
        self.assertSpins("new event bind open spin free spin enable spin",
                         SAMPLED, STOPPED, FILTERED)

    def test_a_stranger_that_gets_a_closed_events_descriptor_is_left_alone(self):
        self.assertSpins("new event bind drop event open spin", STOPPED)
        self.assertSpins("new event bind open drop event enable free spin", SAMPLED)

    def test_refusals(self):
        tracepoint = Path("/sys/kernel/tracing/events/syscalls/sys_enter_getsid/id").read_text()
        self.drive(f"new inherited bind tracepoint:{tracepoint.strip()} bind file bind "
                   "event bind:-2 bind bind open:1000000 close:-2")
        self.assertEqual(self.statuses("bind"), [-errno.EOPNOTSUPP, -errno.EOPNOTSUPP,
                                                 -errno.EBADF, -errno.EINVAL, 0, -errno.EEXIST])
        self.assertEqual(self.statuses("open") + self.statuses("close"), [-errno.EINVAL] * 2)
        self.assertRegex(" ".join(entry["message"] for entry in self.steps),
                         "inherited.*tracepoint.*perf_event_open.*no such CPU.*already")

    def test_the_example(self):
        output = self.execute(BUILD / "examples/own_events").stdout
        counts = {phase: int(count) for phase, count in re.findall(r"(\w+): (\d+)", output)}
        self.assertEqual((counts["before"], counts["after"]), (0, 0))
        self.assertGreater(counts["open"], 3)

    def test_the_callers_own_object_flips_the_same_enabler(self):
        self.assertSpins(f"new event bind share:{ALL} spin getppid spin open getsid depth spin "
                         "close spin reshare free enable getppid verdict spin",
                         FILTERED, SAMPLED, SAMPLED, FILTERED, FILTERED)
        self.assertEqual(self.statuses("depth"), [1])
        self.assertEqual(self.statuses("reshare"), [-errno.EBUSY])
        self.assertEqual(self.statuses("verdict"), [-errno.EAGAIN])


class Edges(LibraryCase):
    def test_depth_saturates_for_callers_and_for_bpf(self):
        self.drive(f"new share:{ALL} getsid depth saturate getppid depth getsid depth")
        most = 2**20 - 1
        self.assertEqual(self.statuses("saturate") + self.statuses("depth"),
                         [most, 0, most, most - 1])

    def test_what_bpf_is_refused(self):
        for variant, code in (("bad_cpu", errno.EINVAL), ("thread", errno.EOPNOTSUPP)):
            self.drive(f"new share:{workload_path(f'steered-{variant}.bpf.o')} getppid verdict")
            self.assertEqual(self.statuses("verdict"), [-code])
        self.drive(f"new share:{workload_path('plain.bpf.o')}")
        self.assertEqual(self.statuses("share"), [-errno.ENOEXEC])

    def test_options_carry_their_size(self):
        self.drive("new:future new:sizeless new")
        self.assertEqual(self.statuses("new"), [-errno.E2BIG, -errno.EINVAL, 0])

    def test_missing_privileges_name_the_remedy(self):
        process = self.execute("setpriv", "--bounding-set=-all", workload_path("steered"), "new")
        [step] = process.log("step")
        self.assertEqual(step["status"], -errno.EPERM)
        self.assertIn("CAP_BPF", step["message"])
        self.assertEqual(process.stderr, "")
