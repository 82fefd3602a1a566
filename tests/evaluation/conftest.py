import json

import numpy as np
import pytest

import reelseek
from footage import write_hdf5

WIDTH = 64


@pytest.fixture
def write_labels(tmp_path):
    def write(rows, name="labels.jsonl"):
        (tmp_path / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
        return tmp_path / name

    return write


@pytest.fixture(scope="session")
def planted(tmp_path_factory):
    """An index of 120 videos in which the frames' first component falls with the video's number.

    So a query along that axis ranks them in order, and in each video it matches seconds 10 to 20 and nothing else.
    Every third video lasts 60 seconds, and the others 30. The vector of any query id from q0 to q9 is that axis.
    """
    folder, axes, videos = tmp_path_factory.mktemp("planted"), np.eye(WIDTH, dtype=np.float32), {}
    for number in range(120):
        frames, cosine = np.tile(axes[1], (30 if number % 3 else 60, 1)), 0.9 - number / 200
        frames[10:20] = cosine * axes[0] + np.sqrt(1 - cosine**2) * axes[2]
        videos[f"v{number:03d}"] = frames
    index = reelseek.Index(folder / "index")
    index.add(features=write_hdf5(folder / "videos.h5", videos), method="frame-max")
    return index, write_hdf5(folder / "queries.h5", {f"q{number}": axes[0] for number in range(10)})


@pytest.fixture(scope="session")
def charades(shared, tmp_path_factory):
    """The index, with the paper's method, the labels and the query features."""
    data, index = shared / "data" / "charades", reelseek.Index(tmp_path_factory.mktemp("charades"))
    index.add(features=data / "videos.h5", method="paper")
    return index, data / "queries.jsonl", data / "queries.h5"
