"""These need neither the network nor Lance, so they run on a bare GPU machine."""

from contextlib import closing

import pytest
import torch

from footage import write_video
from reelseek.grounding.model.grounder import Grounder
from reelseek.grounding.model.loading import load_model
from reelseek.grounding.model.selfcheck import check_grounder
from reelseek.grounding.work import ModelSpec, Question, Unit
from releases import LESSONS

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")]


@pytest.fixture
def video(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    return write_video(tmp_path / "a.mp4", seconds=5)


@pytest.mark.parametrize("precision", ["bfloat16", "float16", "float32"])
@pytest.mark.parametrize("queries", [list(LESSONS), ["dog"]], ids=["batch", "alone"])
def test_the_shared_cache_equals_plain_transformers(release, video, monkeypatch, precision, queries):
    monkeypatch.setenv("REELSEEK_PRECISION", precision)
    check = check_grounder(release, video, queries)
    assert (check.passed, check.device[:4], check.precision) == (True, "cuda", precision)
    assert all(each.tokens_equal for each in check.queries)
    assert check.queries[0].response == LESSONS["dog"]


def test_predictions_equal_the_cpus(release, video, monkeypatch):
    monkeypatch.setenv("REELSEEK_PRECISION", "float32")
    units, answers = [Unit(str(video), tuple(Question(query, query) for query in LESSONS))], {}
    for device in ("cuda", "cpu"):
        monkeypatch.setenv("REELSEEK_DEVICE", device)
        with closing(Grounder(load_model(ModelSpec.of(release)))) as grounder:
            answers[device] = [candidate for each in grounder.run(units) for candidate in each.candidates]
    assert len(answers["cpu"]) == 7
    for ours, theirs in zip(answers["cuda"], answers["cpu"], strict=True):
        assert (ours.interval, ours.confidence) == (theirs.interval, pytest.approx(theirs.confidence, abs=1e-3))
