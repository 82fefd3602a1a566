from dataclasses import asdict
from itertools import permutations, product

import numpy as np
import pytest
from PIL import Image

import reelseek
from footage import scenes, write_hdf5
from reelseek.arrays import rescale
from reelseek.evaluation import comparison
from reelseek.evaluation.discrepancy import Sample, discrepancy


def collection(folder, first_seed, shift=0.0, **attributes):
    videos = {f"v{n}": scenes(first_seed + n, 40) + shift for n in range(30)}
    index = reelseek.Index(folder)
    index.add(features=write_hdf5(folder.with_suffix(".h5"), videos, **attributes), method="paper")
    return index, write_hdf5(folder.with_suffix(".q.h5"), {name: frames[7] for name, frames in videos.items()})


def test_the_discrepancy_equals_a_naive_sum():
    random = np.random.default_rng(0)
    first, second = rescale(random.normal(size=(9, 4))), rescale(random.normal(1, size=(6, 4)))
    width = np.median([np.linalg.norm(a - b) for a, b in permutations([*first, *second], 2)])

    def mean(pairs):
        return np.mean([np.exp(-np.sum((a - b) ** 2) / 2 / width**2) for a, b in pairs])

    found = discrepancy(Sample(first, np.arange(9)), Sample(second, np.zeros(6, int)))
    expected = mean(permutations(first, 2)) + mean(permutations(second, 2)) - 2 * mean(product(first, second))
    assert (found.mmd_squared, found.bandwidth) == pytest.approx((expected, width), abs=1e-5)
    assert discrepancy(Sample(first[:1], np.zeros(1, int)), Sample(second, np.arange(6))) is None


def test_a_shift_shows_and_another_sample_of_the_same_does_not(tmp_path, write_labels, conforms, monkeypatch):
    monkeypatch.setattr(comparison, "SAMPLES", 500)
    index, ours = collection(tmp_path / "a", 0)
    alike, shifted = collection(tmp_path / "b", 100), collection(tmp_path / "c", 200, shift=1.0)
    labels = write_labels([{"query_id": f"v{n}", "video_id": f"v{n}"} for n in range(30)])
    near, far = (
        index.compare(other, annotations=[labels, labels], query_features=[ours, theirs], output=tmp_path / "c.png")
        for other, theirs in (alike, shifted)
    )
    conforms(asdict(far), "comparison")
    assert max(near.frames.mmd, near.segments.mmd, near.queries.mmd) < 0.15
    assert min(far.frames.mmd, far.segments.mmd, far.queries.mmd) > 0.3
    assert far.frames.samples == [500, 500] and index.compare(shifted[0].path).frames == far.frames
    found = far.sides[0].similarities
    assert (found.matching.count, sum(found.non_matching.histogram), found.auc) == (30, 30 * 29, 1)
    assert found.matching.mean == pytest.approx(1, abs=1e-5)
    assert Image.open(tmp_path / "c.png").width > 1000


def test_different_models_are_refused_by_name(planted, tmp_path, tiny_model):
    named = reelseek.Index(tmp_path / "named")
    named.add(features=write_hdf5(tmp_path / "f.h5", {"a": scenes(0, 5, 32)}), model=tiny_model)
    with pytest.raises(reelseek.ReelseekError, match=r"has model .*tiny \(32 wide\) and .* unnamed \(64 wide\)"):
        named.compare(planted[0])
    with pytest.raises(reelseek.UsageError, match="needs a file of annotations"):
        named.compare(named, query_features=[planted[1]])
