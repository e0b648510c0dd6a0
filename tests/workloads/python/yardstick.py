"""The shapes of tests/workloads/yardstick.c, and `churn`: COUNT functions, each made, run and freed."""

import itertools
import json
import os
import socket
import sys
import time
from collections.abc import Callable
from typing import Any

REQUEST = b"GET /items HTTP/1.1\r\nHost: shop\r\n\r\n"
REPLY = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
SERIALS = itertools.count()


def work(count: int) -> None:
    for _ in range(count * 500):
        pass


def caller_of(callee: Callable[[int], None]) -> Any:
    """A function of a usual size. Every five share a file."""
    number = next(SERIALS)
    names: dict[str, Any] = {"callee": callee}
    body = "    if count < 0:\n        print(count, count + 1)\n" * 10
    exec(compile(f"def handle_step_{number}(count):\n{body}    callee(count)\n",
                 f"/srv/shop/application/module_{number // 5}.py", "exec"), names)
    return names.pop(f"handle_step_{number}")


outermost = work
for _ in range(47):
    outermost = caller_of(outermost)


def deep(count: int) -> None:
    os.getppid()
    outermost(count)
    os.getsid(0)


def churn(count: int) -> None:
    for _ in range(count):
        function = caller_of(work)
        os.getppid()
        function(40)
        os.getsid(0)


def requests(count: int) -> None:
    with socket.create_server(("127.0.0.1", 0)) as listener, \
            socket.create_connection(listener.getsockname()) as client, \
            listener.accept()[0] as server:
        for _ in range(count):
            client.send(REQUEST)
            server.recv(256)
            server.send(REPLY)
            client.recv(256)


print(json.dumps({"event": "ready"}), flush=True)
for line in sys.stdin:
    shape, amount = line.split()
    start = time.monotonic_ns()
    globals()[shape](int(amount))
    print(json.dumps({"event": "done", "ns": time.monotonic_ns() - start}), flush=True)
