"""The list of benchmarks. A missed target is printed, and is not a failure."""

import os

from support.machine import enter_private_mounts

from . import (daemon, following, loader, looking_back, many_rules, page, requests, runtimes,
               servers, slowdown)
from .rig import TOOL_CPU, Rig

BENCHMARKS = [
    slowdown.rare, slowdown.tail, slowdown.returns, slowdown.blocks, slowdown.open_long,
    slowdown.open_short, slowdown.stepped, slowdown.bystanders, slowdown.burst,
    slowdown.before,
    servers.redis, servers.postgres,
    following.fast_windows, following.crowd,
    runtimes.runtime_samples, runtimes.runtime_requests, runtimes.runtime_churn,
    runtimes.runtime_py_spy, runtimes.runtime_jfr,
    requests.request_postgres, requests.request_tail, requests.request_bystanders,
    requests.request_connections,
    loader.armed, loader.cgroup_outsiders, loader.overload, loader.start_stop, loader.replay,
    loader.flip, loader.walk, loader.unwinding, loader.report, loader.growth,
    looking_back.week, looking_back.day, page.day_page,
    many_rules.running_rules, many_rules.waiting_rules,
    daemon.idle_rules, daemon.idle_among_forks, daemon.budget, daemon.soak,
]


def main(filters: list[str]) -> int:
    chosen = [benchmark for benchmark in BENCHMARKS
              if not filters or any(benchmark.__name__.startswith(word) for word in filters)]
    if not chosen:
        print("The benchmarks are:", *(benchmark.__name__ for benchmark in BENCHMARKS))
        return 2
    enter_private_mounts()
    met = missed = 0
    for benchmark in chosen:
        print(f"\n{benchmark.__name__}: {benchmark.__doc__}", flush=True)
        os.sched_setaffinity(0, {TOOL_CPU})
        with Rig() as rig:
            benchmark(rig)
            met, missed = met + rig.met, missed + rig.missed
    print(f"\n{met} targets met, {missed} missed")
    return 0
