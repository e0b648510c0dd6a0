"""Carries outcomes from a runner in a guest or a child, as marked lines among its other output."""

import dataclasses
import json
import threading

from .outcome import Outcome

MARK = "@@"
_SENDING = threading.Lock()


@dataclasses.dataclass(frozen=True)
class Start:
    started: str
    seconds_allowed: float


class Sender:
    @staticmethod
    def _send(message: Start | Outcome) -> None:
        with _SENDING:
            print(f"\n{MARK}{json.dumps(dataclasses.asdict(message))}", flush=True)

    def started(self, name: str, seconds_allowed: float) -> None:
        self._send(Start(name, seconds_allowed))

    def ended(self, outcome: Outcome) -> None:
        self._send(outcome)


def parse(line: str) -> Start | Outcome | None:
    if not line.startswith(MARK):
        return None
    fields = json.loads(line.removeprefix(MARK))
    return Start(**fields) if "started" in fields else Outcome(**fields)
