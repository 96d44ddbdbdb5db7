"""One open page: its requests, and the news that is pushed to it.

Nothing is queued. Each task sends the newest state when the page can take it, so a slow page only skips ahead.
"""

import asyncio
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from starlette.websockets import WebSocket, WebSocketDisconnect

from dare.console import messages
from dare.console.coverage import coverage_at
from dare.console.hub import Hub
from dare.console.messages import Json, ViewRequest, pack
from dare.console.picture import describe, picture_of
from dare.console.previews import render
from dare.console.sources import LiveFrame
from dare.errors import DareError
from dare.geometry import probe_to_world
from dare.methods import METHODS
from dare.store.snapshot import Snapshot

_NEWS_EVERY_S = 1 / 120
_STATUS_EVERY_S = 0.25
"""A source that loses its connection falls silent, so its status is also asked for."""
_COVERAGE_REST_RATIO = 4
"""Each map reads every frame's pose. On a large exam that grows, maps must not take a core from previews."""


class Session:
    def __init__(self, hub: Hub, socket: WebSocket) -> None:
        self._hub, self._socket = hub, socket
        self._views: asyncio.Queue[ViewRequest] = asyncio.Queue(1)
        self._depths_mm: asyncio.Queue[float] = asyncio.Queue(1)
        self._news = asyncio.Event()
        self._methods = {hub.method}
        self._told: dict[str, Any] = {}

    async def run(self) -> None:
        loop = asyncio.get_running_loop()

        def wake() -> None:
            if not self._news.is_set():
                loop.call_soon_threadsafe(self._news.set)

        await self._socket.accept()
        self._hub.listeners.add(wake)
        try:
            async with asyncio.TaskGroup() as tasks:
                for work in (self._push_news, self._listen, self._answer_views, self._answer_coverage):
                    tasks.create_task(work())
        except* WebSocketDisconnect:
            pass
        finally:
            self._hub.listeners.discard(wake)

    async def _listen(self) -> None:
        while (received := await self._socket.receive())["type"] == "websocket.receive":
            try:
                self._take(messages.parse(received.get("text")))
            except DareError as error:
                await self._send(pack({"type": "error", "message": str(error)}))
        raise WebSocketDisconnect

    def _take(self, message: Json) -> None:
        hub = self._hub
        match message["type"]:
            case "view":
                self._take_view(ViewRequest.parse(message, len(hub.exam.snapshot.segments)))
            case "coverage" if len(hub.exam.snapshot):
                _replace(self._depths_mm, messages.number(message, "depth_mm"))
            case "site" if hub.site:
                hub.site.configure(message)
                hub.changed()
            case _:
                raise DareError("The message's type must be view, coverage (given frames) or site (given a site).")

    def _take_view(self, request: ViewRequest) -> None:
        methods = {pane.method for pane in request.panes}
        if methods != self._methods:
            self._methods = methods
            self._news.set()
        for method in methods:
            self._hub.keep_up(method)
        _replace(self._views, request)
        if self._hub.site:
            face_px = self._hub.exam.snapshot.segments[request.segment].probe.face_px
            self._hub.site.steer(probe_to_world(request.image_to_world, face_px), time.monotonic())

    async def _answer_views(self) -> None:
        while request := await self._views.get():
            segment = self._hub.exam.snapshot.segments[request.segment]
            await self._send(await asyncio.to_thread(render, request, segment, self._hub.builds))

    async def _answer_coverage(self) -> None:
        while True:
            depth_mm = await self._depths_mm.get()
            patient = self._hub.patient_to_world()
            assert patient is not None
            started = time.monotonic()
            found = await asyncio.to_thread(coverage_at, self._hub.exam.snapshot, patient, depth_mm)
            header = {"shape": found.cells.shape, "corner_mm": found.corner_mm, "cell_mm": found.cell_mm}
            await self._send(pack({"type": "coverage", "depth_mm": depth_mm, **header}, found.cells))
            await asyncio.sleep(_COVERAGE_REST_RATIO * (time.monotonic() - started))

    async def _push_news(self) -> None:
        hub = self._hub
        hello = {
            "title": hub.title,
            "method": hub.method,
            "methods": [*METHODS],
            "first_live_pass": hub.first_live_pass,
        }
        await self._send(pack({"type": "hello", **hello}))
        while True:
            self._news.clear()
            for message in self._gather_news():
                await self._send(message)
            await asyncio.sleep(_NEWS_EVERY_S)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._news.wait(), _STATUS_EVERY_S)

    def _gather_news(self) -> Iterator[bytes]:
        hub, told = self._hub, self._told
        if (snapshot := hub.exam.snapshot) is not told.get("exam"):
            yield self._frames_since(told.get("exam"), snapshot)
            told["exam"] = snapshot
        status = {
            "type": "status",
            "builds": {method: hub.keep_up(method).status() for method in self._methods},
            "site": hub.site and hub.site.status(),
            "pose_source": hub.pose_source and hub.pose_source.status(),
        }
        if status != told.get("status"):
            yield pack(status)
            told["status"] = status
        if hub.pose_source and (pose := hub.pose_source.latest) is not None and pose is not told.get("pose"):
            yield pack({"type": "device", "pose": pose.tolist()})
            told["pose"] = pose
        if hub.site and (frame := hub.site.latest) and frame is not told.get("live"):
            yield _pack_live(frame, told.get("live"))
            told["live"] = frame

    def _frames_since(self, earlier: Snapshot | None, snapshot: Snapshot) -> bytes:
        """The segments and poses that the page lacks: then (N, 3, 4) float64 poses and (N,) int32 segments."""
        known = earlier if earlier is not None and snapshot.extends(earlier) else None
        first, first_segment = (0, 0) if known is None else (len(known), len(known.segments))
        patient = self._hub.patient_to_world()
        header = {
            "type": "frames",
            "first": first,
            "count": len(snapshot) - first,
            "first_segment": first_segment,
            "segments": [describe(segment) for segment in snapshot.segments[first_segment:]],
            "patient_to_world": None if patient is None else patient.tolist(),
        }
        return pack(header, snapshot.image_to_world[first:, :3], snapshot.segment_of[first:])

    async def _send(self, message: bytes) -> None:
        try:
            await self._socket.send_bytes(message)
        except RuntimeError as error:  # Another of the tasks has met the end of the socket first.
            raise WebSocketDisconnect from error


def _pack_live(frame: LiveFrame, earlier: LiveFrame | None) -> bytes:
    """Pixels and the segment are left out when the page has them already."""
    header: Json = {"type": "live", "image_to_world": frame.image_to_world.tolist()}
    if earlier is None or earlier.segment is not frame.segment:
        header["segment"] = describe(frame.segment)
    pixels = [] if earlier and earlier.pixels is frame.pixels else [picture_of(frame.segment).crop(frame.pixels)]
    return pack(header | {"age_s": time.monotonic() - frame.as_of_s}, *pixels)


def _replace(slot: asyncio.Queue[Any], item: object) -> None:
    """The newest request wins."""
    if slot.full():
        slot.get_nowait()
    slot.put_nowait(item)
