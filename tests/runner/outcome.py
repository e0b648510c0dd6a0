"""The outcome of a test, and the tally of them all."""

import textwrap
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

Status = Literal["passed", "failed", "skipped"]


@dataclass(frozen=True)
class Outcome:
    name: str
    status: Status
    seconds: float = 0
    detail: str = ""
    note: str = ""


class Listener(Protocol):
    def started(self, name: str, seconds_allowed: float) -> None: ...

    def ended(self, outcome: Outcome) -> None: ...


def selected(name: str, filters: Sequence[str]) -> bool:
    return not filters or any(text in name for text in filters)


class Tally:
    """Prints outcomes as they come, from any thread."""

    def __init__(self) -> None:
        self._outcomes: list[Outcome] = []
        self._lock = threading.Lock()

    def started(self, name: str, seconds_allowed: float) -> None:
        pass

    def ended(self, outcome: Outcome) -> None:
        word = {"passed": "ok", "failed": "FAIL", "skipped": "skip"}[outcome.status]
        line = f"{word:<4} {outcome.name}"
        if outcome.status == "skipped":
            line += f": {outcome.detail}"
        elif outcome.seconds >= 0.1:
            line += f" ({outcome.seconds:.1f} s)"
        if outcome.note:
            line += f" {outcome.note}"
        if outcome.status == "failed":
            line += "\n" + textwrap.indent(outcome.detail.rstrip(), "     | ", lambda _: True)
        with self._lock:
            self._outcomes.append(outcome)
            print(line.encode(errors="backslashreplace").decode(), flush=True)

    def _names(self, status: Status) -> list[str]:
        return [outcome.name for outcome in self._outcomes if outcome.status == status]

    def summarize(self) -> bool:
        """Prints the last lines, and says whether the run was a success."""
        passed, failed = self._names("passed"), self._names("failed")
        skipped = self._names("skipped")
        for name in failed:
            print(f"failed: {name}")
        if not self._outcomes:
            print("no test matches")
        print(f"{len(passed)} passed, {len(failed)} failed, {len(skipped)} skipped")
        return bool(self._outcomes) and not failed
