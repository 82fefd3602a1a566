import h5py
import numpy as np
import pytest

import reelseek
from footage import write_hdf5
from reelseek.database import vector_index


@pytest.fixture(scope="session")
def charades(shared):
    """The real videos, and the real queries."""
    folder = shared / "data" / "charades"
    with h5py.File(folder / "videos.h5") as videos, h5py.File(folder / "queries.h5") as queries:
        return [array[:] for array in videos.values()], np.array([array[:] for array in queries.values()])


@pytest.fixture(scope="session")
def large(charades, tmp_path_factory):
    """The real videos and three times as many mixtures of two, about 80,000 moments, with a vector index."""
    (videos, _), rng, folder = charades, np.random.default_rng(0), tmp_path_factory.mktemp("large")
    arrays = {f"real{number}": frames for number, frames in enumerate(videos)}
    for number, frames in enumerate(videos * 3):
        other, share = videos[rng.integers(len(videos))], rng.uniform(0.2, 0.5)
        arrays[f"mixed{number}"] = (1 - share) * frames + share * np.resize(other, frames.shape)
    index = reelseek.Index(folder / "index")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(vector_index, "INDEX_FROM", 50_000)
        patch.setattr(vector_index, "PARTITION_MOMENTS", 320)  # as many partitions as a million moments have
        assert not index.add(features=write_hdf5(folder / "videos.h5", arrays, backbone="clip-b32")).failed
    return index
