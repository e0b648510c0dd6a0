"""--during loop: the turns of event loops."""

import signal
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

from support import MS, TestCase, also_in_guests, has, needs

CALLS = ("epoll_pwait", "epoll_pwait2", "ppoll", "pselect6", "io_uring_enter",
         *(("epoll_wait", "poll", "select") if has("x86") else ()))

ASYNCIO = """
import asyncio, json, sys, time
async def main():
    print('{"event": "ready"}', flush=True)
    sys.stdin.readline()
    for turn in range(30):
        await asyncio.sleep(0.002)
        start = time.monotonic_ns()
        while turn % 10 == 5 and time.monotonic_ns() < start + 40e6:
            pass
        if turn % 10 == 5:
            print(json.dumps({"event": "turn", "start_ns": start, "end_ns": time.monotonic_ns()}))
asyncio.run(main())
"""

NODE = """
const now = () => Number(process.hrtime.bigint());
let turn = 0;
function next() {
  const start_ns = now();
  while (turn % 10 === 5 && now() < start_ns + 40e6);
  if (turn % 10 === 5) console.log(JSON.stringify({ event: "turn", start_ns, end_ns: now() }));
  if (++turn < 30) setTimeout(next, 2);
}
console.log('{"event": "ready"}');
require("fs").readSync(0, Buffer.alloc(1));
setTimeout(next, 2);
"""


def spans(capture, pid):
    """When the closed windows of PID's main thread began and ended, by its own clock."""
    with closing(sqlite3.connect(capture.path)) as db:
        [(zero,)] = db.execute("SELECT value FROM settings WHERE name = 'started_monotonic_ns'")
    return [(zero + window["start_ns"], zero + window["start_ns"] + window["duration_ns"])
            for window in capture.kept() if window["tid"] == pid and window["end"] == "close"]


class Loop(TestCase):
    @also_in_guests
    def test_each_call_ends_a_turn_and_begins_the_next(self):
        turns = self.workload("turns", *CALLS)
        recording = self.record("-p", turns.pid, "--during", "loop")
        turns.finish()
        capture = recording.finish()
        log = turns.log("turn")
        windows = spans(capture, turns.pid)
        self.assertEqual(len(windows), len(CALLS))
        next_starts = [turn["start_ns"] for turn in log[1:]] + [turns.log("done")[0]["time_ns"]]
        for (start, end), turn, next_start in zip(windows, log, next_starts):
            self.assertTrue(turn["waiting_ns"] + 9 * MS < start < turn["start_ns"], turn)
            self.assertTrue(turn["end_ns"] < end < next_start - 9 * MS, turn)
        self.assertEqual({window["tid"] for window in capture.kept()}, {turns.pid})
        self.assertGreater(capture.folded().weight("handle_events"), 0)
        self.assertNotIn("WARNING", recording.stderr)

    @needs("x86")
    def test_a_wait_that_goes_on_after_a_stop_is_no_turn(self):
        turns = self.workload("turns", "stopped-poll")
        recording = self.record("-p", turns.pid, "--during", "loop")
        call = Path(f"/proc/{turns.pid}/syscall")
        turns.go()
        turns.wait_until(lambda: call.read_text().startswith("7 "), "poll")
        turns.signal(signal.SIGSTOP)
        turns.wait_until(lambda: ") T " in Path(f"/proc/{turns.pid}/stat").read_text(), "the stop")
        turns.signal(signal.SIGCONT)
        turns.wait_until(lambda: call.read_text().startswith("219 "), "restart_syscall")
        self.assertEqual([window["end"] for window in recording.stop().kept()], ["close"])

    def assert_stalls_are_turns(self, program, *arguments):
        loop = self.workload(program, *arguments)
        recording = self.record("-p", loop.pid, "--during", "loop", "--slower-than", "auto")
        loop.go()
        loop.finish()
        windows = spans(recording.finish(), loop.pid)
        holders = {window for turn in loop.log("turn") for window in windows
                   if window[0] < turn["start_ns"] and turn["end_ns"] < window[1]}
        self.assertEqual(len(holders), 3, windows)

    def test_asyncio(self):
        self.assert_stalls_are_turns(Path(sys.executable), "-c", ASYNCIO)

    @needs("program:node")
    def test_node(self):
        self.assert_stalls_are_turns(Path("/usr/bin/node"), "-e", NODE)

    @needs("program:redis-server")
    def test_redis(self):
        redis = self.redis()
        recording = self.record("-p", redis.pid, "--during", "loop", "--slower-than", "50ms")
        redis.command("DEBUG", "SLEEP", 0.1)
        recording.wait_for_kept()
        capture = recording.stop()
        took = dict(redis.slowlog())["DEBUG SLEEP 0.1"]
        self.assertGreaterEqual(max(window["duration_ns"] for window in capture.kept()), took)
        self.assertGreater(capture.folded().weight("debugCommand", "[blocked]"), 99 * MS)
