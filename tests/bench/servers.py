"""Throughput of real servers. A server has the target's CPU; its load shares the tools'."""

import os
import re
from collections.abc import Callable

from support import Process

from .rig import FLOOR, TARGET_CPU, Rig, Tool


def compare(rig: Rig, load: Callable[[], Process], rate: str, tools: dict[str, Tool]) -> None:
    def run() -> float:
        client = load()
        client.popen.wait()
        return 1 / float(re.findall(rate, client.stdout)[-1])

    found = rig.slowdowns(run, {name: (tool, 7) for name, tool in tools.items()}, short=False)
    lost = {name: 100 * each.value / (100 + each.value) for name, each in found.items()}
    rig.say("throughput lost: " + ", ".join(f"{name} {lost[name]:.1f}%" for name in lost))
    for peer, most in ("bpftrace", 1), ("perf", 1 / 3):
        if found[peer].bounds[0] > 0:
            rig.judge(f"loss over {peer}'s", lost["perfgate"] / lost[peer], most=most)
        else:
            rig.say(f"no verdict against {peer}, whose own cost is within the noise")


def redis(rig: Rig) -> None:
    """redis-benchmark, with func:call and --slower-than 20ms"""
    server = rig.redis()
    os.sched_setaffinity(server.pid, {TARGET_CPU})
    compare(rig, lambda: server.benchmark("-t", "set", "-n", 150_000, "-r", 10_000),
            r"([\d.]+) requests per second", {
                "perfgate": lambda: rig.recording("-p", server.pid, "--during", "func:call",
                                                  "--slower-than", "20ms"),
                FLOOR: lambda: rig.empty_probes(server.pid, "during=func:call"),
                "perf": lambda: rig.perf("-p", server.pid),
                "bpftrace": lambda: rig.bpftrace(f"uprobe:{server.binary}:call",
                                                 f"uretprobe:{server.binary}:call",
                                                 "-p", server.pid)})


def postgres(rig: Rig) -> None:
    """pgbench's select-only load, with the query probes and --slower-than 20ms"""
    server = rig.postgres()
    server.query("ALTER DATABASE postgres SET log_min_duration_statement = -1")
    server.pgbench("-i", "-q").wait()
    os.sched_setaffinity(server.pid, {TARGET_CPU})
    start, done = (f"usdt:{server.binary}:postgresql:query__{edge}" for edge in ("start", "done"))
    compare(rig, lambda: server.pgbench("-S", "-c", 4, "-t", 5000), r"tps = ([\d.]+)", {
        "perfgate": lambda: rig.recording("-p", server.pid, "--on", start, "--off", done,
                                          "--label", "str(arg0)", "--slower-than", "20ms"),
        FLOOR: lambda: rig.empty_probes(server.pid, f"on={start}", f"off={done}"),
        "perf": lambda: rig.perf("-p", server.pid),
        # The private copy of the binary stands in for a filter, as -p misses new backends.
        "bpftrace": lambda: rig.bpftrace(start, done, "--usdt-file-activation")})
