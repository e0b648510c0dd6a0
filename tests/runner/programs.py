"""Runs the tests that are other programs: make's goals, cmocka's tests and the fuzz targets."""

import os
import re
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

from support import ROOT
from support.machine import PATIENCE

from .outcome import Listener, Outcome, Status, selected

MAKE_SECONDS = 1800
UNIT_SECONDS = 180 * PATIENCE
CMOCKA_CASE = re.compile(r"^\[ RUN      \] ([^\n]+)\n(.*?)\[ +(OK|FAILED|SKIPPED) +\] \1$",
                         re.MULTILINE | re.DOTALL)
CMOCKA_STATUS: dict[str, Status] = {"OK": "passed", "FAILED": "failed", "SKIPPED": "skipped"}


def _run(name: str, argv: Sequence[str | Path], seconds: float) -> Outcome:
    start = time.monotonic()
    try:
        done = subprocess.run(argv, cwd=ROOT, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                              stderr=subprocess.STDOUT, timeout=seconds, check=False)
    except FileNotFoundError:
        return Outcome(name, "failed", 0, f"{argv[0]} is not built")
    except subprocess.TimeoutExpired as expired:
        output = (expired.stdout or b"").decode(errors="replace")
        return Outcome(name, "failed", seconds, f"{output}\ntook over {seconds} s")
    return Outcome(name, "failed" if done.returncode else "passed", time.monotonic() - start,
                   f"{done.stdout.decode(errors='replace')}\nstatus {done.returncode}")


def run_make(goals: Sequence[str], listener: Listener) -> None:
    """The goals have one outcome."""
    argv = ["make", "--silent", "--keep-going", f"-j{os.cpu_count()}", "say=", *goals]
    listener.ended(_run(f"make {' '.join(goals)}", argv, MAKE_SECONDS))


def run_unit_tests(build: Path, prefix: str, filters: Sequence[str], listener: Listener) -> None:
    for source in sorted(ROOT.glob("tests/unit/*_test.c")):
        name = f"{prefix}unit/{source.stem}"
        if not selected(name, filters):
            continue
        program = _run(name, [build / "tests" / "unit" / source.stem], UNIT_SECONDS)
        cases = [Outcome(f"{name}.{case}", CMOCKA_STATUS[word], 0, output.strip())
                 for case, output, word in CMOCKA_CASE.findall(program.detail)]
        for case in cases:
            listener.ended(case)
        # A crash, a leak or a program that ran nothing.
        explained = program.status == "passed" or any(case.status == "failed" for case in cases)
        if not cases or not explained:
            listener.ended(Outcome(name, "failed", program.seconds, program.detail[-8000:]))


def run_fuzzers(build: Path, seconds: int, filters: Sequence[str], listener: Listener) -> None:
    """New inputs and findings go under BUILD; the seeds in tests/fuzz/NAME are only read."""
    for source in sorted(ROOT.glob("tests/fuzz/*_fuzz.c")):
        name = f"fuzz/{source.stem}"
        if not selected(name, filters):
            continue
        corpus = build / "corpus" / source.stem
        corpus.mkdir(parents=True, exist_ok=True)
        seeds = source.with_name(source.stem.removesuffix("_fuzz"))
        argv: list[str | Path] = [
            build / "tests" / "fuzz" / source.stem, f"-max_total_time={seconds}",
            f"-timeout={20 * PATIENCE}", "-verbosity=0", f"-artifact_prefix={corpus}-", corpus]
        listener.ended(_run(name, argv + ([seeds] if seeds.is_dir() else []),
                            seconds + 120 * PATIENCE))
