import io
import os
import signal
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from urllib.parse import unquote

import httpx
import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import reelseek
from counting import COLOURS, number_in, numbers_in, pitch, pitch_at, wave_in, write_counting, write_slides
from probes import wait_for
from reelseek.web import limits


def shown(response):
    assert response.headers["content-type"] == "image/jpeg", response.text
    return number_in(np.asarray(Image.open(io.BytesIO(response.content))))


def decoders():
    return {child for child in psutil.Process().children() if child.status() != "zombie" and "-P" in child.cmdline()}


def test_a_thumbnail_is_the_frame_on_screen(client, ids):
    for name in ("h264", "prores", "hevc", "mpeg2"):
        assert shown(client.get(f"/api/videos/{ids[name]}/thumbnail?at=5.01")) == 125
    assert shown(client.get(f"/api/videos/{ids['h264']}/thumbnail?at=999")) == 299


@given(first=st.integers(0, 200_000), count=st.integers(1, 200_000), form=st.sampled_from(["both", "first", "count"]))
def test_ranges(client, ids, library, first, count, form):
    content = (library.path.parent / "h264.mp4").read_bytes()
    asked, wanted = {
        "both": (f"{first}-{first + count - 1}", content[first : first + count]),
        "first": (f"{first}-", content[first:]),
        "count": (f"-{count}", content[-count:]),
    }[form]
    response = client.get(f"/api/videos/{ids['h264']}/media", headers={"Range": f"bytes={asked}"})
    if wanted:
        start = len(content) - len(wanted) if form == "count" else first
        assert (response.status_code, response.content) == (206, wanted)
        assert response.headers["content-range"] == f"bytes {start}-{start + len(wanted) - 1}/{len(content)}"
    else:
        assert (response.status_code, response.headers["content-range"]) == (416, f"bytes */{len(content)}")


def test_a_range_that_is_odd_or_stale_gets_the_whole_file(client, ids, library):
    for headers in ({}, {"Range": "bytes=5-1"}, {"Range": "bytes=0-1,4-5"}, {"Range": "bytes=0-1", "If-Range": '"x"'}):
        response = client.get(f"/api/videos/{ids['mpeg4']}/media", headers=headers)
        assert (response.status_code, response.headers["content-type"]) == (200, "application/octet-stream")
        assert response.content == (library.path.parent / "mpeg4.avi").read_bytes()


def test_a_clip_is_downloaded_under_a_harmless_name(client, ids, markup):
    clip = client.get(f"/api/videos/{ids['mpeg2']}/clip?start_s=2.4&end_s=3.6").content
    assert numbers_in(io.BytesIO(clip)) == list(range(60, 90)) and pitch_at(wave_in(io.BytesIO(clip)), 0.7) == pitch(3)
    named = client.get(f"/api/videos/{ids[markup]}/clip?start_s=0&end_s=99").headers["content-disposition"]
    assert unquote(named) == "attachment; filename*=UTF-8''img_src_x_onerror_alert_1_é-0.0s-2.0s.mp4"
    for wrong in ("clip?start_s=2&end_s=1", "clip?start_s=50&end_s=51", "parts/3", "parts/-1", "thumbnail?at=inf"):
        assert client.get(f"/api/videos/{ids['mpeg2']}/{wrong}").status_code == 400


@pytest.mark.parametrize("route", ["media", "thumbnail", "playing", "parts/0", "clip?start_s=0&end_s=1"])
def test_only_what_the_index_lists_is_served(index, videos, serve, route):
    client = serve(index)
    a, b, c = (video["id"] for video in client.get("/api/videos").json()["videos"])
    index.remove("a")
    (videos / "b.mp4").unlink()
    (videos / "c.mp4").write_text("something else")
    for id in (a, b.partition("-")[0], f"{b}0", str(videos / "a.mp4").replace("/", "%2F"), "²-", "9" * 30):
        assert client.get(f"/api/videos/{id}/{route}").status_code == 404
    for id, why in ((b, "offline"), (c, "has changed")):
        response = client.get(f"/api/videos/{id}/{route}")
        assert response.status_code == 409 and why in response.json()["error"]


def test_stuck_decoders_fill_only_their_own_lane(library, serve, ids, monkeypatch):
    monkeypatch.setattr(limits, "THUMBNAILS", (1, 1))
    monkeypatch.setattr(limits, "TRANSCODES", (1, 0))
    monkeypatch.setenv("REELSEEK_STALL_TIMEOUT_S", "3")
    client, before, video = serve(library), decoders(), f"/api/videos/{ids['h264']}"
    assert client.get(f"{video}/thumbnail").is_success and client.get(f"{video}/parts/0").is_success
    assert client.get("/api/search?q=x").is_success
    for child in decoders() - before:
        child.send_signal(signal.SIGSTOP)
    with ThreadPoolExecutor(5) as pool:
        paths = ["thumbnail?at=1", "thumbnail?at=2", "thumbnail?at=3", "parts/1", "parts/2"]
        jobs = [pool.submit(client.get, f"{video}/{path}") for path in paths]
        finished = (job.result() for job in as_completed(jobs))
        assert [(r.status_code, r.headers["retry-after"]) for r in (next(finished), next(finished))] == [(429, "1")] * 2
        assert client.get("/api/search?q=x").is_success and client.get(f"{video}/thumbnail").is_success
        assert sum(job.done() for job in jobs) == 2
        assert sorted("the decoder hung" in response.text for response in finished) == [False, True, True]
    assert client.get(f"{video}/parts/1").is_success


def test_the_cache_keeps_within_its_bound(index, videos, serve, monkeypatch):
    monkeypatch.setattr(limits, "THUMBNAIL_CACHE_BYTES", 6000)
    client = serve(index)
    path = f"/api/videos/{client.get('/api/videos').json()['videos'][2]['id']}/thumbnail"
    sizes = [len(client.get(path, params={"at": n / 2}).content) for n in range(10)]
    (videos / "c.mp4").unlink()
    kept = [client.get(path, params={"at": n / 2}).is_success for n in range(10)]
    assert kept == [sum(sizes[n:]) <= 6000 for n in range(10)] and any(kept) and not all(kept)


def test_a_download_stops_when_its_client_leaves(client, ids):
    before = decoders()
    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(client.get, f"/api/videos/{ids['mpeg4']}/clip?start_s=0&end_s=20", timeout=1.5)
        (child,) = wait_for(lambda: decoders() - before)
        os.kill(child.pid, signal.SIGSTOP)
        assert isinstance(job.exception(), httpx.ReadTimeout)
    wait_for(lambda: not child.is_running(), seconds=10)


def test_videos_and_clips_on_s3(s3, prefix, tmp_path, tiny_model, serve):
    content = Path(write_counting(tmp_path / "a.avi", 4, "mpeg4", "pcm_s16le")).read_bytes()
    (index := reelseek.Index(tmp_path / "index")).add(uri := s3.put(f"{prefix}/a.avi", content), model=tiny_model)
    client = serve(index)
    video = f"/api/videos/{client.get('/api/videos').json()['videos'][0]['id']}"
    assert client.get(f"{video}/media", headers={"Range": "bytes=100-199"}).content == content[100:200]
    assert shown(client.get(f"{video}/thumbnail?at=2")) == 50
    assert numbers_in(io.BytesIO(client.get(f"{video}/parts/1").content)) == list(range(80, 100))
    image = s3.put(f"{prefix}/frame.jpg", client.get(f"{video}/thumbnail?at=2").content)
    clip = index.export_clips(index.search(image=image), f"{prefix}/clips")[0]
    assert numbers_in(io.BytesIO(s3.get(clip.path)))[0] == int(clip.start_s * 25)
    s3.delete(uri)
    assert "offline" in client.get(f"{video}/media").json()["error"]


def test_timelines_and_examples_follow_the_picture_on_screen(serve, tmp_path, tiny_model):
    path = write_slides(tmp_path / "a.mkv", [0, 60, 70, 190, 200], last_s=10, pictures=COLOURS)
    (index := reelseek.Index(tmp_path / "index")).add(path, model=tiny_model)
    client = serve(index)
    id = client.get("/api/videos").json()["videos"][0]["id"]
    curve = client.get(f"/api/timelines?like={id}&at=69&video={id}").json()[id]
    drawn = np.interp([59.9, 60, 69.9, 70, 189.9], curve["times_s"], curve["values"])
    assert drawn[0] < drawn[1] == drawn[2] > drawn[3] == drawn[4]
