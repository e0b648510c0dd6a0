"""Usage: scenes.py LIBCALLBACK SECONDS

Spends SECONDS of CPU time in a window for each way in which Python calls Python. A traced round
comes first, which logs every stack that the traceback module sees there. After a first, brief
window, and at its end, it waits for a line.
"""

import asyncio
import ctypes
import json
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

STACKS: set[tuple[tuple[str, str, int], ...]] = set()
SECONDS = float(sys.argv[2])


def note(frame: FrameType, event: str, argument: object) -> Any:
    STACKS.add(tuple((at.f_code.co_qualname, os.path.basename(at.f_code.co_filename), line or 0)
                     for at, line in traceback.walk_stack(frame))[::-1])
    return note


def repeat(work: Callable[[], object], seconds: float, opener: Callable[[], int]) -> None:
    end = time.thread_time() + seconds
    opener()
    while True:
        work()
        if time.thread_time() >= end:
            break
    os.getsid(0)


def observe(work: Callable[[], object], length: float = SECONDS) -> None:
    for tracer, seconds, opener in ((note, 0, os.getpid), (None, length, os.getppid)):
        sys.settrace(tracer)
        repeat(work, seconds, opener)


def spin() -> None:
    for _ in range(1000): pass  # noqa: E701 (one line, so that the test knows it)


class Item:
    def __init__(self, price: int) -> None:
        self.net = price
        spin()

    @property
    def größe(self) -> int:
        spin()
        return self.net


class Cart:
    def total(self) -> int:
        def 税(item: Item) -> int:
            try:
                raise ValueError
            except ValueError:
                spin()
            return item.größe

        items = [Item(price) for price in range(3)]
        return sum(map(税, items)) + max(items, key=lambda item: item.größe).net


def leaves() -> Iterator[int]:
    for number in range(3):
        spin()
        yield number


def branches() -> Iterator[int]:
    yield from leaves()
    yield from (number for number in leaves())


def generators() -> None:
    for _ in branches():
        sum(branches())


def brief(number: int) -> int:
    return number


def entering_and_leaving() -> None:
    """Most of the time goes on the evaluator's way in and out."""
    sum(map(brief, range(50)))
    sorted(range(50), key=lambda number: brief(-number))


async def fetch() -> None:
    await asyncio.sleep(0)
    observe(spin)


async def serve() -> None:
    await fetch()


def visit(number: int) -> None:
    spin()


def through_c() -> None:
    callback = ctypes.CFUNCTYPE(None, ctypes.c_long)(visit)
    each = ctypes.CDLL(sys.argv[1]).each
    observe(lambda: each(callback, ctypes.c_long(3)))


def nested(depth: int) -> None:
    """Each level has native frames too, which soon outgrow the copy of the stack."""
    if depth:
        list(map(nested, [depth - 1]))
    else:
        observe(spin)


def long_function() -> Any:
    """Its line table is longer than BPF copies."""
    names = {"spin": spin}
    exec(compile("def long():\n" + "    x = str(1) + str(2)\n" * 400 + "    spin()\n" * 9,
                 "long.py", "exec"), names)
    return names["long"]


def main() -> None:
    observe(spin, 0)
    sys.stdin.readline()
    observe(Cart().total)
    observe(generators)
    observe(entering_and_leaving)
    long = long_function()  # It must outlive the reading of its line table.
    observe(long)
    asyncio.run(serve())
    through_c()
    nested(100)
    thread = threading.Thread(target=observe, args=[spin])
    thread.start()
    thread.join()
    observe(lambda: time.sleep(0.005), 0)
    print(json.dumps({"event": "stacks", "stacks": list(STACKS)}), flush=True)
    sys.stdin.readline()


main()
