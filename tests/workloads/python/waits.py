"""Usage: waits.py hang|gil|fork|collect

Waits for a line, and then does one of these things in windows.
"""

import gc
import json
import os
import sys
import threading
import time
import traceback


def log(event: str, **fields: object) -> None:
    print(json.dumps({"event": event, **fields}), flush=True)


def log_stack() -> None:
    log("stack", stack=[(at.f_code.co_qualname, os.path.basename(at.f_code.co_filename), line)
                        for at, line in traceback.walk_stack(sys._getframe(1))][::-1])


def hang() -> None:
    log_stack(); os.getppid(); os.read(0, 1)  # noqa: E702 (one line, as logged)


def hog(done: threading.Event) -> None:
    while not done.is_set():
        sum(range(1000))


def gil() -> None:
    done = threading.Event()
    threading.Thread(target=hog, args=[done]).start()
    for _ in range(5):
        os.getppid()
        for _ in range(8):
            os.stat("/")
            sum(range(10000))
        os.getsid(0)
    done.set()


def fork() -> None:
    if not os.fork():
        log_stack(); os.getppid(); time.sleep(0.005); os.getsid(0)  # noqa: E702
        os._exit(0)
    os.wait()


def collect() -> None:
    gc.disable()
    garbage = [[number] for number in range(100_000)]
    for _ in range(5):
        start = time.monotonic_ns()
        gc.collect()
        log("collected", duration_ns=time.monotonic_ns() - start)
    os._exit(not garbage)


log("ready")
os.read(0, 1)
globals()[sys.argv[1]]()
