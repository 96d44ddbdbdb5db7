"""A small exam whose right image is known at any pose, a server for it, and ways to read the page."""

import json
import re
import threading
import time
from contextlib import contextmanager

import numpy as np
from PIL import Image
from playwright.sync_api import expect
from websockets.sync.client import connect

import dare
from dare.console.hub import Hub
from dare.console.server import Console
from dare.console.sources import Site, SourceStatus
from dare.live.shown import ShownFrame
from dare.store.exam import Exam

SHAPE = (60, 80)
PIXEL_MM = np.array([0.25, 0.3])
FACE_PX = (39.5, 0)
HOME = 40
"""The middle frame, at z = 0."""


def tissue(points_mm):
    """A smooth echo level that differs along every axis."""
    x, y, z = np.moveaxis(points_mm, -1, 0)
    return 128 + 40 * np.sin(x / 1.5) + 40 * np.sin(y / 1.7 + 1) + 40 * np.sin(z / 2 + x / 6)


def seen_at(image_to_world, shape=SHAPE):
    rows, columns = np.indices(shape)
    pixels = np.stack([columns, rows, 0 * rows, 0 * rows + 1], axis=-1)
    return tissue(pixels @ np.asarray(image_to_world)[:3].T)


def straight_poses(z_mm):
    poses = np.tile(np.diag([*PIXEL_MM, 1, 1]), (len(z_mm), 1, 1))
    poses[:, 0, 3], poses[:, 2, 3] = -FACE_PX[0] * PIXEL_MM[0], z_mm
    return poses


def sweep_through(poses, **options):
    return dare.Sweep(np.array([seen_at(pose) for pose in poses]).round().astype(np.uint8), poses, **options)


def exam_of(*sweeps):
    exam = Exam()
    for sweep in sweeps:
        exam.append(sweep)
    return exam


def small_exam(**options):
    return exam_of(sweep_through(straight_poses(np.linspace(-10, 10, 81)), **options))


@contextmanager
def serving(exam, title="exam.dare", *, port=0, token=None, routes=(), **options):
    with Console(port, token, routes) as console, Hub(exam, title, device="cpu", **options) as hub:
        console.hub = hub
        thread = threading.Thread(target=console.serve, args=[hub])
        thread.start()
        try:
            yield console
        finally:
            console.stop()
            thread.join()


class StubSite(Site):
    """Shows the frames that a test gives it, and notes the poses that it is sent."""

    def __init__(self, **status):
        self._status, self.poses = SourceStatus(name="site", connected=True, steerable=True, **status), []
        self._show = self._on_frame(lambda: None)

    @contextmanager
    def running(self, changed):
        self._show = self._on_frame(changed)
        yield

    def status(self):
        return self._status

    def steer(self, probe_to_world):
        self.poses.append(probe_to_world)

    def show(self, pixels, image_to_world, mask=None, probe=None):
        probe = probe or dare.Probe(face_px=FACE_PX)
        self._show(
            ShownFrame(pixels=pixels, mask=mask, probe=probe, image_to_world=image_to_world, as_of_s=time.monotonic())
        )


def out_of_place(page, may_scroll=None):
    """The text of each part of the page that its contents overflow."""
    parts = {
        "html",
        "header",
        "aside",
        ".heading",
        ".heading h2.warning",
        ".footing",
        ".legend",
        "#figures",
        "#site-controls",
        "#directions",
    }
    overflowing = """(all) => all.filter((e) => e.scrollWidth > e.clientWidth || e.scrollHeight > e.clientHeight)
        .map((e) => e.innerText)"""
    return page.locator(", ".join(parts - {may_scroll})).evaluate_all(overflowing)


def open_socket(console, **options):
    return connect(console.address.replace("http", "ws") + "socket", proxy=None, max_size=None, **options)


def receive(socket, kind, where=lambda _: True):
    """The next message of a type: (header, payload)."""
    while True:
        data = socket.recv(timeout=120)
        end = 4 + int.from_bytes(data[:4], "little")
        header = json.loads(data[4:end])
        if header["type"] == kind and where(header):
            return header, np.frombuffer(data, np.uint8, offset=end)


def receive_view(socket, shape=SHAPE, where=lambda _: True):
    """The first pane's image, and each pixel's kind."""
    header, payload = receive(socket, "view", where)
    runs = payload[: 4 * header["panes"][0]["runs"]].view("<u4").astype(int)
    kinds = np.repeat(runs % 4, np.diff(runs // 4, prepend=0))
    return payload[4 * len(runs) :].reshape(shape), kinds.reshape(shape)


def view_request(pose, method="adaptive", **fields):
    panes = [{"method": method, "options": {}}]
    return {"type": "view", "id": 1, "like": 0, "image_to_world": pose.tolist(), "panes": panes, **fields}


_LAST_REQUEST = """
const send = WebSocket.prototype.send;
WebSocket.prototype.send = function (text) {
  if (JSON.parse(text).type === "view") window.asked = JSON.parse(text);
  send.call(this, text);
};
"""


class Sonographer:
    """Someone at the page, who sees the pose that it asks for and the pixels that it paints."""

    def __init__(self, page):
        self.page, self.faults, self.requests = page, [], []
        page.set_default_timeout(120_000)
        page.add_init_script(_LAST_REQUEST)
        page.on("pageerror", lambda error: self.faults.append(error.stack))
        page.on("request", lambda request: self.requests.append(request.url))

    def open(self, address):
        self.page.goto(address)
        self.settle()

    def settle(self):
        """Wait until the preview is on screen, and is the answer to the newest request."""
        self.page.locator("#panes .pixels").first.wait_for()
        self.page.evaluate("import('./main.js').then(({ preview }) => void (window.preview = preview))")
        self.page.wait_for_function("() => preview.upToDate")

    def pose(self):
        self.settle()
        return np.array(self.page.evaluate("asked.image_to_world"), float)

    def colours(self, canvas="#panes .pixels", nth=0):
        read = "(c) => [c.height, c.width, c.getContext('2d').getImageData(0, 0, c.width, c.height).data.join()]"
        rows, columns, values = self.page.locator(canvas).nth(nth).evaluate(read)
        return np.array(values.split(","), int).reshape(rows, columns, 4)[..., :3]

    def drag(self, right, down, button="left"):
        box = self.page.locator("#panes .field").first.bounding_box()
        x, y = round(box["x"] + box["width"] / 2), round(box["y"] + box["height"] / 2)
        self.page.mouse.move(x, y)
        self.page.mouse.down(button=button)
        self.page.mouse.move(x + right, y + down, steps=2)
        self.page.mouse.up(button=button)

    def tap(self, code, times=1):
        """Down and up in one go: on a busy machine, a real press could last long enough to glide."""
        tap = """([code, times]) => {
          for (let n = 0; n < times; n++) for (const type of ["keydown", "keyup"])
            document.body.dispatchEvent(new KeyboardEvent(type, { code, bubbles: true }));
        }"""
        self.page.evaluate(tap, [code, times])

    def type_reading(self, name, value):
        field = self.page.get_by_label(re.compile(f"^{name} in"))
        field.fill(str(value))
        field.press("Enter")

    def expect_readings(self, **readings):
        """Those that are not named are 0."""
        for name in ("Slide", "Sweep", "Compress", "Rock", "Fan", "Rotate"):
            expect(self.page.get_by_label(re.compile(f"^{name} in"))).to_have_value(readings.get(name.lower(), "0.0"))

    def picture_box(self):
        return self.page.locator("#panes .pixels").first.bounding_box()

    def drag_between(self, start, end):
        self.page.mouse.move(*start)
        self.page.mouse.down()
        self.page.mouse.move(*end, steps=2)
        self.page.mouse.up()

    def snapshot(self):
        """Its facts and its pixels."""
        with self.page.expect_download() as download:
            self.page.click("#snapshot")
        with Image.open(download.value.path()) as picture:
            return json.loads(picture.text["dare"]), np.asarray(picture.convert("RGB"))

    def set_slider(self, selector, value):
        self.page.locator(selector).first.fill(str(value))
