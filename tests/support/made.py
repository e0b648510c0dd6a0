"""Captures with known contents, written by the real writer through script_capture."""

import random
import shutil
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from .fixtures import Fixtures
from .machine import MS, US, workload_path
from .recording import Capture

Thread = tuple[int, int, str]  # pid, tid, comm

THREAD = (100, 101, "app")
INDEXER = (100, 109, "indexer")
PERIOD = 200 * US
SECOND = 1000 * MS
ROTATION = 600 * SECOND
STATES = ("running", "runnable", "blocked", "unsampled")
SLEEP = "do_syscall_64_[k]|ep_poll_[k]|schedule_[k]|__schedule_[k]"
HOSTILE = "</script><img src=x onerror=alert(1)>;\"'&\\\033[31m\n\udcff\u202e%s"


@dataclass
class Link:
    """What one thread of a chain was doing."""

    reason: str
    stack: str | None = None
    thread: Thread = THREAD
    resource: str | None = None
    cgroup: str | None = None


@dataclass
class Step:
    """OTHER woke the thread, or held its CPU. CHAIN starts with the window's own thread."""

    state: str
    ns: int
    stack: str | None = None
    other: Thread | None = None
    faults: int = 0
    chain: Sequence[Link] = ()


def waiting(ns: int, *chain: Link) -> Step:
    state = "runnable" if chain[0].reason in ("preempted", "throttled") else "blocked"
    return Step(state, ns, chain[0].stack, chain=chain)


class Made(Capture):
    """script_capture.c names each step's fields, and synthetic.h gives the form of a stack."""

    def __init__(self, fixtures: Fixtures, name: str | Path = "made.db", **settings: Any) -> None:
        super().__init__(fixtures.scratch / name)
        self.writer = fixtures.start(workload_path("script_capture"), self.path)
        self.settings = {"rule": "--during func:request", "target": "pid 100 (app)",
                         "scope": "thread", "owner": -1, "stack_bytes": 16384, **settings}
        self.windows = 0
        self.commits = 0
        self._send("create", **self.settings)

    def _send(self, step: str, **fields: Any) -> None:
        words = [f"do={step}"]
        for key, value in fields.items():
            if value is not None:
                text = " ".join(map(str, value)) if isinstance(value, tuple) else value
                words.append(f"{key}={text}")
        self.writer.write("".join(f"{word}\0" for word in (*words, "")))

    def window(self, **fields: Any) -> int:
        duration = sum(fields.get(state, 0) for state in STATES)
        self.windows += "update" not in fields
        fields.setdefault("before", self.settings.get("before"))
        self._send("window", **{"thread": THREAD, "scope": self.settings["scope"], "end": "close",
                                "duration": duration, **fields})
        return self.windows

    def samples(self, stack: str | None, repeat: int = 1, **fields: Any) -> None:
        self._send("samples", **{"window": self.windows, "thread": THREAD, "weight": PERIOD,
                                 "stack": stack, "repeat": repeat, **fields})

    def history(self, stack: str | None, start: int, ns: int, **fields: Any) -> None:
        """Samples for the setting `before`, one each millisecond. They belong to no one window."""
        self.samples(stack, ns // MS, before=1, time=start + MS // 2, every=MS, weight=MS, **fields)

    def wait(self, stack: str | None, **fields: Any) -> None:
        self._send("wait", **{"window": self.windows, "stack": stack, "count": 1, **fields})

    def part(self, start: int, step: Step, thread: Thread) -> None:
        plain = {"running": "cpu", "unsampled": "unsampled"}.get(step.state, "other")
        links = {f"{key}{place}": value
                 for place, link in enumerate(step.chain or [Link(plain, thread=thread)])
                 for key, value in asdict(link).items()}
        self._send("part", window=self.windows, start=start, duration=step.ns, state=step.state,
                   **links)

    def totals(self, **fields: Any) -> None:
        self._send("totals", **fields)

    def run(self, start: int, step: Step, **fields: Any) -> None:
        """The samples of a step on the CPU."""
        if step.stack:
            self.samples(step.stack, step.ns // PERIOD, time=start + PERIOD // 2, every=PERIOD,
                         **fields)
        if step.faults:
            self.samples(step.stack, step.faults, time=start + step.ns - 1, event=1, weight=1,
                         **fields)

    def steps(self, start: int, steps: Sequence[Step], label: str | None = None,
              thread: Thread = THREAD, **fields: Any) -> int:
        """A window, with the samples and waits of what its thread did in turn.

        It has a critical path if any step has a chain.
        """
        times = {state: sum(step.ns for step in steps if step.state == state) for state in STATES}
        after = 0 if fields.get("baseline") else self.settings.get("after")
        window = self.window(start=start, label=label, thread=thread, after=after, **times, **fields)
        has_path = any(step.chain for step in steps)
        for step in steps:
            if has_path:
                self.part(start, step, thread)
            if step.state == "running":
                self.run(start, step, thread=thread)
            elif step.state == "blocked":
                self.wait(step.stack, start=start, blocked=step.ns, waker=step.other,
                          waker_stack=step.other and "pipe_write_[k]|try_to_wake_up_[k]")
            elif step.state == "runnable":
                self.wait(step.stack, start=start, runnable=step.ns, holder=step.other)
            start += step.ns
        return window

    def send_commit(self, **fields: Any) -> None:
        self._send("commit", **fields)
        self.commits += 1

    def commit(self, **fields: Any) -> str:
        """Returns the error, or ""."""
        self.send_commit(**fields)
        return str(self.writer.wait_for_log("commit", self.commits)[-1]["error"])

    def finish(self, **fields: Any) -> "Made":
        assert not self.commit(**fields)
        self.writer.close_stdin()
        self.writer.wait(0)
        return self


def ordinary(fixtures: Fixtures, name: str = "made.db", **settings: Any) -> Made:
    """One window of 40 ms, with something in every table; not yet committed."""
    made = Made(fixtures, name, after=1 * MS, slower_than=5 * MS, counting=1, data=1, **settings)
    made.window(start=10 * MS, after=1 * MS, unsampled=1 * MS, running=9 * MS, blocked=20 * MS,
                runnable=10 * MS, label="GET /cart", count=7)
    made.samples("main|request@app.c:10|inner^parse@parse.c:20", 30, time=12 * MS)
    made.samples("main|request@app.c:11|touch|fault_[k]", 1, time=13 * MS, event=1, weight=7,
                 mapping="[heap]", address=0x5000)
    made.wait(f"main|request@app.c:12|fetch|{SLEEP}", start=15 * MS, blocked=20 * MS,
              runnable=10 * MS, waker=(200, 201, "db"), holder=(300, 301, "backup"),
              waker_stack="pipe_write_[k]|try_to_wake_up_[k]")
    made.samples("main|request@app.c:13|render", 15, time=46 * MS)
    made.totals(windows_too_fast=99, duration=100_000, notice="the rate was lowered",
                trigger="uprobe:request", opens=1, hits=100, matches=100)
    return made


def throttled(fixtures: Fixtures, throttled_ns: int = 79_500 * US) -> Made:
    """One window that runs for 20 ms, and is runnable for 80."""
    made = Made(fixtures, "throttled.db")
    made.window(running=20 * MS, runnable=80 * MS)
    made.run(0, Step("running", 20 * MS, "main|spin"))
    made.wait("main|spin", start=20 * MS, runnable=80 * MS, holder=(7, 7, "bystander"),
              throttled=throttled_ns, cgroup="/system.slice/shop.service", quota=20 * MS,
              period=100 * MS)
    return made.finish()


def probed(fixtures: Fixtures) -> Made:
    """One window with 4 ms in a function, and 6 ms in the probes on it."""
    made = Made(fixtures, "probed.db")
    made.steps(0, [
        Step("running", 5 * MS, "main|leaf|asm_exc_debug_[k]|exit_to_user_mode_loop_[k]"),
        Step("running", 1 * MS, "main|leaf|bpf_prog_0123456789abcdef_pg_uprobe_[k]"),
        Step("running", 4 * MS, "main|leaf")])
    return made.finish()


def chained(fixtures: Fixtures, **settings: Any) -> Made:
    """Three windows wait for a busy holder, one for a peer, and one down a chain to a disk."""
    futex = "pthread_mutex_lock|futex_wait_[k]|schedule_[k]"
    look_up = Link("lock", f"main|serve|look_up_item@catalogue.c:41|{futex}")
    held = waiting(60 * MS, look_up, Link("cpu", "indexer|rebuild_index@index.c:88", INDEXER))
    fetch = waiting(70 * MS, Link("peer", f"main|serve|fetch_rates@rates.c:12|{SLEEP}",
                                  resource="10.0.3.7:5432"))
    flush = waiting(80 * MS, look_up, Link("lock", f"indexer|log_change|{futex}", INDEXER),
                    Link("disk", "flusher|flush|vfs_fsync_[k]|io_schedule_[k]",
                         (100, 110, "flusher"), "/var/shop/log"))
    made = Made(fixtures, "chained.db", **settings)
    for number, (wait, label) in enumerate([(held, "GET /items"), (held, "GET /items"),
                                            (held, "GET /cart"), (fetch, "GET /cart"),
                                            (flush, "GET /items")]):
        made.steps(number * 100 * MS, [Step("running", 4 * MS, "main|serve|parse"), wait], label)
    return made.finish()


def with_history(fixtures: Fixtures, name: str = "history.db", **settings: Any) -> Made:
    """Two windows with --before 100ms. The indexer's last 40 ms are in the history of both."""
    made = Made(fixtures, name, rule="--during func:request --before 100ms", before=100 * MS,
                **settings)
    made.history("main|warm_up", 100 * MS, 30 * MS)
    made.history("indexer|rebuild_index@index.c:88", 130 * MS, 70 * MS, thread=INDEXER, cpu=1)
    made.steps(200 * MS, [Step("running", 10 * MS, "main|request|parse")], "GET /items")
    made.history("main|evict", 240 * MS, 20 * MS)
    made.steps(260 * MS, [Step("running", 20 * MS, "main|request|render")], "GET /cart")
    return made.finish()


def two_rules(fixtures: Fixtures) -> tuple[Made, Made]:
    fast = Made(fixtures, "fast.db", rule_name="api")
    fast.steps(0, [Step("running", MS, "main|serve")])
    slow = Made(fixtures, "slow.db", rule="--during func:flush")
    slow.steps(0, [Step("blocked", 1000 * MS, "main|flush")])
    return fast.finish(), slow.finish()


def _call_tree(dice: random.Random, root: str, count: int) -> list[str]:
    """COUNT stacks under ROOT, up to 40 frames deep."""
    stacks = [root]
    while len(stacks) < count:
        parent = stacks[-1 - int(dice.expovariate(10) * len(stacks)) % len(stacks)]
        stacks.append(f"{parent if parent.count('|') < 40 else root}|step_{dice.randrange(3000)}")
    return [stack + ("|handle_mm_fault_[k]|clear_page_[k]" if number % 7 == 3 else "")
            for number, stack in enumerate(stacks)]


def generated(fixtures: Fixtures, *, windows: int = 100, samples: int = 100, stacks: int = 200,
              baseline: int = 0, hostile: bool = False) -> Made:
    """A busy server, the same for the same arguments. SAMPLES is for each window."""
    dice = random.Random(1)
    root = "_start|main|serve|handle_request@server.c:88" + (f"|{HOSTILE}" if hostile else "")
    tree = _call_tree(dice, root, stacks)
    comm = "<b>;\033[2J\n\udcfe&" if hostile else "server"
    made = Made(fixtures, "generated.db", after=MS, slower_than=5 * MS,
                **({"target": HOSTILE, "rule": HOSTILE} if hostile else {}))
    for number in range(windows + baseline):
        steps = [Step("running", 5 * PERIOD + dice.randrange(PERIOD), dice.choice(tree))
                 for _ in range(samples // 5)]
        if number < windows:
            steps[:0] = [
                Step("unsampled", MS),
                Step("blocked", int(dice.lognormvariate(15, 1)), f"{root}|lock_row|{SLEEP}",
                     (4300, 4300, comm)),
                Step("runnable", dice.randrange(MS), root, (900, 901, comm))]
        made.steps(number * 60 * MS, steps, HOSTILE if hostile else f"GET /{dice.randrange(500)}",
                   (4211, 4211 + dice.randrange(4), comm), baseline=int(number >= windows))
        made.totals(windows_too_fast=100, duration=dice.randrange(MS),
                    notice=HOSTILE if hostile else None)
    return made.finish()


def ten_minutes(fixtures: Fixtures, kept_per_second: int) -> Made:
    """One of a daemon's captures, of a service with eight routes and 300 stacks."""
    dice = random.Random(1)
    root = "_start|main|serve|handle_request@server.c:88"
    tree = _call_tree(dice, root, 300)
    routes = [f"GET /{name}/:id" for name in "items carts users orders rates tags ads logs".split()]
    made = Made(fixtures, f"ten-minutes-{kept_per_second}.db", rule="--during request",
                rule_name="api", after=MS, slower_than=5 * MS, counts_labels=1)
    for second in range(ROTATION // SECOND):
        for number in range(kept_per_second):
            thread = (4211, 4211 + dice.randrange(16), "server")
            steps = [Step("unsampled", MS),
                     waiting(4 * MS + int(dice.lognormvariate(15, 0.6)),
                             Link("lock", f"{root}|lock_row|{SLEEP}", thread),
                             Link("cpu", dice.choice(tree[:20]), INDEXER)),
                     *(Step("running", 5 * PERIOD, dice.choice(tree)) for _ in range(2))]
            made.steps(second * SECOND + number * SECOND // kept_per_second, steps,
                       dice.choice(routes), thread)
        for route in routes * 3:
            made.totals(windows_too_fast=40, duration=dice.randrange(100 * US, MS), label=route)
        made.send_commit(time=(second + 1) * SECOND)
    return made.finish(time=ROTATION)


def rotated(capture: Capture, folder: Path, count: int, started_realtime: int) -> list[Path]:
    """COUNT copies of CAPTURE, ten minutes apart, each of a target with new ids and addresses."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    for number in range(count):
        started = started_realtime + number * ROTATION
        moment = datetime.fromtimestamp(started // SECOND, UTC)
        paths.append(folder / f"{moment:%Y%m%dT%H%M%S}.000Z-{number:08x}.db")
        shutil.copyfile(capture.path, paths[-1])
        with closing(sqlite3.connect(paths[-1])) as copy:
            copy.executescript(f"""
                PRAGMA synchronous = OFF;
                UPDATE settings SET value = {started} WHERE name = 'started_realtime_ns';
                UPDATE settings SET value = '{moment:%FT%T}.000000Z' WHERE name = 'started';
                UPDATE locations SET address = address + {number};
                UPDATE threads SET pid = pid + {100 * number}, tid = tid + {100 * number};""")
    return paths
