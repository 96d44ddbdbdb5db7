"""What the study adds to the console's server. All of it runs in the server's one loop, as steering does."""

from pathlib import Path

from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

import dare.console
from dare.console import messages
from dare.console.crop import crop_of
from dare.console.messages import HeldProbe, Json
from dare.errors import DareError
from dare.steering_study.plan import START, TIME_LIMIT_S
from dare.steering_study.sitting import Sitting
from dare.store.snapshot import Snapshot

_STATIC = Path(__file__).with_name("static")
_CONSOLE_PAGE = Path(dare.console.__file__).with_name("static") / "index.html"
_HEAD = '<link rel="stylesheet" href="study/steer.css"><script type="module" src="study/steer.js"></script>'


class StudyPage:
    """Give `routes` to the console, and call `show` before it serves."""

    def __init__(self) -> None:
        self.routes: list[BaseRoute] = [
            Route("/", self._page),
            Route("/study/round", self._round, methods=["GET", "POST"]),
            Route("/study/target", self._target),
            Mount("/study", StaticFiles(directory=_STATIC)),
        ]

    def show(self, sitting: Sitting, snapshot: Snapshot) -> None:
        self._sitting, self._snapshot = sitting, snapshot

    async def _page(self, _: Request) -> Response:
        page, parts = (path.read_text("utf-8") for path in (_CONSOLE_PAGE, _STATIC / "parts.html"))
        return HTMLResponse(page.replace("</head>", f"{_HEAD}</head>").replace("</main>", f"{parts}</main>"))

    async def _round(self, request: Request) -> Response:
        """The state of the round, after any "begin" or "end" that is posted."""
        try:
            if request.method == "POST":
                self._take(messages.parse((await request.body()).decode(errors="replace")))
        except DareError as error:
            return JSONResponse(self._state() | {"error": str(error)})
        return JSONResponse(self._state())

    def _take(self, message: Json) -> None:
        if messages.field(message, "index", int) != len(self._sitting.log.rounds):
            raise DareError("That round is over.")
        if message["type"] == "begin":
            self._sitting.begin()
        else:
            self._sitting.end(HeldProbe.parse(message).probe_to_world(self._snapshot))

    def _state(self) -> Json:
        sitting, task = self._sitting, self._sitting.current
        state: Json = {"index": len(sitting.log.rounds), "participant": sitting.log.participant, "done": task is None}
        if task is None:
            return state
        alike = [each for each in sitting.rounds if each.practice == task.practice]
        return state | {
            "number": 1 + sum(result.practice == task.practice for result in sitting.log.rounds),
            "count": len(alike),
            "practice": task.practice,
            "preview": task.preview,
            "round_trip_s": task.round_trip_s,
            "start": START.ravel().tolist(),
            "ready": sitting.ready,
            "running": sitting.running,
            "left_s": TIME_LIMIT_S - sitting.elapsed_s,
        }

    async def _target(self, _: Request) -> Response:
        if not self._sitting.running:
            return Response(status_code=404)
        return Response(crop_of(self._snapshot.segment(0)).of(self._sitting.target_image()).tobytes())
