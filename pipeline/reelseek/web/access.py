"""Check each request: its Host header, the page that asks, its token, and the size of what is sent."""

import re
import secrets
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from reelseek.errors import UsageError
from reelseek.web import limits
from reelseek.web.tokens import derive, own_token

SHORTEST_TOKEN = 16
MEDIA_PATH = re.compile(r"/api/videos/[^/]+/media")
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob:; media-src 'self' blob:; "
    "base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


@dataclass(frozen=True)
class Access:
    names: frozenset[str]
    exposed: bool  # other machines can reach the server
    token: str | None

    @staticmethod
    def of(
        host: str, address: str, allowed: Sequence[str], token: str | None, *, index: str = "", no_token: bool = False
    ) -> "Access":
        """Decide who may ask. `address` is what `host` resolved to, and `token` defaults to the user's for `index`."""
        if token is not None and not (len(token) >= SHORTEST_TOKEN and all("!" <= letter <= "~" for letter in token)):
            raise UsageError(f"REELSEEK_TOKEN must be {SHORTEST_TOKEN} or more ASCII characters, with no spaces")
        exposed = not ip_address(address).is_loopback
        if no_token and (exposed or allowed):  # another name for loopback means a proxy
            reaching = f"--host {host}" if exposed else "--allow-host"
            raise UsageError(f"--no-token is for loopback only, not for {reaching}")
        if no_token and token:
            raise UsageError("--no-token contradicts REELSEEK_TOKEN; leave out one of them")
        names = {"localhost", host, *allowed, *([socket.gethostname()] if exposed else [])}
        return Access(
            frozenset(map(_host_name, names)) - {""}, exposed, None if no_token else token or own_token(index)
        )

    @property
    def media_key(self) -> str | None:
        """Return the key that opens a video's file and nothing else, as a browser's player cannot send a header.

        A cookie would not do: browsers send it to every port of the host, and so to other users' servers.
        """
        return self.token and derive(self.token.encode(), "media")

    def knows(self, host: str) -> bool:
        """Check the Host header. A name could be pointed here by a stranger's DNS, which a bare address cannot."""
        name = _host_name(host)
        try:
            return name in self.names or ip_address(name).is_loopback or self.exposed
        except ValueError:  # it is another name, and no address
            return False

    def admits(self, request: HTTPConnection) -> bool:
        if self.token is None:
            return True
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            given, right = bearer, self.token
        elif self.media_key and MEDIA_PATH.fullmatch(request.scope["path"]):
            given, right = request.query_params.get("key", ""), self.media_key
        else:
            return False
        return secrets.compare_digest(given.encode(), right.encode())


def _host_name(host: str) -> str:
    try:
        return "" if "@" in host else urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


class Guard:
    """Refuses a request before a body is read. The page's own files hold no data, and need no token."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                (headers := MutableHeaders(scope=message)).update(HEADERS)
                headers.setdefault("Cache-Control", "private, no-cache")
            await send(message)

        app = self._app
        if scope["type"] == "http" and (refusal := self._refusal(HTTPConnection(scope))):
            status, reason = refusal
            app = JSONResponse({"error": reason}, status, {"WWW-Authenticate": "Bearer"} if status == 401 else None)
        await app(scope, receive, send_guarded)

    def _refusal(self, request: HTTPConnection) -> tuple[int, str] | None:
        headers = request.headers
        if not self._access.knows(headers.get("host", "")):
            return 400, "this server does not answer to that host name; start it with --allow-host NAME"
        if not request.scope["path"].startswith("/api/"):
            return None
        own = headers["host"]
        if headers.get("sec-fetch-site", "none") not in ("same-origin", "none") or (
            "sec-fetch-site" not in headers and headers.get("origin", own).rpartition("://")[2] != own
        ):
            return 403, "requests from other sites' pages are refused"
        if not self._access.admits(request):
            return 401, "this server needs the token that it printed, in the header `Authorization: Bearer TOKEN`"
        if "transfer-encoding" in headers:
            return 411, "a request's body needs a Content-Length"
        if int(headers.get("content-length", 0)) > limits.UPLOAD_BYTES:
            return 413, f"the upload is larger than the limit of {limits.UPLOAD_BYTES >> 20} MiB"
        return None
