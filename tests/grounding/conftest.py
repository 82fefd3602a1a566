import json
import shutil
from contextlib import closing
from functools import partial
from types import SimpleNamespace

import pytest

from reelseek.execution.local import LocalExecutor
from reelseek.grounding.work import ModelSpec
from reelseek.grounding.worker import run_grounding


@pytest.fixture(scope="module", autouse=True)
def _environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("REELSEEK_PRECISION", "float32")
        yield


@pytest.fixture
def release_copy(release, tmp_path):
    return shutil.copytree(release, tmp_path / "release")


@pytest.fixture(scope="module")
def pool(release, _environment):
    with closing(LocalExecutor()) as executor:
        yield SimpleNamespace(run=partial(run_grounding, executor, ModelSpec.of(release)))


@pytest.fixture
def write_lines(tmp_path):
    def write(name, rows):
        (tmp_path / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
        return tmp_path / name

    return write


@pytest.fixture(scope="session")
def read_lines():
    return lambda path: [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture
def asked(videos):
    """Requests that are not in the order of their videos."""
    return [
        {"request_id": "r1", "video_path": "videos/a.mp4", "query": "dog", "gt_intervals": [[0.5, 2]], "note": "mine"},
        {"request_id": 2, "video_path": "videos/c.mp4", "query": "late", "source_duration_s": 4, "gt_intervals": []},
        {"request_id": "r3", "video_path": "videos/a.mp4", "query": "cat", "gt_intervals": [[1, 2.5]]},
        {"request_id": "r4", "video_path": "videos/b.mp4", "query": "unicorn", "gt_intervals": []},
    ]


@pytest.fixture
def labelled():
    """Twenty videos with two queries each. Every right interval scores over 0.6, and every wrong one under 0.4."""
    return [
        {
            "request_id": f"q{n}",
            "video_path": f"{n // 2}.mp4",
            "source_duration_s": 60,
            "gt_intervals": [[10, 20]],
            "candidate_intervals": [[30, 40], [10, 20]],
            "span_scores": [0.39 - n / 200, 0.7 if n % 2 else 0.61 + n / 200],
        }
        for n in range(40)
    ]
