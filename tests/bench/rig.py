"""What the benchmarks share: pinning, the tools under test, paired runs and verdicts."""

import functools
import os
import random
import re
import signal
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from support import BUILD, PERFGATE, Fixtures, Process, Recording, Workload, workload_path

CPUS = sorted(os.sched_getaffinity(0))
TOOL_CPU, TARGET_CPU = CPUS[0], CPUS[-1]
HZ = 10_000
MB = 1_000_000
FLOOR = "empty probes"
EARLIER = "the earlier build"
BUILDS = {EARLIER: Path(os.environ["BEFORE"])} if os.environ.get("BEFORE") else {}
BUILDS["perfgate"] = PERFGATE

Tool = Callable[[], AbstractContextManager[object]]


@dataclass
class Estimate:
    """The median of paired runs, in percent. Medians of resampled runs give its interval."""

    value: float
    resampled: list[float]
    pairs: int

    @staticmethod
    def of(values: list[float]) -> "Estimate":
        medians = [statistics.median(random.choices(values, k=len(values))) for _ in range(2000)]
        return Estimate(statistics.median(values), medians, len(values))

    def over(self, other: "Estimate") -> "Estimate":
        ratios = [ours / theirs for ours, theirs in zip(self.resampled, other.resampled)]
        return Estimate(self.value / other.value, ratios, self.pairs)

    @property
    def bounds(self) -> tuple[float, float]:
        """With 95% confidence."""
        low, *_, high = statistics.quantiles(self.resampled, n=40)
        return low, high

    @property
    def interval(self) -> str:
        return " to ".join(f"{bound:.3g}" for bound in self.bounds)


def pin_to_target() -> None:
    os.sched_setaffinity(0, {TARGET_CPU})


def cpu_seconds(pid: int) -> float:
    """Of all its threads, also those that have ended."""
    return time.clock_gettime(~pid << 3 | 2)  # The kernel's encoding of a process's CPU clock.


def memory_bytes(pid: int, field: str) -> int:
    found = re.search(rf"^{field}:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text(), re.M)
    assert found
    return int(found[1]) * 1024


class Paced:
    """tests/workloads/paced.c, on the target's CPU."""

    def __init__(self, workload: Workload) -> None:
        self.workload = workload
        self.pid = workload.pid

    def run(self, shape: str, count: int) -> float:
        """Returns the seconds that it took."""
        pipe = self.workload.popen.stdout
        assert pipe
        self.workload.send(f"{shape} {count}")
        found = re.search(rb'"ns": ?(\d+)', pipe.readline())
        assert found
        return int(found[1]) / 1e9


class Rig(Fixtures):
    met = 0
    missed = 0

    def __enter__(self) -> "Rig":
        return self

    def paced(self, name: str = "paced", *arguments: object) -> Paced:
        """It answers through a pipe, so that nothing polls while it runs."""
        workload = self._own(Workload([workload_path(name), *arguments], self.scratch,
                                      stdout=subprocess.PIPE, preexec_fn=pin_to_target))
        assert workload.popen.stdout
        workload.popen.stdout.readline()
        return Paced(workload)

    @contextmanager
    def plain_recording(self, *options: object, program: Path = PERFGATE) -> Iterator[Recording]:
        self.last = self.record(*options, program=program, output=self.scratch / "perfgate.db")
        yield self.last
        self.last.stop()

    def recording(self, *options: object, program: Path = PERFGATE,
                  rate: int = HZ) -> AbstractContextManager[Recording]:
        """With no budget, which would hide the cost that is being measured."""
        return self.plain_recording("-F", rate, "--budget", "none", *options, program=program)

    def builds(self, pairs: int, *options: object) -> dict[str, tuple[Tool, int]]:
        """The same recording by this build, and by the one that BEFORE names, if any."""
        return {name: (functools.partial(self.recording, *options, program=program), pairs)
                for name, program in BUILDS.items()}

    @contextmanager
    def empty_probes(self, pid: int, *options: str) -> Iterator[Process]:
        """The floor: a rule's probes with nothing behind them. OPTIONS are NAME=VALUE."""
        probes = self.start(BUILD / "tests/bench/empty_probes", f"pid={pid}", *options)
        probes.wait_for_output("armed\n")
        yield probes
        probes.close_stdin()
        probes.wait()

    @contextmanager
    def perf(self, *target: object, rate: int = HZ) -> Iterator[Process]:
        """It starts disabled, and says when it has enabled its events."""
        commands, acks = os.pipe(), os.pipe()
        self.perf_data = self.scratch / "perf.data"
        self.perf_data.unlink(missing_ok=True)
        perf = self.start("perf", "record", "-e", "cpu-clock", "-F", rate, "--call-graph", "dwarf",
                          "--no-buildid", "--no-bpf-event", "-o", self.perf_data, "-D", -1,
                          f"--control=fd:{commands[0]},{acks[1]}", *target,
                          pass_fds=(commands[0], acks[1]))
        os.close(acks[1])
        os.write(commands[1], b"enable\n")
        assert os.read(acks[0], 16), str(perf)
        yield perf
        perf.signal(signal.SIGINT)
        perf.wait(None)
        for fd in (*commands, acks[0]):
            os.close(fd)

    @contextmanager
    def bpftrace(self, opens: str, closes: str, *options: object, member: str = "1",
                 sample: bool = True) -> Iterator[Process]:
        """The usual script: a flag for each thread gates a profile probe."""
        script = f"""
            {opens} /{member}/ {{ @start[tid] = nsecs; }}
            {closes} /@start[tid]/ {{ @ns = hist(nsecs - @start[tid]); delete(@start[tid]); }}
            interval:ms:200 /!@armed/ {{ @armed = 1; printf("armed\\n"); }}"""
        if sample:
            script += f" profile:hz:{HZ} /@start[tid]/ {{ @stacks[kstack, ustack] = count(); }}"
        bpftrace = self.start("bpftrace", "-B", "line", *options, "-e", script)
        bpftrace.wait_for_output("armed\n")
        yield bpftrace
        bpftrace.signal(signal.SIGINT)
        bpftrace.wait(None)

    def slowdowns(self, run: Callable[[], float], tools: Mapping[str, tuple[Tool, int]],
                  short: bool = True) -> dict[str, Estimate]:
        """Interleaves each tool's runs, so many of each, with runs under no tool.

        RUN returns seconds for fixed work. A run is compared with the mean of its two neighbours.
        A SHORT run follows one that is not timed, in which a tool can finish starting or ending.
        """
        def settled_run() -> float:
            if short:
                run()
            return run()

        rounds = max(pairs for _, pairs in tools.values())
        found: dict[str, list[float]] = {name: [] for name in tools}
        run()
        before = run()
        for number in range(rounds):
            for name, (tool, pairs) in tools.items():
                if len(found[name]) * rounds > number * pairs:
                    continue
                with tool():
                    traced = settled_run()
                after = settled_run()
                found[name].append(100 * (2 * traced / (before + after) - 1))
                before = after
        estimates = {name: Estimate.of(values) for name, values in found.items()}
        for name, estimate in estimates.items():
            self.say(f"slowdown under {name}: {estimate.value:.3g}% ({estimate.interval}, "
                     f"{estimate.pairs} pairs)")
        return estimates

    def say(self, text: str) -> None:
        print(f"          {text}", flush=True)

    def judge_against(self, found: Mapping[str, Estimate], peer: str, most: float) -> None:
        """Judges perfgate's slowdown over PEER's, and tells the floor's, if it was measured."""
        ratio = found["perfgate"].over(found[peer])
        self.judge(f"slowdown over {peer}'s ({ratio.interval})", ratio.value, most=most)
        if FLOOR in found:
            floor = found[FLOOR].over(found[peer])
            self.say(f"{FLOOR} over {peer}: {floor.value:.3g} ({floor.interval})")

    def judge_gain(self, found: Mapping[str, Estimate], most: float) -> None:
        """Ratios to a peer differ between machines; the ratio between two builds does so less."""
        if EARLIER in found:
            self.judge_against(found, EARLIER, most)

    def judge(self, what: str, value: float, *, most: float | None = None,
              least: float | None = None) -> None:
        holds = (most is None or value <= most) and (least is None or value >= least)
        bounds = [f"at {word} {bound:.4g}" for word, bound in (("least", least), ("most", most))
                  if bound is not None]
        self.met += holds
        self.missed += not holds
        print(f"  {'met' if holds else 'MISSED':8}{what}: {value:.4g} ({' and '.join(bounds)})",
              flush=True)
