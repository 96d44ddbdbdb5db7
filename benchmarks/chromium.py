"""Headless Chromium over its bare DevTools protocol.

Playwright has the browser copy out every WebSocket message, which for raw images costs more than the page does.
"""

import itertools
import json
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager

from websockets.sync.client import connect

_FLAGS = (
    *("--headless", "--no-sandbox", "--no-first-run", "--remote-debugging-port=0", "--disable-dev-shm-usage"),
    *("--disable-background-networking", "--disable-component-update", "--disable-extensions"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)
_PATIENCE_S = 120


class Page:
    def __init__(self, socket):
        self._socket, self._serials, self._session = socket, itertools.count(1), {}
        target = next(each for each in self.call("Target.getTargets")["targetInfos"] if each["type"] == "page")
        self._session = self.call("Target.attachToTarget", targetId=target["targetId"], flatten=True)

    def post(self, method, **parameters):
        """Send a command, and do not wait for it."""
        serial = next(self._serials)
        self._socket.send(json.dumps({"id": serial, "method": method, "params": parameters, **self._session}))
        return serial

    def call(self, method, **parameters):
        serial = self.post(method, **parameters)
        while (answer := json.loads(self._socket.recv(_PATIENCE_S))).get("id") != serial:
            pass
        assert "result" in answer and "exceptionDetails" not in answer["result"], answer
        return answer["result"]

    def evaluate(self, script):
        answer = self.call("Runtime.evaluate", expression=script, awaitPromise=True, returnByValue=True)
        return answer["result"].get("value")

    def wait_for(self, condition):
        deadline = time.monotonic() + _PATIENCE_S
        while not self.evaluate(condition):
            assert time.monotonic() < deadline, f"gave up waiting for {condition}"
            time.sleep(0.1)


@contextmanager
def chromium_at(address, width, height):
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])))
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = [program, *_FLAGS, f"--user-data-dir={profile}", "about:blank"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            try:
                endpoint = next(line.split()[-1] for line in process.stderr if line.startswith("DevTools listening"))
                with connect(endpoint, proxy=None, max_size=None, max_queue=None, compression=None) as socket:
                    page = Page(socket)
                    size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
                    page.call("Emulation.setDeviceMetricsOverride", **size)
                    page.call("Page.navigate", url=address)
                    yield page
            finally:
                process.terminate()
