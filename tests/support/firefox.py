"""Headless Firefox, driven by WebDriver BiDi over a WebSocket on loopback."""

import base64
import json
import os
import re
import signal
import socket
import struct
import subprocess
from pathlib import Path
from typing import Any

from .browser import Browser, Point
from .process import Json, wait_until

# Remote control itself turns off updates, telemetry and most services. With no proxy and no DNS,
# nothing that is left can reach a host.
PREFERENCES = {
    "network.proxy.type": 0, "network.dns.disabled": True, "network.trr.mode": 5,
    "network.captive-portal-service.enabled": False, "network.connectivity-service.enabled": False,
    "app.update.disabledForTesting": True, "app.normandy.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False, "toolkit.telemetry.unified": False,
    "datareporting.healthreport.uploadEnabled": False, "media.gmp-manager.updateEnabled": False,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "browser.newtabpage.enabled": False, "browser.newtab.preload": False, "browser.startup.page": 0,
    "dom.ipc.processPrelaunch.enabled": False, "general.smoothScroll": False,
}
KEYS = {"Backspace": "\ue003", "Tab": "\ue004", "Enter": "\ue006", "Shift": "\ue008",
        "Escape": "\ue00c", "End": "\ue010", "Home": "\ue011", "ArrowLeft": "\ue012",
        "ArrowUp": "\ue013", "ArrowRight": "\ue014", "ArrowDown": "\ue015"}
SCHEMES = {"dark": 0, "light": 1}
MASK = b"mask"


class WebSocket:
    """As much of RFC 6455 as Firefox uses: whole text frames."""

    def __init__(self, port: int, path: str) -> None:
        self._socket = socket.create_connection(("127.0.0.1", port))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._input = self._socket.makefile("rb")
        self._socket.sendall(
            f"GET {path} HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\nUpgrade: websocket\r\n"
            f"Connection: Upgrade\r\nSec-WebSocket-Version: 13\r\n"
            f"Sec-WebSocket-Key: {base64.b64encode(os.urandom(16)).decode()}\r\n\r\n".encode())
        status = self._input.readline()
        assert b" 101 " in status, status
        while self._input.readline().strip():
            pass

    def close(self) -> None:
        self._input.close()
        self._socket.close()

    def send(self, text: str) -> None:
        payload = text.encode()
        size = (bytes([0x80 | len(payload)]) if len(payload) < 126
                else struct.pack("!BH", 0x80 | 126, len(payload)))
        masked = bytes(byte ^ MASK[at % 4] for at, byte in enumerate(payload))
        self._socket.sendall(b"\x81" + size + MASK + masked)

    def receive(self) -> bytes:
        head = self._input.read(2)
        assert head[:1] == b"\x81", f"Firefox has gone: {head!r}"
        size = head[1]
        if size >= 126:
            size = int.from_bytes(self._input.read(2 if size == 126 else 8))
        return self._input.read(size)


class Firefox(Browser):
    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._last_id = 0
        self._emulated: tuple[tuple[int, int], str] | None = None
        (folder / "user.js").write_text("".join(
            f"user_pref({json.dumps(name)}, {json.dumps(value)});\n"
            for name, value in PREFERENCES.items()))
        log = folder / "log"
        with log.open("wb") as output:
            # System access is for the colour scheme, which BiDi cannot set.
            self._process = subprocess.Popen(
                ["firefox-esr", "--headless", "--no-remote", "--profile", folder,
                 "--remote-debugging-port", "0", "--remote-allow-system-access", "about:blank"],
                env={"PATH": os.environ["PATH"], "HOME": str(folder), "TMPDIR": str(folder),
                     "MOZ_CRASHREPORTER_DISABLE": "1", "MOZ_REMOTE_SETTINGS_DEVTOOLS": "1"},
                stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True)
        try:
            self._connect(log)
        except BaseException:
            self._end()
            raise

    def _connect(self, log: Path) -> None:
        listening = wait_until(lambda: re.search(rb"ws://127\.0\.0\.1:(\d+)\s", log.read_bytes()),
                               "Firefox to listen", 300)
        self._socket = WebSocket(int(listening[1]), "/session")
        self._call("session.new", capabilities={})
        self._tab = self._call("browsingContext.create", type="tab")["context"]
        self._window = self._call("browsingContext.getTree",
                                  **{"moz:scope": "chrome"})["contexts"][0]["context"]
        self._call("session.subscribe", contexts=[self._tab], events=[
            "log.entryAdded", "network.beforeRequestSent", "browsingContext.load",
            "browsingContext.userPromptOpened"])

    def _end(self) -> None:
        """Its profile is of no more use, so it need not shut down in order."""
        os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()

    def close(self) -> None:
        self._socket.close()
        self._end()

    def _receive(self) -> Json:
        message: Json = json.loads(self._socket.receive())
        method = message.get("method")
        if method in ("log.entryAdded", "browsingContext.userPromptOpened"):
            self.errors.append(json.dumps(message["params"]))
        elif method == "network.beforeRequestSent":
            self._note_request(message["params"]["request"]["url"])
        elif method == "browsingContext.load":
            self._loads += message["params"]["url"].startswith("file:")
        return message

    def _call(self, method: str, **params: object) -> Json:
        self._last_id += 1
        self._socket.send(json.dumps({"id": self._last_id, "method": method, "params": params}))
        while (reply := self._receive()).get("id") != self._last_id:
            pass
        assert "error" not in reply, f"{method}: {reply['error']}: {reply['message']}"
        result: Json = reply["result"]
        return result

    def _evaluate_in(self, context: str, expression: str) -> Any:
        reply = self._call("script.evaluate", target={"context": context}, awaitPromise=True,
                           expression=f"Promise.resolve({expression}).then(JSON.stringify)")
        assert reply["type"] == "success", f"{expression}: {reply['exceptionDetails']['text']}"
        return json.loads(reply["result"].get("value", "null"))

    def evaluate(self, expression: str) -> Any:
        return self._evaluate_in(self._tab, expression)

    def _emulate(self, size: tuple[int, int], scheme: str) -> None:
        if self._emulated == (size, scheme):
            return
        self._emulated = (size, scheme)
        self._call("browsingContext.setViewport", context=self._tab,
                   viewport={"width": size[0], "height": size[1]})
        self._evaluate_in(self._window, "Services.prefs.setIntPref("
                          f"'layout.css.prefers-color-scheme.content-override', {SCHEMES[scheme]})")

    def _navigate(self, url: str) -> None:
        self._call("browsingContext.navigate", context=self._tab, url=url, wait="none")

    def _reload(self) -> None:
        self._call("browsingContext.reload", context=self._tab, wait="none")

    def _perform(self, kind: str, actions: list[Json]) -> None:
        self._call("input.performActions", context=self._tab,
                   actions=[{"type": kind, "id": kind, "actions": actions}])

    @staticmethod
    def _move_to(at: Point) -> Json:
        return {"type": "pointerMove", "x": round(at[0]), "y": round(at[1])}

    def _move(self, at: Point) -> None:
        self._perform("pointer", [self._move_to(at)])

    def _drag(self, start: Point, end: Point) -> None:
        moves = [self._move_to(end)] if end != start else []
        self._perform("pointer", [self._move_to(start), {"type": "pointerDown", "button": 0},
                                  *moves, {"type": "pointerUp", "button": 0}])

    def _press(self, key: str, shift: bool) -> None:
        keys = [KEYS.get(name, name) for name in ["Shift"] * shift + [key]]
        self._perform("key", [*({"type": "keyDown", "value": each} for each in keys),
                              *({"type": "keyUp", "value": each} for each in reversed(keys))])

    def type(self, text: str) -> None:
        self.evaluate("document.activeElement.select()")
        self._perform("key", [{"type": kind, "value": key} for key in text or KEYS["Backspace"]
                              for kind in ("keyDown", "keyUp")])
        self.settle()

    def screenshot(self, path: Path) -> None:
        shot = self._call("browsingContext.captureScreenshot", context=self._tab)
        path.write_bytes(base64.b64decode(shot["data"]))
