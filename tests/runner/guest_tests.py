"""Runs tests in a guest. Both ends are here: the guest runs this module."""

import dataclasses
import os
import shlex
import signal
import subprocess
import sys
from collections.abc import Sequence

from . import python_tests, relay
from .guest import STALE_CODE, Guest
from .outcome import Listener, Outcome

# Beyond a test's own limit, which only works while the kernel does.
GRACE_SECONDS = 60
REBOOTS_FOR_EMULATOR = 6


def _run_inside(names: Sequence[str]) -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)
    modules = dict.fromkeys(name.split(".")[0].replace("/", ".") for name in names)
    tests = python_tests.find(list(modules), names, relay.Sender())
    python_tests.run([test for test in tests if python_tests.name_of(test) in names], relay.Sender())


def _boot_and_run(version: str, names: Sequence[str], listener: Listener,
                  repeated: list[str]) -> Sequence[str]:
    """Returns the tests that are left because one took the guest down."""
    prefix = f"guest-{version}/"
    running: str | None = None
    left = list(names)
    output: list[str] = []
    settings = [f"{name}={value}" for name, value in os.environ.items() if name.startswith("STRESS_")]
    command = shlex.join(["env", *settings, "PYTHONPATH=tests", "python3", "-B", "-m",
                          "runner.guest_tests", *names])
    with Guest(version, command) as guest:
        for line in guest.lines():
            message = relay.parse(line)
            if isinstance(message, relay.Start):
                running = message.started
                guest.allow(message.seconds_allowed + GRACE_SECONDS)
            elif message:
                running = None
                guest.allow(2 * GRACE_SECONDS)
                left = [name for name in left if name != message.name]
                listener.ended(dataclasses.replace(message, name=prefix + message.name))
            else:
                output.append(line)
        problem = guest.trouble() or (f"the runner gave {guest.status}" if guest.status else "")
    if problem == STALE_CODE and not left:
        listener.ended(Outcome(prefix + "clean-shutdown", "skipped", 0, STALE_CODE))
        return []
    if problem == STALE_CODE and repeated.count(left[0]) < REBOOTS_FOR_EMULATOR:
        print(f"{STALE_CODE}; booting again for {prefix}{left[0]}", flush=True)
        repeated.append(left[0])
        return left
    detail = "\n".join([*filter(None, output[-40:]), problem])
    listener.ended(Outcome(prefix + (running or "clean-shutdown"),
                           "failed" if problem or running else "passed", 0, detail))
    return [name for name in left if name != running] if running else []


def run(version: str, names: Sequence[str], listener: Listener) -> None:
    repeated: list[str] = []
    try:
        while names:
            names = _boot_and_run(version, names, listener, repeated)
    except (OSError, subprocess.CalledProcessError) as error:
        listener.ended(Outcome(f"guest-{version}/boot", "failed", 0, str(error)))


if __name__ == "__main__":
    _run_inside(sys.argv[1:])
