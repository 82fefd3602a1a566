import pyarrow as pa
import pytest

import reelseek
from footage import scenes, write_hdf5
from reelseek.export.results import Moment, result_schema, to_hits
from reelseek.grounding.reranking import ground_results
from reelseek.grounding.work import Candidate, Prediction
from reelseek.sources.originals import Original
from reelseek.storage.files import File
from reelseek.tracks.search import SearchOptions


def finder(durations_s):
    return lambda uri: Original(File(uri, 0, 0), durations_s[uri])


def retrieved(queries, spans):
    hits = [
        {
            "video_id": "v",
            "uri": uri,
            "score": 0.25,
            "moments": [{"start_s": a, "end_s": b, "score": 0.5} for a, b in at],
        }
        for uri, at in spans.items()
    ]
    rows = [{"query_id": str(n), "query": query, "results": hits} for n, query in enumerate(queries)]
    return pa.RecordBatch.from_pylist(rows, result_schema(grounded=False))


class Planted:
    """A pool that finds the given intervals, where they lie within a unit's window, and answers in reverse order."""

    def __init__(self, found):
        self.found, self.units = found, []

    def run(self, units):
        self.units += units
        for unit in reversed(units):
            start, end = unit.window or (0, 384)
            seen = [Candidate((a, b), c, 0, 0, []) for a, b, c in self.found[unit.path] if start <= a and b <= end]
            yield from (Prediction(q.id, seen, normalization_status="strict") for q in unit.questions)


def test_the_top_videos_are_ranked_by_confidence_and_the_rest_stay():
    found = {"weak": [(1, 2, 0.2)], "fair": [(0, 2, 0.5)], "best": [(0, 2, 0.6), (0, 2.1, 1), (7, 9, 0.9), (4, 5, 0.1)]}
    spans = {uri: [(0, 3)] for uri in [*found, "beyond"]}
    pool = Planted(found)
    batch = ground_results(
        retrieved("xy", spans),
        finder(dict.fromkeys(spans, 10)),
        pool.run,
        SearchOptions(ground="planted", ground_top=3, threshold=0.5),
    )
    assert (batch.schema, [len(unit.questions) for unit in pool.units]) == (result_schema(grounded=True), [2, 2, 2])
    best, _, weak, beyond = hits = to_hits(batch["results"][1])
    assert [(hit.uri, hit.grounding, hit.confidence) for hit in hits] == [
        ("best", "grounded", 0.9),
        ("fair", "grounded", 0.5),
        ("weak", "rejected", 0.2),
        ("beyond", "skipped", None),
    ]
    assert best.moments == [Moment(7, 9, 0.25, 0.9), Moment(0, 2, 0.5, 0.6)]
    assert weak.moments == beyond.moments == [Moment(0, 3, 0.5, None)]


def test_a_long_video_is_seen_in_windows_and_an_interval_in_two_of_them_counts_once():
    pool = Planted({"long": [(1100, 1110, 0.7), (3590, 3600, 0.8), (2000, 2010, 0.9)]})
    batch = ground_results(
        retrieved("xy", {"long": [(950, 960), (1240, 1250), (3500, 3590)]}),
        finder({"long": 3600}),
        pool.run,
        SearchOptions(),
    )
    assert [unit.window for unit in pool.units] == [(768, 1152), (1056, 1440), (3216, 3600)]
    (hit,) = to_hits(batch["results"][0])
    assert [(moment.start_s, moment.end_s) for moment in hit.moments] == [(3590, 3600), (1100, 1110)]


def test_with_the_model_a_failure_keeps_the_retrieved_span(index, videos, pool):
    batch = index.retrieve(["cat", "unicorn", "nonsense"]).to_batches()[0]
    (videos / "b.mp4").write_bytes(b"")
    durations = {str(videos / f"{name}.mp4"): 3 + n for n, name in enumerate("abc")}
    cat, unicorn, nonsense = map(
        to_hits, ground_results(batch, finder(durations), pool.run, SearchOptions())["results"]
    )
    assert [hit.grounding for hit in cat + unicorn] == ["grounded"] * 2 + ["failed"] * 2 + ["rejected"] * 2
    assert [(m.start_s, m.end_s, m.confidence) for m in cat[0].moments] == [(1, 2.5, cat[0].confidence)]
    before = next(hit["moments"] for hit in batch["results"][0].as_py() if hit["video_id"] == "b")
    assert (cat[2].grounding_error, cat[2].moments) == (
        "the file is empty",
        [Moment(**m, confidence=None) for m in before],
    )
    assert "the model's answer is unusable (invalid_json)" in {hit.grounding_error for hit in nonsense}


def test_what_cannot_be_grounded_is_refused(index, release, tiny_model, tmp_path):
    features = reelseek.Index(tmp_path / "features")
    features.add(features=write_hdf5(tmp_path / "f.h5", {"a": scenes(0, 5, 32)}), model=tiny_model)
    for searched, query, options, message in (
        (index, scenes(0, 1, 32)[0], {"ground": release}, "vectors"),
        (index, "x", {"ground": release, "ground_top": 0}, "1 or more"),
        (index, "x", {"threshold": 0.5}, "give --ground"),
        (index, "x", {"ground": tmp_path}, "not a usable CTVG release"),
        (features, "x", {"ground": release}, "only their ready-made features"),
    ):
        with pytest.raises(reelseek.ReelseekError, match=message):
            searched.search(query, **options)
