"""The loader's own costs, and the report's."""

import json
import os
import re
import resource
import signal
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from support import BUILD, PERFGATE, Process, workload_path
from support.made import generated

from .rig import BUILDS, CPUS, EARLIER, MB, TARGET_CPU, Rig, Tool, cpu_seconds, memory_bytes

# Rings for each CPU, and then the queue and the open windows' records, and the rest.
MEMORY_CAP = len(CPUS) * 10 * MB + (64 + 32 + 64 + 64) * MB


def cpu_of_run(*argv: object) -> float:
    """The CPU seconds of a command whose output is not needed."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([str(word) for word in argv], stdout=subprocess.DEVNULL,
                   stderr=subprocess.DEVNULL, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def stop_and_reap(process: Process) -> float:
    """Returns all the CPU seconds that it used."""
    process.signal(signal.SIGINT)
    _, status, usage = os.wait4(process.pid, 0)
    process.popen.returncode = os.waitstatus_to_exitcode(status)
    process.wait()
    return float(usage.ru_utime + usage.ru_stime)


def timer_interrupts() -> int:
    found = re.search(r"^\s*LOC:([\d ]+)", Path("/proc/interrupts").read_text(), re.M)
    assert found
    return int(found[1].split()[TARGET_CPU])


def armed(rig: Rig) -> None:
    """armed on a busy target in which no window opens"""
    paced = rig.paced()

    def interrupt_rate() -> float:
        before = timer_interrupts()
        seconds = paced.run("rare", 100)
        return (timer_interrupts() - before) / seconds

    alone = interrupt_rate()
    with rig.recording("-p", paced.pid, "--during", "func:stepped") as recording:
        paced.run("rare", 10)
        before, start = cpu_seconds(recording.pid), time.monotonic()
        traced = interrupt_rate()
        share = (cpu_seconds(recording.pid) - before) / (time.monotonic() - start)
    ticks = re.search(r"(\d+) interrupts", recording.stderr)
    assert ticks
    rig.say(f"timer interrupts a second on the target's CPU: {traced:.0f}, and {alone:.0f} alone")
    rig.judge("sampling interrupts", int(ticks[1]), most=0)
    rig.judge("loader, in percent of a CPU", 100 * share, most=0.1)


def cgroup_outsiders(rig: Rig) -> None:
    """a pipe ping-pong between two cgroups outside the target, under --cgroup and under -p"""
    group, target, outsider = rig.cgroup(), rig.paced(), rig.paced()
    group.add(target.pid)
    # Events that are bound to a cgroup cost most at a switch from one cgroup to another.
    outside = rig.cgroup()
    outside.add(outsider.pid)
    (outside.path / "one-end").mkdir()
    (outside.path / "one-end/cgroup.type").write_text("threaded")
    (outside.path / "one-end/cgroup.threads").write_text(str(outsider.pid))

    def run() -> float:
        return min(outsider.run("pingpong", 200) for _ in range(100))

    def rule(*option: object) -> Tool:
        @contextmanager
        def recording() -> Iterator[None]:
            with rig.recording(*option, "--during", "func:request"):
                # The kernel keeps perf's own scheduler hooks on for a second after the trial clock.
                time.sleep(1)
                yield
        return recording

    found = rig.slowdowns(run, {"-p": (rule("-p", target.pid), 15),
                                "--cgroup": (rule("--cgroup", group), 15)})
    rig.judge("a round trip under --cgroup over one under -p",
              (100 + found["--cgroup"].value) / (100 + found["-p"].value), most=1.05)


def overload(rig: Rig) -> None:
    """a command whose threads keep two CPUs busy with windows of 50 us, all of them kept"""
    os.sched_setaffinity(0, CPUS[:2])
    for threads in (200, 5000):
        command = (workload_path("overload"), threads, 3000)
        alone = rig.start(*command)
        alone.close_stdin()
        alone.wait()
        recording = rig.record("--during", "func:request", "--budget", "none", "--", *command)
        report = recording.finish().json()
        busy = [total["cpu_ns"] / total["wall_ns"]
                for run in (alone, recording) for total in run.log("total")]
        lost = report["windows"]["lost"] + sum(report["lost"].values())
        rig.say(f"{threads} threads: {report['windows']['seen']:,} windows, {report['samples']:,} "
                f"samples; the target had {busy[1]:.2f} CPUs, and {busy[0]:.2f} alone")
        rig.judge(f"{threads} threads: records lost", lost, most=0)
        rig.judge(f"{threads} threads: its CPU time over that alone", busy[1] / busy[0], least=0.5)


def start_and_stop(rig: Rig, *options: object) -> tuple[float, float]:
    start = time.monotonic()
    recorder = rig.start(PERFGATE, "record", *options, stderr=subprocess.PIPE)
    pipe = recorder.popen.stderr
    assert pipe
    assert any(line.startswith(b"perfgate: recording") for line in pipe)
    armed_at = time.monotonic()
    recorder.signal(signal.SIGINT)
    recorder.popen.communicate()
    return armed_at - start, time.monotonic() - armed_at


def start_stop(rig: Rig) -> None:
    """from the command to "recording", and from Ctrl-C to the exit"""
    server = rig.redis()
    listed = rig.perfgate("list", "uprobe:*Command", "-p", server.pid).stdout
    uprobes = [line.split()[0] for line in listed.splitlines() if line.startswith("uprobe:")][:50]
    listed = rig.perfgate("list", "tp:syscalls:sys_enter_*").stdout
    tracepoints = [line.split()[0] for line in listed.splitlines() if line.startswith("tp:")][:50]
    assert len(uprobes) == len(tracepoints) == 50
    os.sched_setaffinity(0, os.sched_getaffinity(0) | {TARGET_CPU})
    for span in ("func:call", "syscall:fsync", "reclaim"):
        times = [start_and_stop(rig, "-p", server.pid, "--during", span)[0] for _ in range(7)]
        rig.judge(f"ms to arm {span}", 1000 * statistics.median(times), most=300)
    for kind, probes in (("uprobes", uprobes), ("tracepoints", tracepoints)):
        rule = [f"--on={probe}" for probe in probes] + ["--for=1ms"]
        times = [start_and_stop(rig, "-p", server.pid, *rule)[1] for _ in range(3)]
        rig.judge(f"ms to stop with 50 {kind}", 1000 * statistics.median(times), most=1000)


def replay(rig: Rig) -> None:
    """frame-pointer samples, 16 frames deep, from simulated rings to a capture"""
    samples = 2_000_000

    def run(cpus: int) -> dict[str, int]:
        capture = rig.scratch / f"replay-{len(rig.processes)}.db"
        done = rig.execute(BUILD / "tests/bench/replay", capture, cpus, samples)
        result: dict[str, int] = json.loads(done.stdout)
        assert result["samples"] == samples
        capture.unlink()
        return result

    runs = [(run(2), run(512)) for _ in range(3)]
    few, many = (min(pair[side]["draining_ns"] for pair in runs) / samples for side in (0, 1))
    fastest = min(two["draining_ns"] + two["rest_ns"] for two, _ in runs)
    rig.judge("thousands of samples per CPU second", samples / fastest * 1e6, least=500)
    rig.say(f"draining and merging a record: {few:.0f} ns with 2 CPUs, {many:.0f} ns with 512")
    rig.judge("512 CPUs over 2", many / few, most=2)
    empty = min(large["empty_pass_ns"] for _, large in runs)
    rig.say(f"a pass over the empty rings of 512 CPUs: {empty / 1000:.1f} us")


def flip(rig: Rig) -> None:
    """the ioctl pacer's switch of another CPU, which is idle"""
    times = json.loads(rig.execute(BUILD / "tests/bench/flip", TARGET_CPU).stdout)
    for way in "on", "off":
        ns = times[f"{way}_ns"]
        rig.say(f"{way}: {ns / 1000:.1f} us, which for 512 CPUs is {512 * ns / 1e6:.1f} ms")


def walk(rig: Rig) -> None:
    """the critical path of a window that waits while a lock goes round many threads"""
    def cost(threads: int, rounds: int) -> float:
        runs = [json.loads(rig.execute(BUILD / "tests/bench/walk", threads, rounds).stdout)
                for _ in range(5)]
        assert runs[0]["parts"] > runs[0]["waits"]
        keeping, walking = (min(run[key] / run["waits"] for run in runs)
                            for key in ("keeping_ns", "walking_ns"))
        rig.say(f"{threads:,} threads, {threads * rounds:,} waits: {keeping:.0f} ns to keep a wait "
                f"and two samples, {walking:.0f} ns to walk it")
        return float(keeping + walking)

    base = cost(100, 200)
    rig.judge("cost of a wait, at ten times the threads", cost(1000, 200) / base, most=2)
    rig.judge("cost of a wait, at ten times the waits", cost(100, 2000) / base, most=2)


def unwinding(rig: Rig) -> None:
    """Redis under load: all of the loader's CPU time, against perf script's alone"""
    server = rig.redis()
    os.sched_setaffinity(server.pid, {TARGET_CPU})
    load = ("-t", "set,lpush,lrange_100", "-n", 150_000)

    def speed_of(program: Path) -> float:
        recording = rig.record("-F", 10_000, "-p", server.pid, "--stacks", "auto,8192",
                               "--on", "tp:syscalls:sys_exit_epoll_wait", "--for", "1s",
                               "--budget", "none", program=program)
        at_start = cpu_seconds(recording.pid)
        server.benchmark(*load).popen.wait()
        used = stop_and_reap(recording)
        return int(recording.capture.json()["samples"]) / (used - at_start)

    rounds = [[speed_of(program) for program in BUILDS.values()] for _ in range(3)]
    *earlier, ours = [float(statistics.median(speeds)) for speeds in zip(*rounds)]
    with rig.perf("-p", server.pid):
        server.benchmark(*load).popen.wait()
    samples = rig.execute("perf", "script", "-G", "-F", "tid", "-i", rig.perf_data).stdout.split()
    theirs = len(samples) / cpu_of_run("perf", "script", "--no-inline", "-i", rig.perf_data)
    rig.say(f"samples per CPU second: {ours:,.0f}, and {theirs:,.0f} for perf script")
    rig.judge("speed over perf script's", ours / theirs, least=4)
    if earlier:
        rig.judge(f"speed over {EARLIER}'s", ours / earlier[0], least=4 / 2.8)


def report(rig: Rig) -> None:
    """a text report of a million samples, against perf report on its export"""
    capture = generated(rig, windows=10_000, samples=100, stacks=5000).path
    export = rig.scratch / "million.data"
    rig.perfgate("report", capture, "--format", "perf", "-o", export)
    ours = min(cpu_of_run(PERFGATE, "report", capture) for _ in range(3))
    theirs = min(cpu_of_run("perf", "report", "--stdio", "-i", export) for _ in range(2))
    rig.say(f"CPU seconds: {ours:.2f}, and {theirs:.2f} for perf report")
    rig.judge("speed over perf report's", theirs / ours, least=5)


def growth(rig: Rig) -> None:
    """the recorder's CPU time and memory at ten times the work"""
    paced = rig.paced()
    cases = {
        "windows": ("storm", 50_000, "func:request"),
        "threads": ("threads", 2000, "func:request"),
        "processes": ("processes", 1000, "syscall:exit_group"),
        "duration": ("tail", 20_000, "func:request"),
    }
    for name, (shape, count, span) in cases.items():
        seconds: list[float] = []
        for factor in (1, 10):
            recording = rig.record("-p", paced.pid, "--during", span, "--budget", "none")
            at_start = cpu_seconds(recording.pid)
            paced.run(shape, count * factor)
            peak = memory_bytes(recording.pid, "VmHWM")
            used = stop_and_reap(recording)
            seconds.append(used - at_start)
        rig.judge(f"{name}: CPU time at ten times as many", seconds[1] / seconds[0], most=11)
        rig.judge(f"{name}: peak memory in MB", peak / MB, most=MEMORY_CAP / MB)
