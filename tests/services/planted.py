"""A WSGI service with the planted causes that tests/kernel/test_runtime_causes.py describes."""

import contextlib
import fcntl
import hashlib
import json
import mmap
import os
import random
import socket
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from wsgiref.types import StartResponse, WSGIEnvironment

CATALOGUE, JOURNAL, UNRELATED = threading.Lock(), threading.Lock(), threading.Lock()
WANTED = threading.Semaphore(0)
CROSSING = threading.Barrier(2)
CONVOY = 20
BLOCK = bytes(1 << 20)
HOLES: list[mmap.mmap] = []


def log(event: str, **fields: object) -> None:
    os.write(1, f"{json.dumps({'event': event, **fields})}\n".encode())


def start(work: Callable[[], object]) -> None:
    threading.Thread(target=work, daemon=True).start()


def spin(ms: int) -> None:
    end = time.monotonic() + ms / 1000
    while time.monotonic() < end:
        sum(range(1000))


def run_decoy() -> None:
    while True:
        with UNRELATED:
            hashlib.md5(BLOCK)  # which lets go of the GIL
        time.sleep(0.008)


def rebuild_index(ms: int) -> None:
    spin(ms)


def flush_journal() -> None:
    with open("planted.journal", "r+b", buffering=0) as journal:
        journal.write(BLOCK)
        os.fsync(journal)


def hold(lock: AbstractContextManager[object], work: Callable[[], None], waiters: int = 1) -> None:
    """Returns once another thread has LOCK. That does WORK when so many WAITERS want it."""
    held = threading.Event()

    def holder() -> None:
        with lock:
            held.set()
            for _ in range(waiters):
                WANTED.acquire()
            work()

    start(holder)
    held.wait()


def pass_through(lock: AbstractContextManager[object]) -> None:
    WANTED.release()
    with lock:
        pass


def on_cpu(ms: int) -> None:
    spin(ms)


def on_mutex(ms: int) -> None:
    hold(CATALOGUE, lambda: rebuild_index(ms))
    pass_through(CATALOGUE)


def on_condition(ms: int) -> None:
    condition = threading.Condition()

    def produce() -> None:
        with condition:
            rebuild_index(ms)
            condition.notify()

    with condition:
        start(produce)
        condition.wait()


def on_flock(ms: int) -> None:
    first = open("planted.lock")
    fcntl.flock(first, fcntl.LOCK_EX)
    hold(contextlib.closing(first), lambda: rebuild_index(ms))
    with open("planted.lock") as second:
        WANTED.release()
        fcntl.flock(second, fcntl.LOCK_EX)


def on_chain(_: int) -> None:
    def commit() -> None:
        hold(JOURNAL, flush_journal)
        pass_through(JOURNAL)

    hold(CATALOGUE, commit)
    pass_through(CATALOGUE)


def on_hold(ms: int) -> None:
    hold(CATALOGUE, lambda: rebuild_index(ms), CONVOY)


def on_convoy(_: int) -> None:
    pass_through(CATALOGUE)


def ask(peer: socket.socket) -> None:
    with peer:
        peer.sendall(b"GET / HTTP/1.0\r\n\r\n")
        peer.recv(1000)


def on_tcp(port: int) -> None:
    ask(socket.create_connection(("127.0.0.1", port)))


def on_occupy(port: int) -> None:
    on_tcp(port)


def on_unix(_: int) -> None:
    peer = socket.socket(socket.AF_UNIX)
    peer.connect("planted.sock")
    ask(peer)


def on_download(ms: int) -> bytes:
    spin(ms)
    return bytes(8 << 20)


def on_map(_: int) -> None:
    with open("planted.holes") as holes:
        HOLES.extend(mmap.mmap(holes.fileno(), 0, prot=mmap.PROT_READ) for _ in range(800))
    HOLES[0].madvise(mmap.MADV_RANDOM)


def on_memory(ms: int) -> None:
    end = time.monotonic() + ms / 1000
    while time.monotonic() < end:
        assert not HOLES[0][random.randrange(len(HOLES[0]))]


def on_child(ms: int) -> None:
    subprocess.run(["sleep", f"{ms}e-3"], check=True)


def on_pipe(_: int) -> None:
    with open("planted.fifo", "rb", buffering=0) as orders:
        log("waiting")
        orders.read(1)


def on_sleep(ms: int) -> None:
    time.sleep(ms / 1000)


def on_stopped(_: int) -> None:
    log("waiting")
    while not os.path.exists("planted.go"):
        spin(1)


def on_gil(ms: int) -> None:
    """Each system call gives the GIL up, and it comes back only after the switch interval."""
    end = time.monotonic() + ms / 1000
    start(lambda: rebuild_index(ms + 5))
    while time.monotonic() < end:
        time.sleep(0.00001)


def cross(first: AbstractContextManager[object], second: AbstractContextManager[object]) -> None:
    with first:
        CROSSING.wait()
        with second:
            pass


def on_forward(_: int) -> None:
    cross(CATALOGUE, JOURNAL)


def on_reverse(_: int) -> None:
    cross(JOURNAL, CATALOGUE)


def application(request: WSGIEnvironment, start_response: StartResponse) -> list[bytes]:
    body = None
    if handler := globals().get("on_" + request["PATH_INFO"][1:]):
        began = time.monotonic_ns()
        body = handler(int(request["QUERY_STRING"]))
        log("served", ns=time.monotonic_ns() - began)
    body = body or b"ok"
    start_response("200 OK", [("Content-Length", str(len(body)))])
    return [body]


start(run_decoy)
start(run_decoy)
