"""The command line of tests/run."""

import argparse
import os
import signal
import threading
import unittest
from collections.abc import Sequence

from support import BUILD, ROOT, TestCase, has
from support.machine import enter_private_mounts

from . import background, guest_tests, programs, python_tests
from .guest_image import KERNELS
from .outcome import Tally


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="tests/run",
        description="Runs the tests that `make test-programs` built in $BUILD. "
        "With no option, that is --host --guests.")
    parser.add_argument("filters", nargs="*", metavar="FILTER",
                        help="run only the tests whose names hold one of these")
    parser.add_argument("--host", action="store_true",
                        help="the unit and end-to-end tests, on this machine")
    parser.add_argument("--guests", action="store_const", const=list(KERNELS), default=[],
                        help="the tests marked for guests, on each kernel")
    parser.add_argument("--guest", action="append", choices=KERNELS, dest="guests",
                        help="the same on one kernel")
    parser.add_argument("--asan", action="store_true", help="the unit tests in $BUILD/asan")
    parser.add_argument("--fuzz", type=int, metavar="SECONDS",
                        help="each fuzz target in $BUILD/fuzz, for this long")
    parser.add_argument("--make", action="append", default=[], metavar="GOAL",
                        help="make this while the host's tests run, on the CPU time that they leave")
    arguments = parser.parse_args()
    if not (arguments.host or arguments.guests or arguments.asan or arguments.fuzz):
        arguments.host, arguments.guests = True, list(KERNELS)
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


def share_out(tests: Sequence[unittest.TestCase], guests: int, index: int) -> list[str]:
    """The names of the tests for one of so many guests."""
    marked = [test for test in tests if isinstance(test, TestCase) and test.runs_in("guest")]
    own = [test for test in marked if not test.needs_every_guest()][index::guests]
    return [python_tests.name_of(test) for test in marked if test.needs_every_guest() or test in own]


def run_guests(versions: Sequence[str], tests: Sequence[unittest.TestCase], tally: Tally) -> None:
    threads = [threading.Thread(target=guest_tests.run, daemon=True,
                                args=(version, share_out(tests, len(versions), index), tally))
               for index, version in enumerate(versions)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def main() -> int:
    arguments = parse_arguments()
    prepare_process()
    tally = Tally()
    modules = python_tests.all_modules() if arguments.host or arguments.guests else []
    tests = python_tests.find(modules, arguments.filters, tally)
    with background.making(arguments.make, tally):
        if arguments.host:
            programs.run_unit_tests(BUILD, "", arguments.filters, tally)
            python_tests.run([test for test in tests if python_tests.runs_in(test, "host")], tally)
    if arguments.asan:
        programs.run_unit_tests(BUILD / "asan", "asan/", arguments.filters, tally)
    if arguments.fuzz:
        programs.run_fuzzers(BUILD / "fuzz", arguments.fuzz, arguments.filters, tally)
    run_guests(arguments.guests, tests, tally)
    return 0 if tally.summarize() else 1
