"""Headless Chromium, driven by its DevTools protocol over a pair of pipes."""

import base64
import fcntl
import json
import os
import signal
import subprocess
from pathlib import Path
from typing import Any

from .process import Json, wait_until

Point = tuple[float, float]

FLAGS = [
    "--headless", "--remote-debugging-pipe", "--disable-gpu", "--disable-quic", "--no-first-run",
    "--disable-background-networking", "--disable-component-update", "--disable-sync",
    "--disable-dev-shm-usage", "--disable-crash-reporter", "--host-resolver-rules=MAP * ~NOTFOUND",
]
KEY_CODES = {"Backspace": 8, "Tab": 9, "Enter": 13, "Escape": 27, " ": 32, "End": 35, "Home": 36,
             "ArrowLeft": 37, "ArrowUp": 38, "ArrowRight": 39, "ArrowDown": 40}
SHIFT = 8


class Browser:
    """One tab. Input goes through the browser, as a user's does."""

    def __init__(self, folder: Path) -> None:
        self.errors: list[str] = []  # console messages, exceptions and policy violations
        self.requests: list[str] = []
        self._last_id = 0
        self._loads = 0
        self._session: Json = {}
        self._pending = b""
        their_input, self._commands = os.pipe()
        self._replies, their_output = os.pipe()

        def take_pipes() -> None:
            for number, end in enumerate([fcntl.fcntl(end, fcntl.F_DUPFD_CLOEXEC, 5)
                                          for end in (their_input, their_output)], 3):
                os.dup2(end, number)

        as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
        self._process = subprocess.Popen(
            ["chromium", *FLAGS, *as_root, f"--user-data-dir={folder}", "about:blank"],
            env={**os.environ, "HOME": str(folder), "TMPDIR": str(folder)},
            stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL,
            preexec_fn=take_pipes, close_fds=False, start_new_session=True)
        os.close(their_input)
        os.close(their_output)
        tab = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **tab)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")
        self.call("Emulation.setFocusEmulationEnabled", enabled=True)

    def close(self) -> None:
        # Chromium quits when its input ends.
        os.close(self._commands)
        try:
            self._process.wait(20)
        except subprocess.TimeoutExpired:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
        os.close(self._replies)

    def _receive(self) -> Json:
        while b"\0" not in self._pending:
            chunk = os.read(self._replies, 1 << 20)
            assert chunk, "Chromium has gone"
            self._pending += chunk
        text, _, self._pending = self._pending.partition(b"\0")
        message: Json = json.loads(text)
        method = message.get("method")
        if method in ("Runtime.consoleAPICalled", "Runtime.exceptionThrown", "Log.entryAdded",
                      "Page.javascriptDialogOpening"):
            self.errors.append(json.dumps(message["params"]))
        elif method == "Network.requestWillBeSent":
            self.requests.append(message["params"]["request"]["url"])
        elif method == "Page.loadEventFired":
            self._loads += 1
        return message

    def call(self, method: str, **params: object) -> Json:
        self._last_id += 1
        command = {"id": self._last_id, "method": method, "params": params, **self._session}
        os.write(self._commands, json.dumps(command).encode() + b"\0")
        while (reply := self._receive()).get("id") != self._last_id:
            pass
        assert "error" not in reply, f"{method}: {reply['error']}"
        result: Json = reply["result"]
        return result

    def evaluate(self, expression: str) -> Any:
        reply = self.call("Runtime.evaluate", expression=expression, returnByValue=True,
                          awaitPromise=True)
        assert "exceptionDetails" not in reply, f"{expression}: {reply['result']}"
        return reply["result"].get("value")

    def open(self, path: Path, size: tuple[int, int] = (1440, 1000), scheme: str = "light") -> None:
        self.call("Emulation.setDeviceMetricsOverride", width=size[0], height=size[1],
                  deviceScaleFactor=1, mobile=False)
        self.call("Emulation.setEmulatedMedia",
                  features=[{"name": "prefers-color-scheme", "value": scheme}])
        self.errors.clear()
        self.requests.clear()
        self.call("Page.navigate", url=path.as_uri())
        self._wait_until_shown()

    def _wait_until_shown(self) -> None:
        wait_until(lambda: self.errors or self.evaluate(
            "document.getElementById('loading')?.hidden"), "the page to load")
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
        boxes = self.each(selector, f"it.textContent.includes({json.dumps(text)}) && it")
        index = next((at for at, box in enumerate(boxes) if box is not False), None)
        assert index is not None, f"nothing visible matches {selector} {text}"
        box = self.evaluate(
            f"(it => (it.scrollIntoView({{block: 'nearest'}}), it.getBoundingClientRect().toJSON()))"
            f"([...document.querySelectorAll({json.dumps(selector)})]"
            f".filter(it => it.checkVisibility())[{index}])")
        return (box["x"] + (x if x > 1 else x * box["width"]),
                box["y"] + (y if y > 1 else y * box["height"]))

    def _mouse(self, kind: str, at: Point, **more: object) -> None:
        self.call("Input.dispatchMouseEvent", type=kind, x=at[0], y=at[1], **more)

    def hover(self, at: Point) -> None:
        self._mouse("mouseMoved", at)
        self.settle()

    def drag(self, start: Point, end: Point) -> None:
        self._mouse("mousePressed", start, button="left", clickCount=1)
        if end != start:
            self._mouse("mouseMoved", end, button="left")
        self._mouse("mouseReleased", end, button="left", clickCount=1)
        self.settle()

    def click(self, selector: str, x: float = 0.5, y: float = 0.5, text: str = "") -> None:
        at = self.point(selector, x, y, text)
        self.drag(at, at)

    def follow(self, selector: str, text: str = "") -> None:
        """Clicks a link that loads the page again. Nothing may be evaluated while it does."""
        at = self.point(selector, text=text)
        loads = self._loads
        for kind in ("mousePressed", "mouseReleased"):
            self._mouse(kind, at, button="left", clickCount=1)
        while self._loads == loads:
            self._receive()
        self._wait_until_shown()

    def press(self, *keys: str, shift: bool = False) -> None:
        for key in keys:
            event = {"key": key, "windowsVirtualKeyCode": KEY_CODES.get(key, 0),
                     "modifiers": SHIFT if shift else 0}
            text = "\r" if key == "Enter" else key if len(key) == 1 else ""
            self.call("Input.dispatchKeyEvent", type="keyDown", text=text, **event)
            self.call("Input.dispatchKeyEvent", type="keyUp", **event)
        self.settle()

    def type(self, text: str) -> None:
        """Replaces what the focused field holds."""
        self.evaluate("document.activeElement.select()")
        self.call("Input.insertText", text=text)
        self.settle()

    def screenshot(self, path: Path) -> None:
        path.write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))
