"""Headless Chromium, driven by its DevTools protocol over a pair of pipes."""

import base64
import fcntl
import json
import os
import signal
import subprocess
from pathlib import Path
from typing import Any

from .browser import Browser, Point
from .process import Json

FLAGS = [
    "--headless", "--remote-debugging-pipe", "--disable-gpu", "--disable-quic", "--no-first-run",
    "--disable-background-networking", "--disable-component-update", "--disable-sync",
    "--disable-dev-shm-usage", "--disable-crash-reporter", "--host-resolver-rules=MAP * ~NOTFOUND",
]
KEY_CODES = {"Backspace": 8, "Tab": 9, "Enter": 13, "Escape": 27, " ": 32, "End": 35, "Home": 36,
             "ArrowLeft": 37, "ArrowUp": 38, "ArrowRight": 39, "ArrowDown": 40}
SHIFT = 8


class Chromium(Browser):
    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._last_id = 0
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
        tab = self._call("Target.createTarget", url="about:blank")
        self._session = self._call("Target.attachToTarget", flatten=True, **tab)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self._call(f"{domain}.enable")
        self._call("Emulation.setFocusEmulationEnabled", enabled=True)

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
            self._note_request(message["params"]["request"]["url"])
        elif method == "Page.frameNavigated":
            self._loads += message["params"]["frame"]["url"].startswith("file:")
        return message

    def _call(self, method: str, **params: object) -> Json:
        self._last_id += 1
        command = {"id": self._last_id, "method": method, "params": params, **self._session}
        os.write(self._commands, json.dumps(command).encode() + b"\0")
        while (reply := self._receive()).get("id") != self._last_id:
            pass
        assert "error" not in reply, f"{method}: {reply['error']}"
        result: Json = reply["result"]
        return result

    def evaluate(self, expression: str) -> Any:
        reply = self._call("Runtime.evaluate", expression=expression, returnByValue=True,
                           awaitPromise=True)
        assert "exceptionDetails" not in reply, f"{expression}: {reply['result']}"
        return reply["result"].get("value")

    def _emulate(self, size: tuple[int, int], scheme: str) -> None:
        self._call("Emulation.setDeviceMetricsOverride", width=size[0], height=size[1],
                   deviceScaleFactor=1, mobile=False)
        self._call("Emulation.setEmulatedMedia",
                   features=[{"name": "prefers-color-scheme", "value": scheme}])

    def _navigate(self, url: str) -> None:
        self._call("Page.navigate", url=url)

    def _reload(self) -> None:
        self._call("Page.reload")

    def _mouse(self, kind: str, at: Point, **more: object) -> None:
        self._call("Input.dispatchMouseEvent", type=kind, x=at[0], y=at[1], **more)

    def _move(self, at: Point) -> None:
        self._mouse("mouseMoved", at)

    def _drag(self, start: Point, end: Point) -> None:
        self._mouse("mousePressed", start, button="left", clickCount=1)
        if end != start:
            self._mouse("mouseMoved", end, button="left")
        self._mouse("mouseReleased", end, button="left", clickCount=1)

    def _press(self, key: str, shift: bool) -> None:
        event = {"key": key, "windowsVirtualKeyCode": KEY_CODES.get(key, 0),
                 "modifiers": SHIFT if shift else 0}
        text = "\r" if key == "Enter" else key if len(key) == 1 else ""
        self._call("Input.dispatchKeyEvent", type="keyDown", text=text, **event)
        self._call("Input.dispatchKeyEvent", type="keyUp", **event)

    def type(self, text: str) -> None:
        self.evaluate("document.activeElement.select()")
        self._call("Input.insertText", text=text)
        self.settle()

    def screenshot(self, path: Path) -> None:
        path.write_bytes(base64.b64decode(self._call("Page.captureScreenshot")["data"]))
