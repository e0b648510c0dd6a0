"""Reports on a daemon's folder."""

import os
import subprocess
import time

from support import PERFGATE
from support.made import SECOND, rotated, ten_minutes

from .rig import MB, Rig

MONDAY = 1769385600 * SECOND  # 2026-01-26 00:00 UTC


def seconds_of(*arguments: object) -> float:
    start = time.perf_counter()
    subprocess.run([PERFGATE, "report", *map(str, arguments)], stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def peak_bytes(rig: Rig, *arguments: object) -> int:
    """With 16 descriptors. GNU time, since a child of this process inherits its peak."""
    done = rig.execute("prlimit", "--nofile=16", "time", "-f", "%M", PERFGATE, "report", *arguments,
                       "-o", os.devnull)
    return int(done.stderr.split()[-1]) * 1024


def week(rig: Rig) -> None:
    """ten minutes out of 1,000 captures, against the two that hold them"""
    folder = rig.scratch / "week"
    paths = rotated(ten_minutes(rig, 1), folder / "api", 1000, MONDAY)
    span = ("--since", "2026-01-29T14:05:00Z", "--until", "2026-01-29T14:15:00Z")
    own = [path for path in paths if path.name.startswith(("20260129T1400", "20260129T1410"))]
    rounds = [(seconds_of(folder, *span), seconds_of(*own, *span), seconds_of(*own))
              for _ in range(15)]
    among_all, alone, whole = (min(times) for times in zip(*rounds))
    rig.say(f"ms: {1e3 * among_all:.0f} for the folder, {1e3 * alone:.0f} for the two files, and "
            f"{1e3 * whole:.0f} for those without a range")
    rig.judge("time over that of the range's files", among_all / min(alone, whole), most=2)


def day(rig: Rig) -> None:
    """a day of captures with 5 kept windows a second, against its first four hours"""
    paths = rotated(ten_minutes(rig, 5), rig.scratch / "day", 144, MONDAY)
    for name in ("text", "json", "folded", "pprof"):
        start = time.monotonic()
        peak = peak_bytes(rig, rig.scratch / "day", "--format", name)
        rig.say(f"{name}: {time.monotonic() - start:.1f} s, {peak / MB:.0f} MB")
        rig.judge(f"{name}: peak memory over that of four hours",
                  peak / peak_bytes(rig, *paths[:24], "--format", name), most=1.5)
