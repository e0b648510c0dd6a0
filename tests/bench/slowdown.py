"""How much each tool slows fixed work."""

import functools
import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager

from support import workload_path

from .rig import BUILDS, FLOOR, HZ, Estimate, Paced, Rig, Tool

PACED = workload_path("paced")
EVEN_CLOCK = "perfgate with --pacer ioctl"
SLOW = ("--during", "func:request", "--slower-than", "5ms")


def peers(rig: Rig, paced: Paced, pairs: int = 5) -> dict[str, tuple[Tool, int]]:
    return {
        "perf": (lambda: rig.perf("-p", paced.pid), pairs),
        "bpftrace": (lambda: rig.bpftrace(f"uprobe:{PACED}:request", f"uretprobe:{PACED}:request",
                                          "-p", paced.pid), 3),
    }


def floor(rig: Rig, paced: Paced, pairs: int) -> dict[str, tuple[Tool, int]]:
    return {FLOOR: (lambda: rig.empty_probes(paced.pid, "during=func:request"), pairs)}


def rare(rig: Rig) -> None:
    """a 0.5 ms window every 50 ms"""
    paced = rig.paced()
    rule = ("-p", paced.pid, "--during", "func:request")
    found = rig.slowdowns(lambda: paced.run("rare", 4),
                          {**rig.builds(60, *rule), **peers(rig, paced, 15)})
    rig.judge_against(found, "perf", 1 / 60)
    rig.judge_gain(found, 49 / 60)
    with rig.recording(*rule):
        paced.run("rare", 100)
    report = rig.last.capture.json()
    rig.judge("samples over those expected",
              report["samples"] / (report["time_ns"]["running"] * HZ / 1e9), least=0.9)


def tail(rig: Rig) -> None:
    """100 us requests, one in 1000 taking 10 ms, with --slower-than 5ms"""
    paced = rig.paced()
    found = rig.slowdowns(lambda: paced.run("tail", 3000), {
        **rig.builds(20, "-p", paced.pid, *SLOW),
        "perfgate, sampling nothing": (lambda: rig.recording("-p", paced.pid, *SLOW[:3], "1s"), 10),
        **floor(rig, paced, 10), **peers(rig, paced, 15)})
    rig.judge_against(found, "perf", 0.30)
    rig.judge_gain(found, 0.30 / 0.37)
    with rig.recording("-p", paced.pid, *SLOW):
        paced.run("tail", 30_000)
    with rig.perf("-p", paced.pid):
        paced.run("tail", 30_000)
    slow = [window for window in rig.last.capture.kept() if window["time_ns"]["running"] > 8e6]
    rig.judge("slow requests kept, of 30", len(slow), least=30)
    rig.judge("capture's size over perf's",
              rig.last.capture.path.stat().st_size / rig.perf_data.stat().st_size, most=1 / 100)


def returns(rig: Rig) -> None:
    """tail, called directly and through a pointer, against the build that BEFORE names"""
    paced = rig.paced()
    for shape, function in ("tail", "request"), ("pointer", "handler"):
        rule = ("-p", paced.pid, "--during", f"func:{function}", *SLOW[2:])
        rig.say(f"func:{function}")
        rig.judge_gain(rig.slowdowns(functools.partial(paced.run, shape, 3000),
                                     rig.builds(25, *rule)), 1.1)


def blocks(rig: Rig) -> None:
    """as tail, but every request also blocks briefly"""
    paced = rig.paced()
    found = rig.slowdowns(lambda: paced.run("blocks", 5000), {
        "perfgate": (lambda: rig.recording("-p", paced.pid, *SLOW), 10), **peers(rig, paced)})
    rig.judge_against(found, "perf", 1 / 3)


def compare_open(rig: Rig, shape: str, count: int, most: float) -> dict[str, Estimate]:
    paced = rig.paced()
    rule = ("-p", paced.pid, "--during", "func:request", "--after", 0, "--stacks", "auto,8192")
    found = rig.slowdowns(lambda: paced.run(shape, count), {
        **rig.builds(15, *rule), "perf": (lambda: rig.perf("-p", paced.pid), 15),
        EVEN_CLOCK: (lambda: rig.recording(*rule, "--pacer", "ioctl"), 15), **floor(rig, paced, 3)})
    rig.judge_against(found, "perf", most)
    even = found[EVEN_CLOCK].over(found["perf"])
    rig.say(f"{EVEN_CLOCK} over perf: {even.value:.3g} ({even.interval})")
    with rig.recording(*rule):
        paced.run(shape, count)
    report = rig.last.capture.json()
    rig.judge("delivered rate over that asked for",
              report["samples"] / (report["time_ns"]["running"] * HZ / 1e9), least=0.97, most=1.03)
    return found


def open_long(rig: Rig) -> None:
    """windows of 10 ms, always open, all sampled and kept; perf copies as much stack"""
    rig.judge_gain(compare_open(rig, "long", 20, 1.05), 1.05 / 1.17)


def open_short(rig: Rig) -> None:
    """the same with the 100 us requests of tail, where the probes weigh more"""
    compare_open(rig, "tail", 5000, 1.1)


def stepped(rig: Rig) -> None:
    """a function that starts with an instruction that the kernel must single-step"""
    paced = rig.paced()
    calls = 10_000
    tools: dict[str, Tool] = {
        "perfgate": lambda: rig.recording("-p", paced.pid, "--during", "func:stepped",
                                          "--slower-than", "1s"),
        FLOOR: lambda: rig.empty_probes(paced.pid, "during=func:stepped"),
        "bpftrace": lambda: rig.bpftrace(f"uprobe:{PACED}:stepped", f"uretprobe:{PACED}:stepped",
                                         "-p", paced.pid, sample=False),
    }
    micros: dict[str, list[float]] = {name: [] for name in tools}
    for _ in range(5):
        for name, tool in tools.items():
            with tool():
                fastest = min(paced.run("stepped", calls) for _ in range(10))
                micros[name].append(fastest / calls * 1e6)
    assert rig.last.capture.json()["windows"]["seen"] == 10 * calls
    found = {name: Estimate.of(values) for name, values in micros.items()}
    rig.say("us for a call: " + ", ".join(f"{name} {found[name].value:.2f}" for name in found))
    rig.judge_against(found, "bpftrace", 1 / 5)


def bystanders(rig: Rig) -> None:
    """a pipe ping-pong outside the target"""
    target, bystander = rig.paced(), rig.paced()

    def run() -> float:
        target.run("tail", 10)
        # The same calls without a switch meet no hook, and take out the machine's own drift.
        return statistics.median(bystander.run("pingpong", 200) / bystander.run("echo", 800)
                                 for _ in range(100))

    @contextmanager
    def recording() -> Iterator[None]:
        with rig.recording("-p", target.pid, *SLOW):
            # The kernel keeps perf's own scheduler hooks on for a second after the trial clock.
            time.sleep(1)
            yield

    # The floor's uprobes reach the bystander too, so they go where it never comes.
    hooks = ("during=func:join_crowd", "hook=sched_switch", "hook=sched_waking")
    found = rig.slowdowns(run, {
        "perfgate": (recording, 20),
        "empty scheduler hooks": (lambda: rig.empty_probes(target.pid, *hooks), 20)})
    rig.say(f"a round trip takes {bystander.run('pingpong', 10_000) * 100:.2f} us")
    rig.judge("points of slowdown beyond the empty hooks'",
              found["perfgate"].value - found["empty scheduler hooks"].value, most=1)


def burst(rig: Rig) -> None:
    """brief requests under --scope process, before and after 4,000 windows were open at once"""
    paced = rig.paced()
    # Each context switch looks for a window, and finds none that is old enough.
    rule = ("-p", paced.pid, "--during", "func:request", "--scope", "process", "--budget", "none",
            "-e", "context-switches", "-c", 1, "--slower-than", "10s", "--after", "5s")

    def step_us() -> float:
        return min(paced.run("brief", 200) for _ in range(400)) / 200 * 1e6

    steps: dict[str, list[float]] = {}
    for name, program in BUILDS.items():
        with rig.plain_recording(*rule, program=program):
            steps[name] = [step_us()]
            paced.run("crowd", 1)
            steps[name].append(step_us())
        rig.say(f"a step under {name}: {steps[name][0]:.1f} us, then {steps[name][1]:.1f} us")
    rig.judge("a step afterwards over one before", steps["perfgate"][1] / steps["perfgate"][0],
              most=1.1)


def before(rig: Rig) -> None:
    """as rare, with --before 1s"""
    paced = rig.paced()
    rule = ("-p", paced.pid, "--during", "func:request", "--before", "1s")
    found = rig.slowdowns(lambda: paced.run("rare", 4), {
        "perfgate": (lambda: rig.recording(*rule), 20),
        "perf": (lambda: rig.perf("-p", paced.pid), 10)})
    rig.judge_against(found, "perf", 1 / 10)
    with rig.recording(*rule):
        seconds = paced.run("rare", 40)
    rig.judge("the history's CPU time over the workload's",
              rig.last.capture.json("--before")["before"]["time_ns"] / 1e9 / seconds, least=0.9)
