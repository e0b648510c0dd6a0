"""What perfgate costs under each runtime. One joins with a yardstick, and a row in RUNTIMES."""

import functools
import signal
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from support import BUILD, ROOT, Process, Workload, has, workload_path
from support.machine import runtime_path

from .rig import MB, Estimate, Paced, Rig, memory_bytes, pin_to_target

# Java can make neither call of the first pair, and Node only one.
SYSCALL_PAIR = ("--on", "tp:syscalls:sys_enter_getppid", "--off", "tp:syscalls:sys_enter_getsid",
                "--on", "tp:syscalls:sys_enter_mkdir", "--off", "tp:syscalls:sys_enter_statfs")
PYTHON_YARDSTICK = ROOT / "tests/workloads/python/yardstick.py"
RUN_SECONDS = 0.1
PAIRS = 12
CHURN_SECONDS = 90


@dataclass
class Runtime:
    name: str
    command: Sequence[object]  # does as tests/workloads/yardstick.c, and has the shape `churn`
    cache_bytes: int = 0  # its cap in docs/runtimes.md
    needs: str = "root"


C = Runtime("C", [workload_path("yardstick")])
JAVA = Runtime("Java", ["java", "-XX:+PerfDisableSharedMem", "-cp", BUILD / "tests/java",
                        "shop.Yardstick"], 32 << 20, "program:java")
RUNTIMES = [
    Runtime("Python 3.11", ["/usr/bin/python3", PYTHON_YARDSTICK], 16 << 20),
    Runtime("Python 3.14", [runtime_path("python-3.14") / "bin/python3", PYTHON_YARDSTICK], 16 << 20,
            "runtime:python-3.14"),
    JAVA,
    Runtime("Node", ["node", ROOT / "tests/workloads/yardstick.js"], 32 << 20, "program:node"),
    Runtime("Go 1.19", [BUILD / "tests/go/debian/yardstick"], needs="program:go"),
]


def installed(rig: Rig) -> Iterator[Runtime]:
    for runtime in RUNTIMES:
        rig.say(runtime.name + ("" if has(runtime.needs) else f": skipped, without {runtime.needs}"))
        if has(runtime.needs):
            yield runtime


class Yardstick(Paced):
    """Runs one shape, for RUN_SECONDS when nothing slows it."""

    def __init__(self, rig: Rig, runtime: Runtime, shape: str) -> None:
        workload = Workload(runtime.command, rig.scratch, stdout=subprocess.PIPE,
                            preexec_fn=pin_to_target)
        rig.cleanups.callback(workload.kill)
        assert workload.popen.stdout
        workload.popen.stdout.readline()
        super().__init__(workload)
        self.shape, self.count = shape, 100
        for _ in range(4):
            self.count = round(self.count * RUN_SECONDS / self())

    def __call__(self) -> float:
        return self.run(self.shape, self.count)


def costs(rig: Rig, sticks: Sequence[Yardstick], *rule: object) -> list[list[tuple[float, float]]]:
    """For each, pairs of seconds without and with the rule. They take turns, as the machine drifts."""
    pairs: list[list[tuple[float, float]]] = [[] for _ in sticks]
    for _ in range(PAIRS):
        before = [stick() for stick in sticks]
        with rig.recording("-p", ",".join(str(stick.pid) for stick in sticks), *rule):
            traced = [[stick() for stick in sticks] for _ in range(2)][-1]
        for own, stick, first, under_rule in zip(pairs, sticks, before, traced):
            own.append(((first + stick()) / 2, under_rule))
    return pairs


def judge_against_c(rig: Rig, what: str, found: Sequence[list[float]], most: float) -> None:
    ours, native = map(Estimate.of, found)
    rig.say(f"{what}: {ours.value:.3g} us, and {native.value:.3g} us in C")
    rig.judge(f"over C's ({ours.over(native).interval})", ours.over(native).value, most=most)


def runtime_samples(rig: Rig) -> None:
    """what a sample of 50 frames costs the target, against one of 50 native frames"""
    native = Yardstick(rig, C, "deep")
    for runtime in installed(rig):
        found = costs(rig, [Yardstick(rig, runtime, "deep"), native], *SYSCALL_PAIR)
        # At 10 kHz, a sample comes every 100 us.
        judge_against_c(rig, "a sample", [[100 * (1 - plain / traced) for plain, traced in pairs]
                                          for pairs in found], 1.5)


def runtime_requests(rig: Rig) -> None:
    """what a fast request costs the target, against one in C"""
    native = Yardstick(rig, C, "requests")
    for runtime in installed(rig):
        sticks = [Yardstick(rig, runtime, "requests"), native]
        found = costs(rig, sticks, "--during", "request", "--slower-than", "100ms")
        judge_against_c(rig, "a request",
                        [[1e6 * (traced - plain) / stick.count for plain, traced in pairs]
                         for stick, pairs in zip(sticks, found)], 1.1)


def runtime_churn(rig: Rig) -> None:
    """the loader's memory while the target makes and frees code, all of it sampled"""
    for runtime in installed(rig):
        if not runtime.cache_bytes:
            rig.say("it makes no code")
            continue
        stick = Yardstick(rig, runtime, "churn")
        resident = [0.0] * 3
        with rig.recording("-p", stick.pid, *SYSCALL_PAIR) as recording:
            # The capture's table of known rows fills and is emptied, so only peaks compare.
            for third in range(3):
                end = time.monotonic() + CHURN_SECONDS / 3
                while time.monotonic() < end:
                    stick()
                    resident[third] = max(resident[third], memory_bytes(recording.pid, "RssAnon") / MB)
        rig.say("most MB in each third: " + ", ".join(f"{size:.1f}" for size in resident))
        rig.judge("growth in the last third, over the cache's cap",
                  (resident[2] - resident[1]) * MB / runtime.cache_bytes, most=0.25)


@contextmanager
def py_spy(rig: Rig, pid: int, rate: int) -> Iterator[Process]:
    spy = rig.start(runtime_path("py-spy") / "bin/py-spy", "record", "-p", pid, "-r", rate,
                    "-f", "raw", "-o", rig.scratch / "py-spy.txt")
    spy.wait_for_output("Sampling process")
    yield spy
    spy.signal(signal.SIGINT)
    spy.wait()


def runtime_py_spy(rig: Rig) -> None:
    """Python 3.11 under 50 frames, sampled all the time at 100 Hz, against py-spy's default mode"""
    if not has("runtime:py-spy"):
        rig.say("skipped, without runtime:py-spy")
        return
    stick = Yardstick(rig, RUNTIMES[0], "deep")
    found = rig.slowdowns(stick, {
        "perfgate": (functools.partial(rig.recording, "-p", stick.pid, *SYSCALL_PAIR, rate=100),
                     PAIRS),
        "py-spy": (functools.partial(py_spy, rig, stick.pid, 100), PAIRS)})
    rig.judge_against(found, "py-spy", 1)


@contextmanager
def flight_recorder(rig: Rig, pid: int, rate: int) -> Iterator[None]:
    rig.execute("jcmd", pid, "JFR.start", "name=bench", "settings=none", "disk=false",
                "+jdk.ExecutionSample#enabled=true", f"+jdk.ExecutionSample#period={1000 // rate}ms")
    yield
    rig.execute("jcmd", pid, "JFR.stop", "name=bench")


def runtime_jfr(rig: Rig) -> None:
    """Java under 50 frames, sampled all the time at 1 kHz, beside JFR with only its sampler on"""
    stick = Yardstick(rig, JAVA, "deep")
    # The first recording loads and compiles JFR's own classes.
    with flight_recorder(rig, stick.pid, 1000):
        stick()
    rig.slowdowns(stick, {
        "perfgate": (functools.partial(rig.recording, "-p", stick.pid, *SYSCALL_PAIR, rate=1000),
                     PAIRS),
        "JFR": (functools.partial(flight_recorder, rig, stick.pid, 1000), PAIRS)})
