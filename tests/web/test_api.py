import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from datetime import datetime

import httpx
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import reelseek
from footage import scenes, write_hdf5, write_video
from probes import run, snapshot, start
from reelseek.database.videos import VideoRow, schema_for, to_table
from reelseek.export.results import to_records
from reelseek.search.filters import matching_rows
from reelseek.search.service import SearchService
from reelseek.web.forms import Scope


def as_in_python(answer):
    return [{name: hit[name] for name in ("video_id", "uri", "score", "weak", "moments")} for hit in answer["results"]]


def names(response):
    assert response.status_code == 200, response.text
    return sorted(hit["video_id"] for hit in response.json()["results"])


def test_answers_are_those_of_python(client, library, ids):
    answer = client.get("/api/search", params={"q": "bars", "top_k": 5}).json()
    assert as_in_python(answer) == to_records(library.search("bars", top_k=5))
    assert all(hit["id"] == ids[hit["video_id"]] and "grounding" not in hit for hit in answer["results"])
    batch = client.post("/api/retrieve", json={"queries": ["bars", "a dog"], "top_k": 3, "min_duration_s": 5}).json()
    assert batch["records"] == library.retrieve(["bars", "a dog"], top_k=3, where="duration_s >= 5").to_pylist()
    assert client.get("/api/status").json() == asdict(library.status())
    explanation = client.get(f"/api/videos/{ids['h264']}/explain?q=bars").json()
    assert explanation == asdict(library.explain("bars", "h264"))
    curves = client.get("/api/timelines", params={"q": "bars", "video": [ids["h264"], "0-left"]}).json()
    assert list(curves) == [ids["h264"]]
    assert curves[ids["h264"]]["values"] == pytest.approx(explanation["similarity"]["values"], abs=1e-4)
    assert "cut to the 16 tokens" in client.get("/api/search", params={"q": "dog " * 50}).json()["notes"][0]


def test_lists_come_in_pages(client):
    whole, page = (client.get("/api/videos", params=p).json() for p in ({}, {"offset": 2, "limit": 3}))
    assert page == {"total": 7, "videos": whole["videos"][2:5]}
    assert client.get("/api/videos?offset=99").json()["videos"] == []
    status = client.get("/api/status?offset=1").json()
    assert (status["failed"], status["failures"]) == (1, [])


def test_an_upload_and_a_frame_are_queries(client, library, picture, ids, serve):
    answer, hits = client.post("/api/search", content=picture).json(), library.search(image=picture)
    assert [hit["score"] for hit in answer["results"]] == pytest.approx([hit.score for hit in hits], abs=1e-3)
    assert serve(library).get("/api/search", params={"image": answer["image"]}).json() == answer
    similar = client.get("/api/search", params={"like": ids["mpeg4"], "at": 7.2}).json()
    assert {hit["weak"] for hit in answer["results"] + similar["results"]} == {None}
    ((_, _, frames),) = snapshot(library).frames([int(ids["mpeg4"].partition("-")[0])])
    scores = [hit.score for hit in library.search(frames[7])]
    assert [hit["score"] for hit in similar["results"]] == pytest.approx(scores, abs=1e-5)
    for code in (answer["image"][:-9], "other" + answer["image"], "é", ""):
        assert "upload the image again" in client.get("/api/search", params={"image": code}).json()["error"]
    refused = client.post("/api/search", content=b"text")
    assert refused.status_code == 400 and "not an image" in refused.json()["error"]


def test_filters(client, markup):
    def found(**filters):
        return names(client.get("/api/search", params={"q": "bars"} | filters))

    assert found(min_duration_s=10) == ["h264", "mpeg4"]
    assert found(name="MPEG", max_duration_s=10) == ["mpeg2"]
    assert found(name=markup) == found(column="camera", value=markup) == [markup]
    assert found(column=["camera", "take"], value=["drone", "2"]) == ["prores"]
    assert found(name="' OR true --") == found(name="%") == found(min_height=97) == []


@given(
    st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0") | st.sampled_from("'\"\\%;-"), min_size=1)
)
def test_any_text_in_a_filter_stays_text(text):
    column = f"my {text}"
    rows = [VideoRow(uri="", video_id=value, metadata={column: value}) for value in ("", text, f"{text}!")]
    videos = to_table(rows, schema_for(rows))
    assert matching_rows(videos, Scope(column=[column], value=[text]).where(videos.schema)).tolist() == [1]
    assert matching_rows(videos, Scope(name=text).where(videos.schema)).tolist() == [1, 2]


def test_dates_include_their_last_day():
    times = [
        datetime(2024, 4, 30, 23, 59),
        datetime(2024, 5, 1),
        datetime(2024, 5, 2, 23, 59),
        datetime(2024, 5, 3),
        None,
    ]
    rows = [VideoRow(recorded_at=time) for time in times]
    where = Scope(recorded_from="2024-05-01", recorded_to="2024-05-02").where(pa.schema([]))
    assert matching_rows(to_table(rows, schema_for(rows)), where).tolist() == [1, 2]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("", "give one of"),
        ("q=+", "the query is empty"),
        ("q=x&like=1", "give one of"),
        ("q=" + "x" * 1001, "at most 1000 characters"),
        ("q=x&top_k=1001", "top_k: Input should be less than or equal to 1000"),
        ("q=x&where=true", "where: Extra inputs are not permitted"),
        ("q=x&min_duration_s=nan", "min_duration_s"),
        ("q=x&name=%00", "name"),
        ("q=x&column=fingerprint&value=1", "no column 'fingerprint'"),
        ("q=x&column=take&value=two", "holds int64"),
        ("q=x&column=take", "one `value` for each"),
        ("q=x&ground=true", "start it with --ground"),
    ],
)
def test_a_wrong_search_is_told_why(client, query, message):
    response = client.get(f"/api/search?{query}")
    assert response.status_code == 400 and message in response.json()["error"]


def test_a_batch_has_limits(client):
    for body, message in (
        ({"queries": ["x"] * 1001}, "at most 1000"),
        ({"queries": ["x"] * 101, "top_k": 1000}, "hits"),
    ):
        assert message in client.post("/api/retrieve", json=body).json()["error"]
    assert (
        client.post("/api/retrieve", content=b"\xff{", headers={"content-type": "application/json"}).status_code == 400
    )


def test_a_request_that_overlaps_a_commit_sees_the_old_one_and_the_next_sees_the_new(index, videos, serve, monkeypatch):
    client, hold, meeting = serve(index), [], threading.Barrier(2, timeout=120)

    def latest_root_then_wait(service, usual=SearchService.latest_root):
        root = usual(service)
        if hold and hold.pop():
            meeting.wait()  # the request has its commit
            meeting.wait()  # and a newer one has been made
        return root

    def ask():
        response = client.get("/api/search?q=dog")
        return names(response), response.json()["commit"]

    monkeypatch.setattr(SearchService, "latest_root", latest_root_then_wait)
    before = ask()
    with ThreadPoolExecutor(1) as pool:
        for change, held in (
            (lambda: index.add(write_video(videos / "d.mp4", seed=7)), "abcd"),
            (lambda: index.remove("a"), "bcd"),
        ):
            hold.append(True)
            overlapping = pool.submit(ask)
            meeting.wait()
            change()
            after = ask()
            meeting.wait()
            assert overlapping.result() == before
            assert after[0] == list(held) and after[1] > before[1]
            before = after


def test_an_index_of_features_can_be_browsed(tmp_path, serve):
    index = reelseek.Index(tmp_path / "index")
    index.add(features=write_hdf5(tmp_path / "f.h5", {"short": scenes(0, 9), "long": scenes(1, 2000)}))
    client = serve(index)
    long = client.get("/api/videos").json()["videos"][0]["id"]
    assert "cannot read text" in client.get("/api/search?q=x").json()["error"]
    assert "ready-made features" in client.get(f"/api/videos/{long}/media").json()["error"]
    assert client.get(f"/api/search?like={long}").json()["results"][0]["id"] == long
    curve = client.get(f"/api/timelines?like={long}&at=1234&video={long}").json()[long]
    assert len(curve["values"]) == 240 and curve["values"][curve["times_s"].index(1234)] == 1


def test_the_openapi_document_has_no_path_or_sql_parameter(client):
    paths = client.get("/openapi.json").json()["paths"]
    taken = {p["name"] for path in paths.values() for call in path.values() for p in call.get("parameters", [])}
    assert {"/api/search", "/api/retrieve", "/api/status", "/api/videos/{id}/media"} <= set(paths)
    assert {"q", "top_k", "id"} <= taken and not taken & {"path", "uri", "where"}


def test_the_command_serves_until_it_is_stopped(library, tmp_path):
    token = "a-token-of-the-test"
    with start("serve", "--index", library.path, "--port", 0, REELSEEK_TOKEN=token) as job:
        try:
            told = json.loads(job.stdout.readline())
            assert told["url"].startswith("http://127.0.0.1:") and told["token"] is None
            with httpx.Client(base_url=told["url"], timeout=60, trust_env=False) as client:
                assert client.get("api/search?q=x").status_code == 401
                assert len(names(client.get("api/search?q=x", headers={"Authorization": f"Bearer {token}"}))) == 7
                taken = run("serve", "--index", library.path, "--port", client.base_url.port)
            assert taken.returncode == 1 and "Address already in use" in taken.stderr
            job.send_signal(signal.SIGTERM)
            assert (job.communicate(timeout=30), job.returncode) == (("", ""), 0)
        finally:
            job.kill()
    assert "there is no index at" in run("serve", cwd=tmp_path).stderr


def test_the_printed_link_is_needed_and_outlasts_a_restart(library):
    def statuses(*options, token=None):
        with start("serve", "--index", library.path, "--port", 0, *options) as job:
            try:
                told = json.loads(job.stdout.readline())
                headers = [{}, {"Authorization": f"Bearer {token or told['token']}"}]
                return told, [
                    httpx.get(f"{told['url']}api/videos", headers=h, trust_env=False).status_code for h in headers
                ]
            finally:
                job.kill()

    told, first = statuses()
    assert told["link"] == f"{told['url']}#token={told['token']}"
    assert first == statuses(token=told["token"])[1] == [401, 200]
    assert statuses("--no-token")[1] == [200, 200]
