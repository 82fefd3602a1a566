import json

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import reelseek
from footage import write_video
from reelseek import QueryCutWarning, ReelseekError, UsageError
from reelseek.search import searcher
from reelseek.search.queries import as_queries


@pytest.fixture(scope="module")
def labelled(tmp_path_factory, tiny_model):
    folder = tmp_path_factory.mktemp("labelled")
    write_video(folder / "trips" / "a.mp4", seconds=2)
    write_video(folder / "b.mp4", seconds=5, seed=1, size=(128, 96))
    with av.open(folder / "b.mp4") as source, av.open(folder / "c.mp4", "w") as dated:
        dated.metadata["creation_time"] = "2024-05-01T10:00:00Z"
        stream = dated.add_stream_from_template(source.streams.video[0])
        for packet in source.demux():
            if packet.size:
                packet.stream = stream
                dated.mux(packet)
    (folder / "list.csv").write_text(
        "uri,Camera,order,good\ntrips/a.mp4,O'Brien,1,true\nb.mp4,drone,10,FALSE\nc.mp4,,2,\n"
    )
    index = reelseek.Index(folder / "index")
    index.add(folder / "list.csv", model=tiny_model)
    return index


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("uri LIKE '%/trips/%'", "a"),
        ("path ILIKE '%/B.MP4'", "b"),
        ("duration_s < 3", "a"),
        ("height >= 96 AND width = 128", "bc"),
        ("recorded_at >= '2024-05-01' AND year(recorded_at) = 2024", "c"),
        ("\"Camera\" = 'O''Brien'", "a"),
        ('"order" > 2', "b"),
        ("good", "a"),
        ("camera IS NULL", "c"),
        ("duration_s > 100", ""),
    ],
)
def test_filters_apply_before_the_top_k(labelled, where, expected):
    everything = [hit.video_id for hit in labelled.search("x")]
    kept = [name for name in everything if name in expected]
    assert [hit.video_id for hit in labelled.search("x", where=where)] == kept
    assert [hit.video_id for hit in reelseek.Index(labelled.path).search("x", where=where, top_k=1)] == kept[:1]


@pytest.mark.parametrize(
    "where",
    [
        "colour = 'red'",
        'camera = "drone"',
        "width = 64 garbage here",
        "width = 64; DROP TABLE x",
        "width >",
        "camera > 3",
    ],
)
def test_a_wrong_filter_names_the_columns(labelled, where):
    with pytest.raises(UsageError, match=r"The columns are: uri, video_id, duration_s, .*camera, good, order, path"):
        labelled.search("x", where=where)


def test_a_filter_cannot_read_files(labelled):
    with pytest.raises(UsageError, match="wrong filter"):
        labelled.search("x", where=f"EXISTS (SELECT * FROM read_csv('{labelled.path.parent / 'list.csv'}'))")


def test_equal_videos_rank_by_id(labelled):
    ranked = [hit.video_id for hit in labelled.search("x", where="width = 128")]
    assert ranked == ["b", "c"]


def test_a_long_query_is_cut_with_a_warning(labelled):
    with pytest.warns(QueryCutWarning, match="cut to the 16 tokens"):
        assert labelled.search("dog " * 100_000) == labelled.search("dog " * 14)
    with pytest.warns(QueryCutWarning, match=r"1 of the queries \(long\)"):
        labelled.retrieve({"short": "dog", "long": "dog " * 15})


def test_batches_equal_single_searches_in_every_output(labelled, tmp_path, monkeypatch, conforms):
    monkeypatch.setattr(searcher, "QUERIES_AT_ONCE", 2)
    texts = ["a long sentence about a dog", "cat", "=1+1", 'say "é"\n', "cat"]
    table = labelled.retrieve(texts, top_k=2)
    for text, record in zip(texts, table.to_pylist(), strict=True):
        conforms(record, "result")
        alone = {hit.uri: hit.score for hit in labelled.search(text, top_k=2)}
        assert record["query"] == text
        assert {hit["uri"]: hit["score"] for hit in record["results"]} == pytest.approx(alone, abs=1e-5)
    for name in ("out.jsonl", "out.parquet"):
        assert labelled.retrieve_to(texts, tmp_path / name, top_k=2).queries == 5
    assert [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()] == table.to_pylist()
    assert pq.read_table(tmp_path / "out.parquet").to_pylist() == table.to_pylist()


def test_a_failed_retrieval_leaves_files_as_they_were(labelled, tmp_path):
    (file := tmp_path / "q.jsonl").write_text('{"query": "x"}')
    with pytest.raises(UsageError, match="would overwrite the input"):
        labelled.retrieve_to(file, file)
    with pytest.raises(UsageError, match="wrong filter"):
        labelled.retrieve_to(["x"], file, where="nonsense")
    assert (file.read_text(), list(tmp_path.iterdir())) == ('{"query": "x"}', [file])


def test_every_kind_of_query_file(tmp_path):
    rows = [{"query_id": "007", "query": "a dog, running"}, {"query_id": "8", "query": "1984"}]
    (tmp_path / "q.csv").write_text('\ufeffQuery ID;Query\r\n007;a dog, running\r\n;\r\n8;"1984"\r\n')
    (tmp_path / "q.jsonl").write_text("\n\n".join(map(json.dumps, rows)))
    (tmp_path / "q.txt").write_text("\ufeffa dog, running\r\n\r\n 1984 \r\n")
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "q.parquet")
    for name in ("q.csv", "q.jsonl", "q.parquet", "q.txt"):
        queries = as_queries(tmp_path / name)
        assert (queries.texts, queries.ids) == (
            ["a dog, running", "1984"],
            ["0", "1"] if name == "q.txt" else ["007", "8"],
        )


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (["a", " "], "query 1 has no query text"),
        ([{"query_id": 1, "query": "a"}, {"query_id": "1", "query": "b"}], "'1' is used more than once"),
        (["a", [1.0, 2.0]], "all sentences, or all vectors"),
        (np.array([[1, 0], [0, 0]]), "query '1' is zero"),
        ("no such file.txt", "no such file of queries"),
    ],
)
def test_wrong_queries_name_their_fault(given, message):
    with pytest.raises(ReelseekError, match=message):
        as_queries(given)
