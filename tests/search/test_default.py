"""The default method through the whole product: its bank, its accuracy, and its word on weak hits."""

import shutil

import numpy as np
import pytest

import reelseek
from footage import scenes, write_hdf5
from probes import assert_same_results, run, snapshot
from reelseek.tracks.picture import index_model


@pytest.fixture(scope="module")
def charades(shared, tmp_path_factory):
    index = reelseek.Index(tmp_path_factory.mktemp("charades"))
    index.add(features=shared / "data" / "charades" / "videos.h5")
    return index


def test_it_beats_the_published_methods_on_charades(shared, charades):
    data = shared / "data" / "charades"
    found = charades.evaluate(data / "queries.jsonl", query_features=data / "queries.h5").metrics
    assert found["SumR"] >= 1.1 * 75.0
    assert found["mIoU"] >= 38


def test_a_search_says_when_nothing_matches_well(charades):
    assert [hit.weak for hit in charades.search("someone opens a refrigerator", top_k=3)] == [False] * 3
    result = run("search", "a jet ski races over the sea", "--index", charades.path)
    assert result.stdout.startswith("Nothing matches well") and result.stdout.count(" weak ") == 10


def test_a_query_scores_the_same_alone_and_in_a_batch_and_by_propagation(index):
    queries = ["a dog", "two people talk in a kitchen", "rain"]
    together = index.retrieve(queries)
    assert_same_results(index.retrieve({"1": queries[1]}), together.slice(1, 1))
    assert_same_results(index.retrieve(queries, propagate=True), together, tolerance=1e-3)


def test_ablate_folds_as_the_index_does(index, tmp_path):
    rows = "".join(f"thing number {n},{'abc'[n % 3]}\n" for n in range(60))
    (labels := tmp_path / "labels.csv").write_text(f"query,video_id\n{rows}")
    index.reprocess(method="paper")
    table = {row.name: row for row in index.ablate(labels, base="default").rows}
    for name in ("default", "no prefix", "no discount"):
        index.reprocess(method=table[name].method)
        assert table[name].metrics.items() <= index.evaluate(labels).metrics.items()


def test_an_index_keeps_its_bank_when_the_sentences_change(index, videos, tmp_path, monkeypatch):
    before, first = index.search("a dog"), snapshot(index).settings.bank
    monkeypatch.setattr(index_model, "_bank_text", lambda: "a cat\na hat")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    index.remove("c")
    index.remove("c", undo=True)
    assert index.reprocess().indexed == 1
    assert [hit.score for hit in index.search("a dog")] == pytest.approx([hit.score for hit in before], abs=1e-3)
    report = index.reprocess(method="default")
    assert (report.indexed, report.frames_encoded) == (3, 0)
    assert snapshot(index).settings.bank != first and len(snapshot(index).bank.sentences) == 2


def test_naming_the_model_later_never_mixes_moments_with_and_without_the_bank(tmp_path, tiny_model, index):
    frames, query = np.resize(scenes(0, 40), (10, snapshot(index).settings.width)), "a dog"
    features = reelseek.Index(tmp_path / "features")
    features.add(features=write_hdf5(tmp_path / "old.h5", {"old": frames}))
    features.add(features=write_hdf5(tmp_path / "new.h5", {"new": frames * 2}), model=tiny_model)
    first, second = features.search(query)
    assert (first.score, first.weak) == (pytest.approx(second.score, abs=1e-5), None)
    features.reprocess(method="default")
    marked, second = features.search(query)
    assert marked.score == pytest.approx(second.score, abs=1e-5) and marked.score != first.score
    assert marked.weak is not None


def test_a_damaged_cache_is_made_again_and_a_missing_bank_is_named(videos, tiny_model, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    reelseek.Index(tmp_path / "first").add(videos / "a.mp4", model=tiny_model)
    (cached,) = (tmp_path / "cache").rglob("*.npy")
    whole = cached.read_bytes()
    cached.write_bytes(whole[:500])
    reelseek.Index(second := tmp_path / "second").add(videos / "a.mp4", model=tiny_model)
    assert (second / "_banks" / cached.name).read_bytes() == whole
    shutil.rmtree(second / "_banks")
    with pytest.raises(reelseek.ReelseekError, match=r"_banks/.*: it is missing"):
        reelseek.Index(second).retrieve(["a dog"], propagate=True)
