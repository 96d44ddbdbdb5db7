"""Keeping patient images private: only this run's own page may talk to the server."""

import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse, RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

LOOPBACK = "127.0.0.1"
_REFUSAL = (
    "This is not the console's address. Open the whole of the one that `dare view` printed: each run has its own.\n"
)
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
        f"img-src 'self' http://{LOOPBACK}:* http://localhost:*; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_SIGN_OF_LIFE = "/icon.svg"
"""A page whose server has gone loads this from the next run, to check a pasted address before it goes there."""


class Guard:
    """Answers 403 unless the path starts with the token, and Host and Origin name this server.

    The token is in the path and not in a cookie, because a browser sends cookies to every port of a host.
    """

    def __init__(self, app: ASGIApp, token: str, port: int) -> None:
        self._app = app
        self._token = token
        self._ticket: str | None = None
        self._hosts = {f"{name}:{port}".removesuffix(":80") for name in (LOOPBACK, "localhost")}

    def issue_ticket(self) -> str:
        """A path that leads to the page once. A browser's command line, which others can read, gets this."""
        self._ticket = secrets.token_urlsafe(24)
        return self._ticket

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_privately(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                if scope["path"].endswith(_SIGN_OF_LIFE):
                    headers["Cross-Origin-Resource-Policy"] = "cross-origin"
            await send(message)

        app = self._app_for(scope)
        if app is None and scope["type"] == "websocket":
            await send({"type": "websocket.close"})  # Before the handshake, this is sent as a 403.
        else:
            await (app or PlainTextResponse(_REFUSAL, 403))(scope, receive, send_privately)

    def _app_for(self, scope: Scope) -> ASGIApp | None:
        headers = Headers(scope=scope)
        host = headers.get("host")
        if host not in self._hosts or any(origin != f"http://{host}" for origin in headers.getlist("origin")):
            return None
        key = scope["path"].removeprefix("/").partition("/")[0].encode()
        if secrets.compare_digest(key, self._token.encode()):
            return self._app
        if scope["type"] == "http" and self._ticket and secrets.compare_digest(key, self._ticket.encode()):
            self._ticket = None
            return RedirectResponse(f"/{self._token}/")
        return None
