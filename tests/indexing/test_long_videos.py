"""A long video is cut into pieces for several decoders, and comes out as if one had read it."""

import numpy as np

import reelseek
from encoding import encode_videos, picture_encoder
from footage import write_video
from reelseek.encoders.catalog import find_model
from reelseek.execution import backlog
from reelseek.method import graph


def test_pieces_join_into_the_whole(tmp_path, tiny_model, monkeypatch):
    def made(name, **options):
        return write_video(tmp_path / name, **{"seconds": 30, "options": {"g": "25"}} | options)

    uneven = np.random.default_rng(0).choice([0.04, 0.3, 4], 60, p=[0.5, 0.4, 0.1]).cumsum().tolist()
    sound = [made("a.mp4"), made("b.mkv", times=uneven), made("c.ts"), made("d.avi", codec="mpeg4")]
    whole = made("e.mkv").read_bytes()
    damaged = {"cut.mkv": whole[: len(whole) // 2], "hole.mkv": whole[:9000] + bytes(3000) + whole[12000:]}
    damaged |= {"joined.ts": sound[2].read_bytes() * 2, "joined.mkv": whole * 2}
    for name, content in damaged.items():
        (tmp_path / name).write_bytes(content)
    paths = [*sound, *(tmp_path / name for name in damaged)]
    model = find_model(str(tiny_model))
    expected = encode_videos(paths, 0.7, picture_encoder(model))
    monkeypatch.setattr(backlog, "PIECE_S", 3.3)
    found = encode_videos(paths, 0.7, picture_encoder(model))
    assert all(len(video.decoded.cuts_s) > 5 for video in found[: len(sound)])
    for ours, theirs in zip(found, expected, strict=True):
        for fact in ("failure", "duration_s", "fingerprint", "width"):
            assert getattr(ours.decoded, fact) == getattr(theirs.decoded, fact), ours.entry.path
        assert ours.times_s.tolist() == theirs.times_s.tolist(), ours.entry.path
        np.testing.assert_allclose(ours.vectors[0], theirs.vectors[0], atol=2e-3)


def test_a_video_too_long_for_a_dense_graph_is_refused_before_it_is_encoded(tmp_path, tiny_model, monkeypatch):
    monkeypatch.setattr(graph, "MAX_NODES", 20)
    write_video(tmp_path / "videos" / "long.mp4", seconds=30)
    write_video(tmp_path / "videos" / "sparse.mkv", times=[0, 20, 40, 60])
    report = reelseek.Index(tmp_path / "index").add(tmp_path / "videos", model=tiny_model, method="authors-tvr")
    assert (report.indexed, report.frames_encoded) == (1, 4)
    assert report.failures[0].reason.startswith("too long for method authors-tvr")
