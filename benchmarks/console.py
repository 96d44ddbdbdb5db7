"""The console in headless Chromium: from a mouse event to its painted image, and images a second, while dragging.

A mouse is played at 125 Hz through Chromium's input pipeline, without waiting for the page. Every event counts,
from its own time stamp to the end of painting the first frame whose image includes it. The server runs in its own
process on the CPU, and the simulated site draws 500x500 frames that join the exam.
"""

import asyncio
import multiprocessing
import shutil
import threading
import time

import numpy as np
from playwright.async_api import async_playwright

from benchmarks import workload
from benchmarks.table import Row

MOUSE_HZ = 125

WATCH = """async () => {
  const { preview } = await import("./main.js");
  const log = (window.log = { inputs: [], includes: {}, painted: [], pose: null });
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
  let newest = null;
  preview.shown.listen(({ id }) => {
    if (newest === null) requestAnimationFrame(() => (afterPaint.port2.postMessage(newest), (newest = null)));
    newest = log.includes[id] ?? 0;
  });
}"""
READ_PIXELS = """(canvas) => canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data
  .filter((_, index) => index % 4 === 0).join()"""


def serve(pipe, frames):
    """Sends its address, then answers each pose with the right image, until it is sent None."""
    import gc

    from dare import Volume
    from dare.console.hub import Hub
    from dare.console.server import Console
    from dare.console.simulated import SimulatedSite
    from dare.simulation import Scanner, Transducer
    from dare.store.exam import Exam

    def answer():
        while (pose := pipe.recv()) is not None:
            volume.refresh()
            pipe.send(volume.reslice(pose, workload.SHAPE).image)
        console.stop()

    exam = Exam()
    exam.append(workload.standard_sweep(frames))
    volume = Volume(exam, device="cpu")
    scanner = Scanner(transducer=Transducer(width_mm=40, depth_mm=40, pixel_mm=workload.PIXEL_MM))
    scanner.frame(exam.snapshot.image_to_world[0])
    with Console() as console, Hub(exam, "standard workload", device="cpu", site=SimulatedSite(exam, scanner)) as hub:
        hub.keep_up("adaptive").settled.wait()
        gc.freeze()
        threading.Thread(target=answer, daemon=True).start()
        pipe.send(console.address)
        console.serve(hub)


async def drag(page, seconds, phase):
    """Slide and sweep along a path that does not repeat, so that the exam keeps growing."""
    box = await page.locator("#panes .field").first.bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    devtools = await page.context.new_cdp_session(page)
    await page.keyboard.press("Home")
    await page.mouse.move(x, y)
    await page.mouse.down()
    await page.evaluate("Object.assign(log, { inputs: [], includes: {}, painted: [] })")
    start, sent = time.perf_counter(), []
    for t in np.arange(1, seconds * MOUSE_HZ) / MOUSE_HZ:
        await asyncio.sleep(start + t - time.perf_counter())
        place = {
            "x": x + 0.08 * box["height"] * np.sin((2.3 + phase) * t),
            "y": y + 0.3 * box["height"] * np.sin(1.4 * t),
        }
        event = {"type": "mouseMoved", "button": "left", "buttons": 1, **place}
        sent.append(asyncio.ensure_future(devtools.send("Input.dispatchMouseEvent", event)))
    await asyncio.gather(*sent)
    await page.wait_for_function("() => log.painted.at(-1)?.[0] === log.inputs.length")
    await page.mouse.up()
    log = await page.evaluate("log")
    inputs_ms, (includes, painted_ms) = np.array(log["inputs"]), np.array(log["painted"]).T
    assert len(inputs_ms) > 0.9 * len(sent), "the page did not see the mouse"
    shown_by = np.searchsorted(includes, np.arange(len(inputs_ms)), side="right")
    return painted_ms[shown_by] - inputs_ms, 1e3 * len(set(shown_by)) / (painted_ms[shown_by[-1]] - inputs_ms[0])


async def check_image(page, pipe, delay_s):
    await page.uncheck("#marking")
    await asyncio.sleep(delay_s + 1)
    pipe.send(await page.evaluate("log.pose"))
    shown = np.array((await page.locator("#panes .pixels").first.evaluate(READ_PIXELS)).split(","), int)
    right = pipe.recv().ravel()
    assert (right > 0).mean() > 0.5 and (shown == right)[right > 0].all(), "the page shows the wrong image"
    await page.check("#marking")


async def measure(pipe, trials, seconds):
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])))
    address, results = pipe.recv(), []
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=program)
        page = await browser.new_page()
        await page.goto(address)
        await page.locator("#panes .pixels").first.wait_for()
        await page.evaluate(WATCH)
        for number, (width, height, delay_s) in enumerate(trials):
            await page.set_viewport_size({"width": width, "height": height})
            await page.fill("#delay", f"{delay_s:g}")
            await page.locator("#delay").blur()
            await drag(page, min(1, seconds), -1)
            results.append(await drag(page, seconds, 0.37 * number))
            await check_image(page, pipe, delay_s)
        await browser.close()
    return results


def rows(frames=1200, seconds=8, trials=((1366, 768, 0), (1366, 768, 0.5), (1366, 768, 2), (1920, 1080, 1))):
    context = multiprocessing.get_context("spawn")
    pipe, servers_end = context.Pipe()
    server = context.Process(target=serve, args=(servers_end, frames), daemon=True)
    server.start()
    servers_end.close()
    try:
        results = asyncio.run(measure(pipe, trials, seconds))
    finally:
        if server.is_alive():
            pipe.send(None)
        server.join()
    for (width, height, delay_s), (latencies_ms, rate_hz) in zip(trials, results, strict=True):
        case = f"Console, {width}x{height}, {delay_s:g} s round trip"
        note = f"median {np.median(latencies_ms):.1f} ms, of {len(latencies_ms)} events"
        yield Row(f"{case}: input to painted, 95th percentile", np.percentile(latencies_ms, 95), "ms", 33, note=note)
        yield Row(f"{case}: images while dragging", rate_hz, "/s", at_least=50)


if __name__ == "__main__":
    for row in rows():
        print(row)
