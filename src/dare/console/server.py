"""The web server: the static page and one socket, on loopback, behind the guard."""

import mimetypes
import re
import secrets
import socket
import sys
from collections.abc import Sequence
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.routing import BaseRoute, Mount, WebSocketRoute
from starlette.staticfiles import StaticFiles
from starlette.websockets import WebSocket

from dare.console.guard import LOOPBACK, Guard
from dare.console.hub import Hub
from dare.console.messages import MAX_REQUEST_BYTES
from dare.console.window import Window
from dare.errors import DareError

_PAGE = Path(__file__).with_name("static")
_SWITCH_INTERVAL_S = 0.0005
"""Python's default lets a background thread hold up each step of a preview for 5 ms."""


class Console:
    """Claims its port at once, so that a taken one is reported before a long read. Port 0 takes a free one.

    `routes` are served behind the same guard, ahead of the page's own.
    """

    def __init__(self, port: int = 0, token: str | None = None, routes: Sequence[BaseRoute] = ()) -> None:
        if token is not None and not re.fullmatch(r"[\w-]{20,200}", token, re.ASCII):
            raise DareError("DARE_TOKEN must be 20 to 200 letters, digits, - or _.\nUnset it to get a random one.")
        self._token = token or secrets.token_urlsafe(24)
        try:
            self._listener = socket.create_server((LOOPBACK, port))
        except OSError as error:
            raise DareError(
                f"Cannot listen on port {port}: {error.strerror}.\nChoose another --port, or leave it out."
            ) from error
        self.port: int = self._listener.getsockname()[1]
        self.address = f"http://{LOOPBACK}:{self.port}/{self._token}/"
        # Windows takes types from its registry, where .js can be plain text, which browsers refuse to run.
        mimetypes.add_type("text/javascript", ".js")
        routes = [
            *routes,
            WebSocketRoute("/socket", self._converse),
            Mount("/", StaticFiles(directory=_PAGE, html=True)),
        ]
        self._guard = Guard(Starlette(routes=[Mount(f"/{self._token}", routes=routes)]), self._token, self.port)
        self._server = uvicorn.Server(
            uvicorn.Config(
                self._guard,
                lifespan="off",
                log_config=None,
                access_log=False,
                proxy_headers=False,
                server_header=False,
                ws_max_size=MAX_REQUEST_BYTES,
                ws_per_message_deflate=False,
                timeout_graceful_shutdown=2,
            )
        )

    def __enter__(self) -> "Console":
        return self

    def __exit__(self, *_: object) -> None:
        self._listener.close()

    def single_use_address(self) -> str:
        return f"http://{LOOPBACK}:{self.port}/{self._guard.issue_ticket()}"

    def serve(self, hub: Hub) -> None:
        """Answer pages until Ctrl-C or `stop`."""
        self._hub = hub
        usual_s = sys.getswitchinterval()
        sys.setswitchinterval(_SWITCH_INTERVAL_S)
        try:
            self._server.run([self._listener])
        finally:
            sys.setswitchinterval(usual_s)

    def stop(self) -> None:
        self._server.should_exit = True

    async def _converse(self, websocket: WebSocket) -> None:
        await Window(self._hub, websocket).run()
