"""The daemon: idle, under a storm, and over time."""

import json
import os
import re
import signal
import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from support import PERFGATE, Process

from .rig import MB, Rig, cpu_seconds, memory_bytes

SOAK_MINUTES = 10


@contextmanager
def daemon(rig: Rig, *rules: str, rotate: str = "1min") -> Iterator[Process]:
    config = rig.scratch / "perfgate.conf"
    config.write_text(f"[daemon]\noutput = {rig.scratch}/captures\nrotate = {rotate}\n" +
                      "".join(f"[rule r{number}]\n{rule}\n" for number, rule in enumerate(rules)))
    process = rig.start(PERFGATE, "daemon", "-c", config)
    process.wait_until(lambda: process.stderr.count("recording") >= len(rules), "every rule")
    yield process
    process.signal(signal.SIGTERM)
    process.wait()


def kernel_bytes(rig: Rig, pid: int) -> int:
    """Its rings, and its BPF maps and programs."""
    infos = "".join(path.read_text() for path in Path(f"/proc/{pid}/fdinfo").iterdir())
    status = json.dumps(json.loads(rig.perfgate("status", "--json").stdout))
    return sum(map(int, re.findall(r"memlock:\s*(\d+)", infos) +
                   re.findall(r'"mapped_bytes": (\d+)', status)))


def idle_rules(rig: Rig) -> None:
    """ten rules whose triggers never fire"""
    paced = rig.paced()
    spans = ("func:request", "syscall:fsync", "reclaim", "func:stepped", "compaction") * 2
    with daemon(rig, *(f"pid = {paced.pid}\nduring = {span}" for span in spans)) as process:
        time.sleep(2)
        before, start = cpu_seconds(process.pid), time.monotonic()
        time.sleep(30)
        share = (cpu_seconds(process.pid) - before) / (time.monotonic() - start)
        own = memory_bytes(process.pid, "RssAnon")
        kernel = kernel_bytes(rig, process.pid)
        resident = memory_bytes(process.pid, "VmRSS")
    rig.judge("percent of a CPU", 100 * share, most=0.2)
    rig.judge("MB resident", resident / MB, most=100)
    rig.judge("MB of heap, rings, maps and programs", (own + kernel) / MB, most=100)


def idle_among_forks(rig: Rig) -> None:
    """40 idle rules, while 100 programs a second start outside their targets"""
    group, paced = rig.cgroup(), rig.paced()
    group.add(paced.pid)
    rules = [f"{target}\nduring = {span}" for target in (f"pid = {paced.pid}", f"cgroup = {group}")
             for span in ("func:request", "syscall:fsync", "reclaim", "func:stepped")] * 5
    starts = 3000
    with daemon(rig, *rules, rotate="10min") as process:
        time.sleep(3)
        before, start = cpu_seconds(process.pid), time.monotonic()
        for number in range(starts):
            time.sleep(max(0, start + number / 100 - time.monotonic()))
            os.waitpid(os.posix_spawn("/bin/true", ["true"], os.environ), 0)
        seconds = time.monotonic() - start
        share = (cpu_seconds(process.pid) - before) / seconds
    rig.say(f"{starts / seconds:.0f} starts a second")
    rig.judge("percent of a CPU", 100 * share, most=0.5)


def budget(rig: Rig) -> None:
    """a million trigger hits a second for 30 s, with a budget of 2%"""
    paced = rig.paced()
    rule = f"pid = {paced.pid}\nduring = func:request\nslower-than = 5ms\nbudget = 2"
    found = rig.slowdowns(lambda: paced.run("storm", 15_000_000),
                          {"perfgate": (lambda: daemon(rig, rule), 1)}, short=False)
    rig.judge("slowdown in percent", found["perfgate"].value, most=4)


def soak(rig: Rig) -> None:
    """ten minutes of slow requests, new threads and new processes, with rotation"""
    paced = rig.paced()
    rules = (f"pid = {paced.pid}\nduring = func:request\nslower-than = 5ms\nbudget = 20",
             f"pid = {paced.pid}\nduring = syscall:exit_group\nbudget = 20")
    readings: list[tuple[int, int]] = []
    with daemon(rig, *rules) as process:
        end = time.monotonic() + 60 * SOAK_MINUTES
        while time.monotonic() < end:
            for shape, count in (("tail", 5000), ("threads", 200), ("processes", 20)):
                paced.run(shape, count)
            time.sleep(1)
            readings.append((memory_bytes(process.pid, "VmRSS"),
                             len(os.listdir(f"/proc/{process.pid}/fd"))))
    fifth = len(readings) // 5
    early, late = readings[fifth:2 * fifth], readings[-fifth:]
    memory = [statistics.median(reading[0] for reading in part) / MB for part in (early, late)]
    fds = [min(reading[1] for reading in part) for part in (early, late)]
    rig.say(f"minutes 2 to 4, then 8 to 10: {memory[0]:.1f} and {memory[1]:.1f} MB, "
            f"{fds[0]} and {fds[1]} descriptors")
    rig.judge("late memory over early", memory[1] / memory[0], most=1.05)
