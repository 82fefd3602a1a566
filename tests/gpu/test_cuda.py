"""These need neither the network nor Lance, so they run on a bare GPU machine."""

import subprocess
import sys

import numpy as np
import pytest
import torch

from encoding import encode_videos, picture_encoder
from footage import save_random_clip, write_video
from reelseek.decoding.video import Video
from reelseek.encoders import sentences
from reelseek.encoders.catalog import find_model
from reelseek.encoders.text import TextEncoder
from reelseek.encoders.towers import ImageEncoder
from reelseek.tracks.picture.prefilters import gpu_prefilter
from reelseek.tracks.picture.scanning import scan
from reelseek.tracks.picture.tables import Shard
from reelseek.tracks.ranking import Candidates, TopK, rank_videos, read_ranks
from reference import Reference, cosines

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")]

VIT_B32 = {"image_size": 224, "patch_size": 32, "width": 768, "head_width": 64, "layers": 12}


@pytest.mark.parametrize("precision", ["", "float16", "float32"])
@pytest.mark.parametrize("settings", [{}, {"pool_type": "avg"}], ids=["plain", "general"])
def test_towers_equal_open_clip_on_the_cpu(tmp_path, monkeypatch, settings, precision):
    monkeypatch.setenv("REELSEEK_PRECISION", precision)
    model, reference = (
        find_model(str(save_random_clip(tmp_path, **VIT_B32, **settings))),
        Reference(f"local-dir:{tmp_path}"),
    )
    pictures = np.random.default_rng(0).integers(0, 256, (8, 7, 7, 3), np.uint8).repeat(32, axis=1).repeat(32, axis=2)
    encoder, theirs = ImageEncoder(model), reference.images(pictures)
    ours = encoder.encode(pictures)
    assert encoder.hardware.device.type == "cuda"
    assert cosines(ours, theirs).min() > 0.999
    assert (ours @ theirs.T).argmax(axis=1).tolist() == list(range(8))
    monkeypatch.setattr(sentences, "GPU_FROM", 1)
    texts = ["a dog catches a ball", "a dog", "snow"]
    np.testing.assert_allclose(TextEncoder(model).encode(texts)[0], reference.texts(texts), atol=1e-4)


def test_the_pipeline_gives_each_frame_its_own_vector(tmp_path):
    model = find_model(str(save_random_clip(tmp_path / "model", **VIT_B32)))
    reference = Reference(f"local-dir:{tmp_path / 'model'}")
    for seed in range(12):
        write_video(tmp_path / "videos" / f"{seed}.mp4", seconds=4 + 3 * seed, rate=1, seed=seed)
    for video in encode_videos(sorted((tmp_path / "videos").iterdir()), 1, picture_encoder(model)):
        theirs = reference.images([picture for _, picture in Video(video.entry.path).pictures(1, model.framing)])
        assert cosines(video.vectors[0], theirs).min() > 0.999
        assert (video.vectors[0] @ theirs.T).argmax(axis=1).tolist() == list(range(len(theirs)))


@pytest.mark.parametrize("top", [1, 3])
def test_the_gpus_scan_ranks_as_the_cpu_does(top):
    rng = np.random.default_rng(0)
    queries, moments = rng.integers(-8, 9, (200, 64)) / 8, rng.integers(-8, 9, (30_000, 64)) / 8  # sums are exact
    shard = Shard(np.arange(1000), np.arange(0, 30_001, 30), moments.astype(np.float16))
    best = TopK(queries := queries.astype(np.float32), candidates := Candidates(shard.keys), top, 10)
    scan([shard], 30_000, best, gpu_prefilter(queries, torch.device("cuda")))
    np.testing.assert_equal(read_ranks(best.ranks()), read_ranks(rank_videos(queries, [shard], candidates, top, 10)))


ON_THE_CARD = """
import sys
import numpy as np
from reelseek.decoding.framing import Framing
from reelseek.decoding.video import Video
for span in ((0, np.inf), (2.5, 4.5)):
    on_card = Video(sys.argv[1], gpu=0)
    ours, theirs = (list(video.pictures(1, Framing(), *span)) for video in (on_card, Video(sys.argv[1])))
    assert on_card.used_card
    assert [time_s for time_s, _ in ours] == [time_s for time_s, _ in theirs]
    np.testing.assert_array_equal([pixels for _, pixels in ours], [pixels for _, pixels in theirs])
"""


def test_the_cards_video_engines_give_the_same_pictures(tmp_path):
    """In a process without torch, as a decoder is."""
    path = write_video(tmp_path / "a.mp4", seconds=5, size=(1280, 720), options={"g": "16"})
    assert subprocess.run([sys.executable, "-c", ON_THE_CARD, path], timeout=120).returncode == 0
