"""One thread of perfgate, held up as by a disk that does not answer."""

import contextlib
import ctypes
import os
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def stopped_thread(pid: int, name: str) -> Iterator[None]:
    seize, interrupt, detach, all_children = 0x4206, 0x4207, 17, 0x40000000
    tid = next(int(task.name) for task in Path(f"/proc/{pid}/task").iterdir()
               if (task / "comm").read_text() == f"{name}\n")
    ptrace = ctypes.CDLL(None).ptrace
    assert ptrace(seize, tid, None, None) == 0 and ptrace(interrupt, tid, None, None) == 0
    os.waitpid(tid, all_children)
    try:
        yield
    finally:
        ptrace(detach, tid, None, None)
