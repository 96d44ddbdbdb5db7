"""Headless Firefox, as a distribution ships it, over the standard WebDriver BiDi protocol.

Playwright drives only its own patched build of Firefox.
"""

import base64
import itertools
import json
import subprocess
import time
from contextlib import contextmanager

from websockets.sync.client import connect

_PATIENCE_S = 120
_KEYS = {"Enter": 0xE007, "Shift": 0xE008, "Escape": 0xE00C, "Home": 0xE011}
_KEYS |= {"ArrowLeft": 0xE012, "ArrowUp": 0xE013, "ArrowRight": 0xE014, "ArrowDown": 0xE015}


class Firefox:
    """One tab. Keys and the mouse go through the browser's own input handling."""

    def __init__(self, socket):
        self.faults = []
        """The errors that pages did not catch."""
        self._socket, self._serials = socket, itertools.count(1)
        self.call("session.new", capabilities={})
        self.call("session.subscribe", events=["log.entryAdded"])
        self._tab = self.call("browsingContext.getTree")["contexts"][0]["context"]

    def call(self, method, **parameters):
        serial = next(self._serials)
        self._socket.send(json.dumps({"id": serial, "method": method, "params": parameters}))
        while (answer := json.loads(self._socket.recv(_PATIENCE_S))).get("id") != serial:
            if answer.get("params", {}).get("type") == "javascript":
                self.faults.append(answer["params"]["text"])
        assert answer["type"] == "success", answer
        return answer["result"]

    def open(self, address, width=1366, height=768):
        self.call("browsingContext.setViewport", context=self._tab, viewport={"width": width, "height": height})
        self.call("browsingContext.navigate", context=self._tab, url=address, wait="complete")

    def evaluate(self, expression):
        """The value, which must be JSON or a promise of it."""
        script = f"(async () => JSON.stringify((await ({expression})) ?? null))()"
        answer = self.call("script.evaluate", expression=script, target={"context": self._tab}, awaitPromise=True)
        assert answer["type"] == "success", answer["exceptionDetails"]["text"]
        return json.loads(answer["result"]["value"])

    def wait_for(self, condition):
        deadline = time.monotonic() + _PATIENCE_S
        while not self.evaluate(f"Boolean({condition})"):
            assert time.monotonic() < deadline, f"gave up waiting for {condition}"
            time.sleep(0.05)

    def press(self, *keys):
        """Each is a character, or a name such as ArrowUp."""
        values = [chr(_KEYS[key]) if key in _KEYS else key for key in keys]
        self._perform("key", [{"type": kind, "value": value} for value in values for kind in ("keyDown", "keyUp")])

    def click(self, selector):
        self.drag(selector, 0, 0)

    def drag(self, selector, right, down, button=0):
        """From the middle of an element, in CSS pixels."""
        box = self.evaluate(f"document.querySelector({json.dumps(selector)}).getBoundingClientRect()")
        x, y = round(box["x"] + box["width"] / 2), round(box["y"] + box["height"] / 2)
        start, end = ({"type": "pointerMove", "x": x + share * right, "y": y + share * down} for share in (0, 1))
        press, release = ({"type": kind, "button": button} for kind in ("pointerDown", "pointerUp"))
        self._perform("pointer", [start, press, end, release])

    def screenshot(self):
        """As PNG."""
        return base64.b64decode(self.call("browsingContext.captureScreenshot", context=self._tab)["data"])

    def _perform(self, device, actions):
        source = {"type": device, "id": device, "actions": actions}
        self.call("input.performActions", context=self._tab, actions=[source])


@contextmanager
def running_firefox(program, profile):
    command = [program, "--headless", "--no-remote", "--remote-debugging-port=0", "--profile", profile]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        try:
            endpoint = next(line.split()[-1] for line in process.stderr if "BiDi listening on" in line)
            with connect(f"{endpoint}/session", proxy=None, max_size=None) as socket:
                yield Firefox(socket)
        finally:
            process.terminate()
