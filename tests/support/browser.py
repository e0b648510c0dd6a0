"""A tab of a headless browser. chromium.py and firefox.py each speak their browser's protocol."""

import json
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

from .process import wait_until

Point = tuple[float, float]


class Browser(ABC):
    """Input goes through the browser, as a user's does."""

    def __init__(self) -> None:
        self.errors: list[str] = []  # console messages, exceptions and policy violations
        self.requests: list[str] = []  # for anything but the page itself
        self._url = ""
        self._loads = 0

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def evaluate(self, expression: str) -> Any:
        """The value, which must be JSON's; of a promise, what it resolves to."""

    @abstractmethod
    def type(self, text: str) -> None:
        """Replaces what the focused field holds."""

    @abstractmethod
    def screenshot(self, path: Path) -> None: ...

    @abstractmethod
    def _receive(self) -> object:
        """Takes the browser's next message, and notes errors, requests and loads."""

    @abstractmethod
    def _emulate(self, size: tuple[int, int], scheme: str) -> None: ...

    @abstractmethod
    def _navigate(self, url: str) -> None: ...

    @abstractmethod
    def _reload(self) -> None: ...

    @abstractmethod
    def _move(self, at: Point) -> None: ...

    @abstractmethod
    def _drag(self, start: Point, end: Point) -> None: ...

    @abstractmethod
    def _press(self, key: str, shift: bool) -> None: ...

    def open(self, path: Path, size: tuple[int, int] = (1440, 1000), scheme: str = "light",
             fragment: str = "") -> None:
        """FRAGMENT starts with #. The tab must not show PATH already, if there is one."""
        self._emulate(size, scheme)
        self.evaluate("0")  # What the last page did is reported by then.
        self.errors.clear()
        self.requests.clear()
        self._url = path.as_uri()
        loads = self._loads
        self._navigate(self._url + fragment)
        self._wait_until_shown(loads)

    def _note_request(self, url: str) -> None:
        if not url.startswith(("data:", self._url)):
            self.requests.append(url)

    def reload(self) -> None:
        loads = self._loads
        self._reload()
        self._wait_until_shown(loads)

    def follow(self, selector: str, text: str = "") -> None:
        """Clicks a link that loads the page again."""
        at = self.point(selector, text=text)
        loads = self._loads
        self._drag(at, at)
        self._wait_until_shown(loads)

    def _wait_until_shown(self, loads: int) -> None:
        """Nothing may be evaluated until there has been one more load than LOADS."""
        while self._loads == loads:
            self._receive()
        wait_until(lambda: self.errors or self.evaluate(
            "document.getElementById('loading')?.hidden"), "the page to load", 150)
        self.settle()

    def settle(self) -> None:
        """Waits until the page has drawn."""
        self.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")

    def each(self, selector: str, expression: str) -> list[Any]:
        """EXPRESSION, of `it`, for each visible element that SELECTOR matches."""
        return list(self.evaluate(f"[...document.querySelectorAll({json.dumps(selector)})]"
                                  f".filter(it => it.checkVisibility()).map(it => {expression})"))

    def texts(self, selector: str) -> list[str]:
        return self.each(selector, "it.textContent")

    def text(self, selector: str) -> str:
        return "\n".join(self.texts(selector))

    def point(self, selector: str, x: float = 0.5, y: float = 0.5, text: str = "") -> Point:
        """A place in the first match that holds TEXT: fractions of its size, or pixels above 1."""
        box = self.evaluate(f"""(it => {{
            it?.scrollIntoView({{block: "nearest"}});
            return it?.getBoundingClientRect().toJSON();
        }})([...document.querySelectorAll({json.dumps(selector)})]
            .find(it => it.checkVisibility() && it.textContent.includes({json.dumps(text)})))""")
        assert box, f"nothing visible matches {selector} {text}"
        return (box["x"] + (x if x > 1 else x * box["width"]),
                box["y"] + (y if y > 1 else y * box["height"]))

    def hover(self, at: Point) -> None:
        self._move(at)
        self.settle()

    def drag(self, start: Point, end: Point) -> None:
        self._drag(start, end)
        self.settle()

    def click(self, selector: str, x: float = 0.5, y: float = 0.5, text: str = "") -> None:
        at = self.point(selector, x, y, text)
        self.drag(at, at)

    def press(self, *keys: str, shift: bool = False) -> None:
        for key in keys:
            self._press(key, shift)
        self.settle()
