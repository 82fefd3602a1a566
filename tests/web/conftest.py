import csv
import socket
import threading
from contextlib import ExitStack, contextmanager

import httpx
import pytest
import uvicorn
from playwright.sync_api import Browser

import reelseek
from counting import write_counting
from probes import wait_for
from reelseek.search.service import SearchService
from reelseek.tracks.search import SearchOptions
from reelseek.web.access import Access
from reelseek.web.app import create_app

MARKUP = "<img src=x onerror=alert(1)>'\"é"
TOKEN = "the-token-of-the-tests"


@contextmanager
def serving(index, access=None, **grounding):
    """A client of a real server on loopback. It carries the token, unless the test brings its own `access`."""
    headers = {} if access else {"Authorization": f"Bearer {TOKEN}"}
    app = create_app(
        SearchService(str(index.path)),
        access or Access.of("localhost", "127.0.0.1", [], TOKEN),
        SearchOptions(**grounding),
    )
    server = uvicorn.Server(uvicorn.Config(app, ws="none", log_level="warning", timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        (thread := threading.Thread(target=server.run, args=([listener],))).start()
        try:
            wait_for(lambda: server.started)
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            with httpx.Client(base_url=url, headers=headers, timeout=60, trust_env=False) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(autouse=True)
def _browsers_hold_the_token(monkeypatch):
    """A browser context with a `base_url` starts as that of a user who has opened the server's link before."""

    def new_context(browser, usual=Browser.new_context, **options):
        if url := options.get("base_url"):
            origin = {"origin": url.rstrip("/"), "localStorage": [{"name": "token", "value": TOKEN}]}
            options.setdefault("storage_state", {"origins": [origin]})
        return usual(browser, **options)

    monkeypatch.setattr(Browser, "new_context", new_context)


@pytest.fixture
def serve():
    with ExitStack() as stack:
        yield lambda *given, **options: stack.enter_context(serving(*given, **options))


@pytest.fixture(scope="session")
def library(tmp_path_factory, tiny_model):
    """Counting videos in several formats, one with markup for a name, one offline and one that failed."""
    folder, quick = tmp_path_factory.mktemp("library"), {"preset": "ultrafast", "x265-params": "log-level=none"}
    files = [
        write_counting(folder / "h264.mp4", 12),
        write_counting(folder / "mpeg4.avi", 20, "mpeg4", "pcm_s16le", first=500),
        write_counting(folder / "prores.mov", 8, "prores", "pcm_s16le", "yuv422p10le"),
        write_counting(folder / "hevc.mp4", 8, "libx265", options=quick),
        write_counting(folder / "mpeg2.mxf", 8, "mpeg2video", "pcm_s16le"),
        write_counting(folder / f"{MARKUP}.mp4", 2, sound=None, first=900),
        write_counting(folder / "gone.mp4", 3, sound=None, first=300),
        folder / "<b>broken.mp4",
    ]
    files[-1].write_text("x")
    with (folder / "list.csv").open("w", newline="") as file:
        rows = [(path, MARKUP if take == 5 else "drone", take) for take, path in enumerate(files)]
        csv.writer(file).writerows([("uri", "camera", "take"), *rows])
    index = reelseek.Index(folder / "index")
    assert index.add(folder / "list.csv", model=tiny_model).indexed == 7
    (folder / "gone.mp4").unlink()
    return index


@pytest.fixture(scope="module")
def client(library):
    with serving(library) as client:
        yield client


@pytest.fixture(scope="module")
def ids(client):
    """By video_id."""
    return {video["video_id"]: video["id"] for video in client.get("/api/videos").json()["videos"]}


@pytest.fixture(scope="module")
def markup():
    return MARKUP


@pytest.fixture(scope="module")
def picture(client, ids):
    """A JPEG of the frame at 7 s in mpeg4.avi."""
    return client.get(f"/api/videos/{ids['mpeg4']}/thumbnail?at=7").content
