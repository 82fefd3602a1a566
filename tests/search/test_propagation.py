import numpy as np
import pytest

import reelseek
from footage import scenes, write_hdf5
from reelseek.method.settings import METHODS
from reelseek.tracks.picture import propagation
from reelseek.tracks.picture.tables import Shard


@pytest.mark.parametrize("method", METHODS)
def test_propagating_through_the_stored_graphs_equals_the_folded_search(tmp_path, monkeypatch, method):
    arrays = {f"v{seed}": scenes(seed, frames) for seed, frames in enumerate([1, 2, 7, 30, 31, 64, 90, 800])}
    index, queries = reelseek.Index(tmp_path / "index"), scenes(99, 12)
    index.add(features=write_hdf5(tmp_path / "f.h5", arrays | {"removed": scenes(50, 9)}), method=method)
    index.remove("removed")
    folded = index.retrieve(queries, where="video_id != 'v3'")["results"].to_pylist()
    monkeypatch.setattr(propagation, "MOMENTS_AT_ONCE", 40)
    monkeypatch.delattr(Shard, "products")
    propagated = index.retrieve(queries, where="video_id != 'v3'", propagate=True)["results"].to_pylist()
    for ours, theirs in zip(propagated, folded, strict=True):
        assert [(h["uri"], h["moments"]) for h in ours] == [(h["uri"], h["moments"]) for h in theirs]
        np.testing.assert_allclose([h["score"] for h in ours], [h["score"] for h in theirs], atol=2e-4)
