"""The daemon with hundreds of rules: starting them, arming one, and stopping them."""

import os
import signal
import statistics
import subprocess
import time
from pathlib import Path

from support import PERFGATE, Process, workload_path

from .rig import CPUS, MB, Rig, cpu_seconds, memory_bytes

RULES = 200
SPANS = ("func:request", "syscall:fsync", "reclaim", "func:stepped")


def await_line(daemon: Process, start: str) -> str:
    """Reads its log through a pipe, so that nothing polls meanwhile."""
    assert daemon.popen.stderr
    for line in daemon.popen.stderr:
        if line.startswith(f"perfgate: {start}".encode()):
            return str(line.decode())
    raise AssertionError(f"it ended before {start!r}")


def start_daemon(rig: Rig, rules: list[str], kind: str) -> Process:
    os.sched_setaffinity(0, CPUS[:2])
    config = rig.scratch / "perfgate.conf"
    config.write_text(f"[daemon]\noutput = {rig.scratch}/captures\n" +
                      "".join(f"[rule r{number}]\n{rule}\n" for number, rule in enumerate(rules)))
    start = time.monotonic()
    daemon = rig.start(PERFGATE, "daemon", "-c", config, stderr=subprocess.PIPE, bufsize=-1)
    ready = await_line(daemon, "ready")
    assert f"{len(rules)} {kind}" in ready, ready
    rig.judge(f"seconds to start {len(rules)} {kind} rules", time.monotonic() - start, most=10)
    user, kernel = map(int, Path(f"/proc/{daemon.pid}/stat").read_text().split()[13:15])
    rig.say(f"{1000 * cpu_seconds(daemon.pid) / len(rules):.1f} ms of CPU time for each, "
            f"{kernel / max(1, user + kernel):.0%} of it in the kernel; "
            f"{memory_bytes(daemon.pid, 'RssAnon') / MB:.0f} MB of heap")
    return daemon


def stop_daemon(rig: Rig, daemon: Process) -> None:
    start = time.monotonic()
    daemon.signal(signal.SIGTERM)
    daemon.popen.communicate()
    rig.judge("seconds to stop them", time.monotonic() - start, most=5)


def running_rules(rig: Rig) -> None:
    """200 rules whose targets are there, each a process of its own, on two CPUs"""
    rules = [f"pid = {rig.paced().pid}\nduring = {SPANS[number % len(SPANS)]}"
             for number in range(RULES)]
    stop_daemon(rig, start_daemon(rig, rules, "running"))


def waiting_rules(rig: Rig) -> None:
    """200 rules whose cgroups are not there yet, on two CPUs; then a few of their targets start"""
    parent = rig.cgroup().path
    spans = (*SPANS[:2], "request")
    daemon = start_daemon(rig, [f"cgroup = {parent}/s{number}\nduring = {spans[number % len(spans)]}"
                                for number in range(RULES)], "waiting")
    time.sleep(7)  # Until the rules' own retries have grown rare.
    for first, span in enumerate(spans):
        times = []
        for number in range(first, RULES, 15 * len(spans)):
            group = parent / f"s{number}"
            start = time.monotonic()
            group.mkdir()
            rig.start("sh", "-c", f"echo 0 >{group}/cgroup.procs && exec {workload_path('paced')}")
            await_line(daemon, f"rule r{number}: recording")
            times.append(time.monotonic() - start)
            time.sleep(0.2)
        rig.judge(f"ms from its target's start until {span} is armed (at worst "
                  f"{1000 * max(times):.0f})", 1000 * statistics.median(times), most=500)
    stop_daemon(rig, daemon)
