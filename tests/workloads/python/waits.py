"""Usage: waits.py hang|fork|collect

Waits for a line, and then does one of these things in windows.
"""

import gc
import json
import os
import sys
import time
import traceback


def log(event: str, **fields: object) -> None:
    print(json.dumps({"event": event, **fields}), flush=True)


def log_stack() -> None:
    log("stack", stack=[(at.f_code.co_qualname, os.path.basename(at.f_code.co_filename), line)
                        for at, line in traceback.walk_stack(sys._getframe(1))][::-1])


def hang() -> None:
    log_stack(); os.getppid(); os.read(0, 1)  # noqa: E702 (one line, as logged)


def fork() -> None:
    if not os.fork():
        # A thread that is preempted on its way into so short a sleep never blocks in it.
        log_stack(); os.getppid(); time.sleep(0.005); time.sleep(0.02); os.getsid(0)  # noqa: E702
        os._exit(0)
    os.wait()


def collect() -> None:
    gc.disable()
    garbage = [[number] for number in range(100_000)]
    for _ in range(5):
        start, cpu = time.monotonic_ns(), time.thread_time_ns()
        gc.collect()
        log("collected", cpu_ns=time.thread_time_ns() - cpu, duration_ns=time.monotonic_ns() - start)
    os._exit(not garbage)


log("ready")
os.read(0, 1)
globals()[sys.argv[1]]()
