"""What --during request costs. A server has the target's CPU."""

import os
import re
import resource
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from support import Workload

from .rig import FLOOR, MB, TARGET_CPU, Paced, Rig, memory_bytes, pin_to_target

IDLE_CONNECTIONS = 50_000
DEFAULT_HZ = 5000
SCHEDULER_HOOKS = ("hook=sched_switch", "hook=sched_waking")
SOCKET_HOOKS = ("hook=sk_data_ready", "hook=sock_recv_length", "hook=sock_send_length")


def serve(rig: Rig) -> Workload:
    return rig.workload("socket_load", preexec_fn=pin_to_target)


def client_of(rig: Rig, server: Workload) -> Paced:
    return rig.paced("socket_load", *server.log("ready")[0]["ports"])


def request_postgres(rig: Rig) -> None:
    """pgbench's select-only load, with no rule"""
    server = rig.postgres()
    server.query("ALTER DATABASE postgres SET log_min_duration_statement = -1")
    server.pgbench("-i", "-q").wait()
    os.sched_setaffinity(server.pid, {TARGET_CPU})

    def run() -> float:
        client = server.pgbench("-S", "-c", 4, "-t", 2000)
        client.popen.wait()
        return 1 / float(re.findall(r"tps = ([\d.]+)", client.stdout)[-1])

    pairs = int(os.environ.get("PAIRS", 15))
    found = rig.slowdowns(run, {
        "perfgate": (lambda: rig.plain_recording("-p", server.pid), pairs),
        FLOOR: (lambda: rig.empty_probes(server.pid, *SCHEDULER_HOOKS, *SOCKET_HOOKS), pairs // 3),
        "perf": (lambda: rig.perf("-p", server.pid, rate=DEFAULT_HZ), pairs // 4)})
    lost = {name: 100 * each.value / (100 + each.value) for name, each in found.items()}
    rig.judge("percent of throughput lost", lost["perfgate"], most=5)
    rig.judge("loss over perf's", lost["perfgate"] / lost["perf"], most=1 / 5)


def request_tail(rig: Rig) -> None:
    """tail, served over a socket to a client on the same CPU, with --slower-than 5ms"""
    server = serve(rig)
    client = client_of(rig, server)
    rule = ("-p", server.pid, "--slower-than", "5ms")
    pairs = int(os.environ.get("PAIRS", 12))
    found = rig.slowdowns(lambda: client.run("tail", 2000), {
        "perfgate": (lambda: rig.recording(*rule), pairs),
        "perf": (lambda: rig.perf("-p", server.pid), pairs // 3)})
    rig.judge_against(found, "perf", 1 / 8)
    with rig.recording(*rule):
        client.run("tail", 10_000)
    slow = [window for window in rig.last.capture.kept() if window["time_ns"]["running"] > 7e6]
    rig.judge("slow requests kept and sampled, of 10", len(slow), least=10)


def request_bystanders(rig: Rig) -> None:
    """a TCP ping-pong outside the target"""
    target = serve(rig)
    client, bystander = client_of(rig, target), client_of(rig, serve(rig))

    def run() -> float:
        client.run("pingpong", 10)
        return min(bystander.run("pingpong", 100) for _ in range(100))

    @contextmanager
    def recording() -> Iterator[None]:
        with rig.plain_recording("-p", target.pid):
            # The kernel keeps perf's own scheduler hooks on for a second after the trial clock.
            time.sleep(1)
            yield

    pairs = int(os.environ.get("PAIRS", 12))
    found = rig.slowdowns(run, {
        "perfgate": (recording, pairs),
        "empty scheduler hooks": (lambda: rig.empty_probes(target.pid, *SCHEDULER_HOOKS), pairs),
        "empty scheduler and socket hooks":
            (lambda: rig.empty_probes(target.pid, *SCHEDULER_HOOKS, *SOCKET_HOOKS), pairs)})
    rig.say(f"a round trip takes {run() / 100 * 1e6:.2f} us")
    rig.judge("percent beyond the scheduler hooks",
              found["perfgate"].value - found["empty scheduler hooks"].value, most=2)


def unreclaimable_bytes() -> int:
    found = re.search(r"^SUnreclaim:\s*(\d+) kB", Path("/proc/meminfo").read_text(), re.M)
    assert found
    return int(found[1]) * 1024


def request_connections(rig: Rig) -> None:
    """50,000 idle connections, and 10,000 new ones a second"""
    room = resource.getrlimit(resource.RLIMIT_NOFILE)[1] - 1000
    servers = [serve(rig) for _ in range(-(-IDLE_CONNECTIONS // room))]
    clients = [client_of(rig, server) for server in servers]
    each = IDLE_CONNECTIONS // len(servers) + 1
    targets = [word for server in servers for word in ("-p", server.pid)]
    with rig.plain_recording(*targets) as recording:
        for client in clients:
            client.run("idle", each)
        clients[0].run("churn", 30_000)
        before = memory_bytes(recording.pid, "RssAnon"), unreclaimable_bytes()
        seconds = clients[0].run("churn", 100_000)
        after = memory_bytes(recording.pid, "RssAnon"), unreclaimable_bytes()
    report = rig.last.capture.json()
    rig.judge("new connections a second", 100_000 / seconds, least=9900)
    rig.judge("MB that perfgate grew by", (after[0] - before[0]) / MB, most=5)
    rig.judge("MB that the kernel grew by", (after[1] - before[1]) / MB, most=5)
    rig.judge("requests not seen", each * len(servers) + 130_000 - report["windows"]["seen"],
              least=0, most=0)
    rig.say(f"windows lost, and counted: {report['counters']['windows_lost']}")
