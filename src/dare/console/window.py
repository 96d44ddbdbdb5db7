"""One open page: its requests, and the news that is pushed to it.

Nothing is queued. Each task sends the newest state when the page can take it, so a slow page only skips ahead.
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from starlette.websockets import WebSocket, WebSocketDisconnect

from dare.console import messages
from dare.console.bulletin import Bulletin
from dare.console.failures import reason_for
from dare.console.hub import Hub
from dare.console.messages import HeldProbe, Json, ViewRequest, pack
from dare.console.overview import Overview
from dare.console.previews import render
from dare.errors import DareError
from dare.store.snapshot import Snapshot

_NEWS_EVERY_S = 1 / 120
_STATUS_EVERY_S = 0.25
"""A source that loses its connection falls silent, so its status is also asked for."""
_PATIENT_EVERY_S = 1.5
_OVERVIEW_REST_RATIO = 4
"""An overview reads every frame's pose. On a large exam that grows, that must not take a core from previews."""
_LONGEST_REST_S = 3.0
_Maker = Callable[[], bytes | None]


class Window:
    def __init__(self, hub: Hub, socket: WebSocket) -> None:
        self._hub, self._socket = hub, socket
        self._bulletin, self._overview = Bulletin(hub), Overview(hub)
        self._views: asyncio.Queue[ViewRequest] = asyncio.Queue(1)
        self._maps: asyncio.Queue[_Maker] = asyncio.Queue(1)
        self._news_due = asyncio.Event()
        self._methods = {hub.method}

    async def run(self) -> None:
        loop = asyncio.get_running_loop()

        def wake() -> None:
            if not self._news_due.is_set():
                loop.call_soon_threadsafe(self._news_due.set)

        await self._socket.accept()
        self._hub.listeners.add(wake)
        try:
            async with asyncio.TaskGroup() as tasks:
                for work in (self._push_news, self._listen, self._answer_views, self._push_patient, self._answer_maps):
                    tasks.create_task(work())
        except* WebSocketDisconnect:
            pass
        finally:
            self._hub.listeners.discard(wake)
            if self._steering:
                self._hub.hand_steering_to(None)

    @property
    def _steering(self) -> bool:
        return self._hub.steering is self

    @property
    def _snapshot(self) -> Snapshot:
        """What the page's frame numbers refer to."""
        return self._bulletin.snapshot or self._hub.exam.snapshot

    async def _listen(self) -> None:
        while (received := await self._socket.receive())["type"] == "websocket.receive":
            try:
                await self._take(messages.parse(received.get("text")))
            except Exception as error:
                await self._send(_complaint(error))
        raise WebSocketDisconnect

    async def _take(self, message: Json) -> None:
        hub = self._hub
        match message["type"]:
            case "view":
                self._take_view(ViewRequest.parse(message))
            case "hold":
                self._steer(HeldProbe.parse(message))
                await self._send(pack({"type": "held"}))
            case "take_steering":
                if messages.field(message, "from_others", bool) or hub.steering is None:
                    hub.hand_steering_to(self)
            case "coverage":
                depth_mm, hold_still = messages.number(message, "depth_mm"), messages.field(message, "hold_still", bool)
                _replace(self._maps, partial(self._overview.coverage, depth_mm, hold_still))
            case "rebuild":
                hub.rebuild(messages.method_in(message), voxel_mm=messages.number(message, "voxel_mm"))
            case "start_afresh" if hub.site:
                await asyncio.to_thread(hub.start_afresh)
            case "keep":
                await asyncio.to_thread(hub.keepsake.keep, messages.field(message, "text", str))
            case "site" if hub.site:
                hub.site.configure(message)
                hub.changed()
            case _:
                raise DareError("The console does not take this type of message.")

    def _take_view(self, request: ViewRequest) -> None:
        methods = {pane.method for pane in request.panes}
        if methods != self._methods:
            self._methods = methods
            self._news_due.set()
        for method in methods:
            self._hub.keep_up(method)
        _replace(self._views, request)
        self._steer(request.probe)

    def _steer(self, probe: HeldProbe) -> None:
        if self._hub.site and self._steering and len(self._snapshot):
            self._hub.site.steer(probe.probe_to_world(self._snapshot))

    async def _answer_views(self) -> None:
        while request := await self._views.get():
            await self._make_and_send(partial(render, request, self._snapshot, self._hub.builds))

    async def _answer_maps(self) -> None:
        while True:
            await self._send_overview(await self._maps.get())

    async def _push_patient(self) -> None:
        while True:
            sent = await self._send_overview(self._overview.changed_patient)
            await asyncio.sleep(_PATIENT_EVERY_S if sent else _STATUS_EVERY_S)

    async def _send_overview(self, make: _Maker) -> bool:
        started = time.monotonic()
        sent = await self._make_and_send(make)
        await asyncio.sleep(min(_OVERVIEW_REST_RATIO * (time.monotonic() - started), _LONGEST_REST_S))
        return sent

    async def _make_and_send(self, make: _Maker) -> bool:
        """Returns whether there was a message. It is made in a thread, and a failure costs only that message."""
        try:
            message = await asyncio.to_thread(make)
        except Exception as error:
            message = _complaint(error)
        if message:
            await self._send(message)
        return message is not None

    async def _push_news(self) -> None:
        await self._send(self._bulletin.greeting())
        while True:
            self._news_due.clear()
            for message in self._bulletin.gather(self._methods, self._steering):
                await self._send(message)
            await asyncio.sleep(_NEWS_EVERY_S)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._news_due.wait(), _STATUS_EVERY_S)

    async def _send(self, message: bytes) -> None:
        try:
            await self._socket.send_bytes(message)
        except RuntimeError as error:  # Another of the tasks has met the end of the socket first.
            raise WebSocketDisconnect from error


def _complaint(error: Exception) -> bytes:
    return pack({"type": "error", "message": reason_for(error)})


def _replace(slot: asyncio.Queue[Any], item: object) -> None:
    """The newest request wins."""
    if slot.full():
        slot.get_nowait()
    slot.put_nowait(item)
