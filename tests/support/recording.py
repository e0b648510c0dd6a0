"""A running `perfgate record`, and its capture as the reports show it."""

import json
import signal
import subprocess
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .machine import IN_GUEST, PERFGATE
from .process import Json, Process

Stack = tuple[str, ...]


class Profile:
    """Folded stacks. Each stack is (comm, root, ..., leaf); kernel frames end in "_[k]"."""

    def __init__(self, stacks: Counter[Stack]) -> None:
        self.stacks = stacks
        self.total = sum(stacks.values())

    @staticmethod
    def parse(folded: str) -> "Profile":
        stacks: Counter[Stack] = Counter()
        for line in filter(None, folded.split("\n")):
            frames, _, weight = line.rpartition(" ")
            stacks[tuple(frames.split(";"))] += int(weight)
        return Profile(stacks)

    def __str__(self) -> str:
        return "\n".join(f"{weight:>12} {';'.join(stack)}"
                         for stack, weight in self.stacks.most_common(25)) or "(no stacks)"

    def under(self, *frames: str) -> "Profile":
        """The stacks that hold all of FRAMES."""
        return Profile(Counter({stack: weight for stack, weight in self.stacks.items()
                                if set(frames) <= set(stack)}))

    def without(self, *frames: str) -> "Profile":
        """The stacks that hold none of FRAMES."""
        return Profile(Counter({stack: weight for stack, weight in self.stacks.items()
                                if set(frames).isdisjoint(stack)}))

    def sampled(self) -> "Profile":
        """The time on a CPU that samples explain."""
        return self.without("[blocked]", "[runnable]", "[unsampled]", "[unattributed]")

    def weight(self, *frames: str) -> int:
        return self.under(*frames).total

    def share(self, *frames: str) -> float:
        """The percentage of the weight that is under all of FRAMES."""
        assert self.total, "the profile is empty"
        return 100 * self.weight(*frames) / self.total


class Capture:
    def __init__(self, path: Path) -> None:
        self.path = path

    def report(self, *options: object) -> str:
        argv = [str(word) for word in (PERFGATE, "report", self.path, *options)]
        done = subprocess.run(argv, capture_output=True, check=False)
        assert done.returncode == 0, f"{argv} gave {done.returncode}: {done.stderr!r}"
        return done.stdout.decode(errors="surrogateescape")

    def words(self, *options: object) -> str:
        """The text report on one line."""
        return " ".join(self.report(*options).split())

    def json(self, *options: object) -> Json:
        report: Json = json.loads(self.report("--format", "json", *options))
        return report

    def folded(self, *options: object) -> Profile:
        return Profile.parse(self.report("--format", "folded", *options))

    def kept(self) -> list[Json]:
        """The kept windows, in the order that they opened."""
        return sorted(self.json()["kept"], key=lambda window: int(window["start_ns"]))


class Recording(Process):
    def __init__(self, options: Sequence[object], output: Path, folder: Path,
                 prefix: Sequence[object] = (), program: Path = PERFGATE,
                 **process_options: Any) -> None:
        # Emulation makes probes so dear that any rule would be shed. A later --budget wins.
        budget = ("--budget", "none") if IN_GUEST else ()
        super().__init__([*prefix, program, "record", "-o", output, *budget, *options], folder,
                         **process_options)
        self.capture = Capture(output)

    def wait_until_armed(self) -> None:
        self.wait_for_output("perfgate: recording")

    def wait_for_kept(self, count: int = 1) -> None:
        """Waits until COUNT kept windows are committed."""
        self.wait_until(lambda: len(self.capture.kept()) >= count, f"{count} kept windows")

    def finish(self, status: int | None = 0) -> Capture:
        """Lets a recorded workload run, and waits for the recording to end by itself."""
        self.close_stdin()
        self.wait(status)
        return self.capture

    def stop(self, status: int | None = 0) -> Capture:
        self.signal(signal.SIGINT)
        self.wait(status)
        return self.capture
