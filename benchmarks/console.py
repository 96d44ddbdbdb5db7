"""The console in headless Chromium: from a mouse event to its painted image, and images a second, while dragging.

A mouse is played at 125 Hz through Chromium's input pipeline, without waiting for the page. Every event counts,
from its own time stamp to the end of painting the first frame whose image includes it. The server runs in its own
process on the CPU. The exam is the simulated phantom along the standard path, so that the skin is felt and the patient
followed as in real use, and the site's 500x500 frames join it.
"""

import multiprocessing
import threading
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks import workload
from benchmarks.chromium import chromium_at
from benchmarks.table import Row
from dare import Sweep
from dare.live.replay import Replay
from dare.simulation import Scanner, Transducer

MOUSE_HZ = 125
TRIALS = (
    (1920, 1080, None, "shift", False),
    (1366, 768, 0, "shift", False),
    (1366, 768, 0.5, "shift", False),
    (1366, 768, 2, "shift", False),
    (1920, 1080, 1, "shift", False),
    (1920, 1080, 0.2, "tilt", False),
    (1920, 1080, 0.3, "shift", True),
)
"""The window's width and height, the round trip to the site if there is one, what a drag does, and whether the site is
a replayed scanner, whose frames come over OpenIGTLink."""
TOOLS = {"shift": "slide and sweep", "tilt": "rock and fan"}

WATCH = """(async () => {
  const { live, preview } = await import("./main.js");
  const log = (window.log = { inputs: [], includes: {}, painted: [], live: [], pose: null });
  addEventListener("pointerrawupdate", (event) => {
    if (event.buttons) log.inputs.push(...event.getCoalescedEvents().map((each) => each.timeStamp));
  }, true);
  const send = WebSocket.prototype.send;
  WebSocket.prototype.send = function (text) {
    send.call(this, text);
    const { type, id, image_to_world } = JSON.parse(text);
    if (type === "view") [log.includes[id], log.pose] = [log.inputs.length, image_to_world];
  };
  // A message posted from an animation frame is delivered once that frame has been painted.
  const afterPaint = new MessageChannel();
  afterPaint.port1.onmessage = ({ data }) => log.painted.push([data, performance.now()]);
  live.shown.listen(() => log.live.push(performance.now()));
  let newest = null;
  preview.shown.listen(({ id }) => {
    if (newest === null) requestAnimationFrame(() => (afterPaint.port2.postMessage(newest), (newest = null)));
    newest = log.includes[id] ?? 0;
  });
})()"""
READ_PIXELS = """document.querySelector("#panes .pixels").getContext("2d").getImageData(0, 0, 500, 500).data
  .filter((_, index) => index % 4 === 0).join()"""


def phantom_scanner():
    return Scanner(transducer=Transducer(width_mm=40, depth_mm=40, pixel_mm=workload.PIXEL_MM))


def phantom_sweep(frames_file, every=1):
    frames = np.load(frames_file)
    poses = workload.poses_at(np.linspace(0, 1, len(frames)))[::every]
    return Sweep(frames[::every], poses, np.arange(len(poses)) / 30)


def serve(pipe, frames_file, delay_s, scanner_at):
    """Sends its address, then answers each pose with the right image, until it is sent None."""
    import gc

    from dare import Volume
    from dare.console.hub import Hub
    from dare.console.remote import PlusSite
    from dare.console.server import Console
    from dare.console.simulated import SimulatedSite
    from dare.store.exam import Exam

    def answer():
        while (pose := pipe.recv()) is not None:
            volume.refresh()
            pipe.send(volume.reslice(pose, workload.SHAPE).image)
        console.stop()

    exam = Exam()
    exam.append(phantom_sweep(frames_file))
    volume = Volume(exam, device="cpu")
    site = None if delay_s is None else SimulatedSite(exam, phantom_scanner(), delay_s)
    if scanner_at:
        site = PlusSite(scanner_at, exam, mask=None)
    with Console() as console, Hub(exam, "standard workload", device="cpu", site=site) as hub:
        hub.keep_up("adaptive").settled.wait()
        gc.freeze()
        threading.Thread(target=answer, daemon=True).start()
        pipe.send(console.address)
        console.serve(hub)


def drag(page, seconds, phase):
    """Drag along a path that does not repeat, so that the exam keeps growing."""
    box = page.evaluate("document.querySelector('#panes .field').getBoundingClientRect().toJSON()")

    def mouse(kind, t):
        x = box["x"] + box["width"] / 2 + 0.08 * box["height"] * np.sin((2.3 + phase) * t)
        y = box["y"] + box["height"] * (0.5 + 0.3 * np.sin(1.4 * t))
        page.post("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", buttons=int(kind != "mouseReleased"))

    page.evaluate("document.body.dispatchEvent(new KeyboardEvent('keydown', { code: 'Home', bubbles: true }))")
    mouse("mousePressed", 0)
    time.sleep(0.2)
    page.evaluate("void Object.assign(log, { inputs: [], includes: {}, painted: [], live: [] })")
    start, times_s = time.perf_counter(), np.arange(1, seconds * MOUSE_HZ) / MOUSE_HZ
    for t in times_s:
        time.sleep(max(0, start + t - time.perf_counter()))
        mouse("mouseMoved", t)
    mouse("mouseReleased", times_s[-1])
    time.sleep(0.5)
    page.wait_for("log.painted.at(-1)?.[0] === log.inputs.length")
    log = page.evaluate("log")
    inputs_ms, (includes, painted_ms) = np.array(log["inputs"]), np.array(log["painted"]).T
    assert len(inputs_ms) > 0.9 * len(times_s), "the page did not see the mouse"
    shown_by = np.searchsorted(includes, np.arange(len(inputs_ms)), side="right")
    rate_hz = 1e3 * len(set(shown_by)) / (painted_ms[shown_by[-1]] - inputs_ms[0])
    # In the second half, every live frame answers a pose of this drag.
    live_hz = np.histogram(log["live"], [np.median(inputs_ms), inputs_ms[-1]])[0][0] / (seconds / 2)
    return painted_ms[shown_by] - inputs_ms, rate_hz, live_hz


def check_image(page, pipe):
    """Frames that are still on their way change the exam for a while."""
    page.evaluate("marking.click()")
    for _ in range(60):
        time.sleep(0.5)
        pipe.send(page.evaluate("log.pose"))
        shown, right = np.array(page.evaluate(READ_PIXELS).split(","), int), pipe.recv().ravel()
        if (right > 0).mean() > 0.5 and (shown == right)[right > 0].all():
            return
    raise AssertionError("the page shows the wrong image")


def measure(frames_file, seconds, width, height, delay_s, tool="shift", replayed=False):
    replay = Replay(phantom_sweep(frames_file, every=2), 0, delay_s=delay_s, loop=True) if replayed else None
    context = multiprocessing.get_context("spawn")
    pipe, servers_end = context.Pipe()
    server = context.Process(
        target=serve, args=(servers_end, frames_file, delay_s, replay and str(replay.address)), daemon=True
    )
    server.start()
    servers_end.close()
    try:
        with chromium_at(pipe.recv(), width, height) as page:
            page.wait_for("document.querySelector('#panes .pixels:not([hidden])') !== null")
            page.evaluate(WATCH)
            if delay_s is not None:
                page.wait_for("log.live.length > 0")
            page.evaluate(f"document.querySelector('#tools [value={tool}]').click()")
            drag(page, min(2, seconds), -1)
            result = drag(page, seconds, 0)
            if replay:
                replay.close()  # The exam must stop growing for its image to be checked.
            check_image(page, pipe)
            return result
    finally:
        if server.is_alive():
            pipe.send(None)
        server.join()


def rows(frames=1200, seconds=6, trials=TRIALS):
    with TemporaryDirectory() as folder:
        np.save(
            frames_file := Path(folder, "frames.npy"),
            phantom_scanner().frames(workload.poses_at(np.linspace(0, 1, frames))),
        )
        results = [measure(frames_file, seconds, *trial) for trial in trials]
    for (width, height, delay_s, tool, replayed), (latencies_ms, rate_hz, live_hz) in zip(trials, results, strict=True):
        site = "no live site" if delay_s is None else f"{delay_s:g} s round trip"
        site = "a replayed scanner" if replayed else site
        case = f"Console, {width}x{height}, {TOOLS[tool]}, {site}"
        note = f"median {np.median(latencies_ms):.1f} ms, of {len(latencies_ms)} events"
        yield Row(f"{case}: input to painted, 95th percentile", np.percentile(latencies_ms, 95), "ms", 33, note=note)
        yield Row(f"{case}: images while dragging", rate_hz, "/s", at_least=50, note=f"and {live_hz:.0f} live")


if __name__ == "__main__":
    for row in rows():
        print(row)
