"""Listen on an address, and serve an index until interrupted."""

import os
import socket
import threading
from collections.abc import Sequence
from contextlib import suppress

import uvicorn

from reelseek.errors import ReelseekError, UsageError
from reelseek.search.service import SearchService, grounding_model
from reelseek.tracks.search import SearchOptions
from reelseek.web.access import Access
from reelseek.web.app import create_app
from reelseek.web.forms import Query, Scope
from reelseek.web.view import View

SHUTDOWN_S = 2  # for requests under way when the server is stopped


class Server:
    """Serves an index. Whatever is wrong with the index, the model or the address is raised here, before `run`."""

    def __init__(
        self,
        folder: str,
        *,
        host: str,
        port: int,
        allow_host: Sequence[str],
        no_token: bool,
        ground: str | None,
        ground_top: int | None,
    ) -> None:
        self._service, grounding = SearchService(folder), SearchOptions(ground=ground, ground_top=ground_top)
        self._service.latest_root()
        if ground is not None:
            grounding_model(ground)
        self._socket = _listen(host, port)
        address, port = self._socket.getsockname()[:2]
        given = os.environ.get("REELSEEK_TOKEN") or None
        access = Access.of(host, address, allow_host, given, index=folder, no_token=no_token)
        self.made_token = None if given else access.token
        name = socket.gethostname() if address in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
        self.url = f"http://{name}:{port}/"
        self.link = self.url + (f"#token={self.made_token}" if self.made_token else "")
        app = create_app(self._service, access, grounding)
        self._config = uvicorn.Config(app, ws="none", log_level="warning", timeout_graceful_shutdown=SHUTDOWN_S)

    def run(self) -> None:
        threading.Thread(target=self._warm_up, daemon=True).start()
        with suppress(KeyboardInterrupt):
            uvicorn.Server(self._config).run([self._socket])

    def _warm_up(self) -> None:
        with suppress(Exception):  # the first search will meet the same, and tell it
            View(self._service).search(Query(q="a video"), Scope())


def _listen(host: str, port: int) -> socket.socket:
    if not 0 <= port <= 65535:
        raise UsageError(f"the port must be from 0 to 65535, not {port}")
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise ReelseekError(f"cannot listen on {host} port {port}: {cause}; try another --port or --host") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # else a body waits 40 ms behind its headers
    return listener
