"""The command line of tests/run."""

import argparse
import contextlib
import os
import signal
import sys
import threading
import unittest
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from support import BUILD, ROOT, TestCase, has
from support.machine import IN_BACKGROUND, enter_private_mounts

from . import background, guest_tests, programs, python_tests, relay
from .guest_image import GUESTS
from .outcome import Listener, Outcome, Tally

USUAL_GUESTS = ["6.1", "6.12"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="tests/run",
        description="Runs the tests that `make test-programs` built in $BUILD. "
        "With no option, that is --host --guests.")
    parser.add_argument("filters", nargs="*", metavar="FILTER",
                        help="run only the tests whose names hold one of these")
    parser.add_argument("--host", action="store_true",
                        help="the unit and end-to-end tests, on this machine")
    parser.add_argument("--guests", action="store_true", dest="all_guests",
                        help="the tests marked for guests: in those that they name, or else in "
                        + " and ".join(USUAL_GUESTS))
    parser.add_argument("--guest", action="append", choices=GUESTS, dest="guests", default=[],
                        help="those that name this guest, or none")
    parser.add_argument("--unmarked", action="store_true",
                        help="in a guest, also the tests that are not marked for one")
    parser.add_argument("--asan", action="store_true", help="the unit tests in $BUILD/asan")
    parser.add_argument("--fuzz", type=int, metavar="SECONDS",
                        help="each fuzz target in $BUILD/fuzz, for this long")
    parser.add_argument("--make", action="append", default=[], metavar="GOAL",
                        help="make this too. It then runs on the CPU time that the host's other "
                        "tests leave, as does each test that records nothing.")
    parser.add_argument("--brief", action="store_true",
                        help="skip the lengthy tests, and share those for guests out between them, "
                        "unless they are marked for every kernel")
    arguments = parser.parse_args()
    if not (arguments.host or arguments.all_guests or arguments.guests or arguments.asan
            or arguments.fuzz):
        arguments.host = arguments.all_guests = True
    if arguments.all_guests:
        arguments.guests = list(dict.fromkeys(USUAL_GUESTS + arguments.guests))
    return arguments


def prepare_process() -> None:
    os.chdir(ROOT)
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    # A sanitizer's finding must not look like one of perfgate's own exit statuses.
    for sanitizer in "ASAN", "UBSAN", "TSAN":
        os.environ.setdefault(f"{sanitizer}_OPTIONS", "exitcode=66:halt_on_error=1")
    # The tests play the user who ran sudo themselves.
    for name in "SUDO_UID", "SUDO_GID":
        os.environ.pop(name, None)
    # A shell's background job ignores SIGINT, and so would everything that the tests start.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if has("root"):
        enter_private_mounts()


def chosen(arguments: argparse.Namespace, tests: Sequence[unittest.TestCase], place: str,
           listener: Listener) -> list[unittest.TestCase]:
    """Those to run in PLACE. The listener hears of any that there is no time for."""
    marked = [test for test in tests if python_tests.runs_in(test, place)
              or (arguments.unmarked and place == "guest")]
    lengthy = [test for test in marked
               if arguments.brief and isinstance(test, TestCase) and test.is_lengthy_in(place)]
    for test in lengthy:
        listener.ended(Outcome(("guest/" if place == "guest" else "") + python_tests.name_of(test),
                               "skipped", detail="make test-all runs it"))
    return [test for test in marked if test not in lengthy]


def guests_tests(tests: Sequence[unittest.TestCase], sharers: int, index: int) -> list[str]:
    """The names of the tests for one of so many guests that share them."""
    shared = [test for test in tests if isinstance(test, TestCase) and not test.needs_every_kernel()]
    own = shared[index % sharers::sharers]
    return [python_tests.name_of(test) for test in tests if test in own or test not in shared]


def tests_naming(guest: str, tests: Sequence[unittest.TestCase]) -> list[str]:
    return [python_tests.name_of(test) for test in tests if guest in python_tests.guests_of(test)]


def run_guests(arguments: argparse.Namespace, tests: Sequence[unittest.TestCase],
               tally: Tally) -> None:
    tests = chosen(arguments, tests if arguments.guests else [], "guest", tally)
    for_any = [test for test in tests if not python_tests.guests_of(test)]
    sharers = len(arguments.guests) if arguments.brief else 1
    threads = [threading.Thread(
        target=guest_tests.run, daemon=True,
        args=(guest, guests_tests(for_any, sharers, index) + tests_naming(guest, tests), tally))
        for index, guest in enumerate(arguments.guests)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    named = {guest for test in tests for guest in python_tests.guests_of(test)}
    for guest in sorted(named - set(arguments.guests)) if arguments.all_guests else []:
        guest_tests.run(guest, tests_naming(guest, tests), tally)


def run_on_host(arguments: argparse.Namespace, tests: Sequence[unittest.TestCase], recording: bool,
                listener: Listener) -> None:
    tests = [test for test in tests if arguments.host and python_tests.records(test) == recording]
    python_tests.run(chosen(arguments, tests, "host", listener), listener)


def run_untimed(arguments: argparse.Namespace, tests: Sequence[unittest.TestCase],
                listener: Listener) -> None:
    """All that records nothing, and so does not mind when it gets a CPU."""
    if arguments.host:
        programs.run_unit_tests(BUILD, "", arguments.filters, listener)
    run_on_host(arguments, tests, False, listener)
    if arguments.make:
        programs.run_make(arguments.make, listener)
    with ThreadPoolExecutor() as beside:
        sanitized = arguments.asan and beside.submit(
            programs.run_unit_tests, BUILD / "asan", "asan/", arguments.filters, listener)
        if arguments.fuzz:
            programs.run_fuzzers(BUILD / "fuzz", arguments.fuzz, arguments.filters, listener)
        if sanitized:
            sanitized.result()


def main() -> int:
    arguments = parse_arguments()
    prepare_process()
    tally = Tally()
    modules = python_tests.all_modules() if arguments.host or arguments.guests else []
    tests = python_tests.find(modules, arguments.filters, tally)
    if IN_BACKGROUND:
        run_untimed(arguments, tests, relay.Sender())
        return 0
    with contextlib.ExitStack() as meanwhile:
        if arguments.make:
            meanwhile.enter_context(background.running(sys.argv[1:], tally))
        else:
            run_untimed(arguments, tests, tally)
        run_on_host(arguments, tests, True, tally)
    run_guests(arguments, tests, tally)
    return 0 if tally.summarize() else 1
