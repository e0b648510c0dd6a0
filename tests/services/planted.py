"""A WSGI service in which /NAME?UNIT_MS is slow for one planted cause, in the function on_NAME."""

import contextlib
import fcntl
import os
import socket
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from wsgiref.types import StartResponse, WSGIEnvironment

CATALOGUE, JOURNAL = threading.Lock(), threading.Lock()


def spin(seconds: float) -> None:
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        pass


def rebuild_index(seconds: float) -> None:
    spin(seconds)


def flush_journal(seconds: float) -> None:
    time.sleep(seconds)


def start(target: Callable[..., object], *arguments: object) -> None:
    threading.Thread(target=target, args=arguments).start()


def hold(lock: AbstractContextManager[object], work: Callable[[float], None], seconds: float) -> None:
    """Returns once another thread has LOCK, and that thread then does WORK."""
    held = threading.Event()

    def holder() -> None:
        with lock:
            held.set()
            # Lets the caller have the GIL, until it waits for the lock.
            time.sleep(0.001)
            work(seconds)

    start(holder)
    held.wait()


def on_cpu(seconds: float) -> None:
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(1000))


def on_lock(seconds: float) -> None:
    hold(CATALOGUE, rebuild_index, seconds)
    with CATALOGUE:
        pass


def on_condition(seconds: float) -> None:
    done = threading.Event()

    def produce() -> None:
        time.sleep(0.001)
        rebuild_index(seconds)
        done.set()

    start(produce)
    done.wait()


def on_flock(seconds: float) -> None:
    first = open("catalogue.lock", "w")
    fcntl.flock(first, fcntl.LOCK_EX)
    hold(contextlib.closing(first), rebuild_index, seconds)
    with open("catalogue.lock") as second:
        fcntl.flock(second, fcntl.LOCK_EX)


def on_chain(seconds: float) -> None:
    def commit(_: float) -> None:
        with JOURNAL:
            pass

    hold(JOURNAL, flush_journal, seconds + 0.005)
    hold(CATALOGUE, commit, 0)
    with CATALOGUE:
        pass


def on_convoy(seconds: float) -> None:
    def look_up() -> None:
        go.wait()
        with CATALOGUE:
            pass

    go = threading.Event()
    for _ in range(20):
        start(look_up)
    hold(CATALOGUE, flush_journal, seconds + 0.005)
    go.set()
    time.sleep(0.002)
    with CATALOGUE:
        pass


def on_gil(seconds: float) -> None:
    """Each system call gives the GIL up, and it comes back only after the switch interval."""
    start(rebuild_index, seconds + 0.005)
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        time.sleep(0.00001)


def on_sleep(seconds: float) -> None:
    time.sleep(seconds)


def on_child(seconds: float) -> None:
    subprocess.run(["sleep", str(seconds + 0.005)], check=True)


def on_pipe(seconds: float) -> None:
    def produce() -> None:
        flush_journal(seconds + 0.005)
        os.close(writer)

    reader, writer = os.pipe()
    start(produce)
    os.read(reader, 1)
    os.close(reader)


def on_peer(seconds: float) -> None:
    with socket.create_connection(("127.0.0.1", int(os.environ["PEER_PORT"]))) as peer:
        peer.sendall(f"GET /sleep?ms={round(seconds * 1000)} HTTP/1.0\r\n\r\n".encode())
        while peer.recv(4096):
            pass


def on_busy(seconds: float) -> None:
    """Keeps a worker, and says when."""
    print("busy", flush=True)
    flush_journal(seconds)


def application(request: WSGIEnvironment, start_response: StartResponse) -> list[bytes]:
    if handler := globals().get("on_" + request["PATH_INFO"][1:]):
        handler(int(request["QUERY_STRING"]) / 1000)
    start_response("200 OK", [("Content-Length", "2")])
    return [b"ok"]
