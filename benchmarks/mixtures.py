"""Make any number of realistic videos from the real embeddings of Charades-STA and MSR-VTT.

A video is a stretch of one real video, mixed with up to half of another. It is then moved as a whole, and frame by
frame, by noise that has the covariance of the real frames. The queries are those collections' real sentences.
"""

import json
import shutil
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from unittest.mock import patch

import h5py
import numpy as np

import reelseek
from accuracy import queries_for
from measure import DATA, WORK
from reelseek.arrays import rescale
from reelseek.encoders.catalog import find_model
from reelseek.encoders.text import TextEncoder
from reelseek.tracks.picture import track
from stored import read_frames

VIDEO_NOISE, FRAME_NOISE = 0.5, 0.2  # of the real frames' spread


@cache
def real_clips():
    """Return MSR-VTT's frames, by video."""
    if not (folder := WORK / "index-plain").exists():
        reelseek.Index(folder).add(DATA / "msrvtt" / "videos")
    return read_frames(folder)


@cache
def real_videos():
    with h5py.File(DATA / "charades" / "videos.h5") as file:
        videos = [*(frames for _, frames in sorted(real_clips().items())), *(file[name][:] for name in file)]
    return [rescale(frames.astype(np.float32)) for frames in videos]


@cache
def _noise():
    frames, rng = np.concatenate(real_videos()), np.random.default_rng(0)
    return rng.multivariate_normal(np.zeros(frames.shape[1]), np.cov(frames.T), 1 << 16, method="eigh").astype("f4")


def video(number, length):
    """Return the frames of the video with this number, which are always the same. A short source repeats."""
    rng, videos, noise = np.random.default_rng(number), real_videos(), _noise()
    first, second = (
        (source := videos[rng.integers(len(videos))])[(rng.integers(len(source)) + np.arange(length)) % len(source)]
        for _ in range(2)
    )
    share, picks = np.float32(rng.uniform(0, 0.5)), rng.integers(len(noise), size=length + 2)
    moved = np.float32(VIDEO_NOISE / 2**0.5) * (noise[picks[0]] + noise[picks[1]]) + FRAME_NOISE * noise[picks[2:]]
    return rescale((1 - share) * first + share * second + moved).astype(np.float16)


def lengths(frames):
    """Return lengths from 10 s to 5 min, evenly spread on a log scale, that add up to about so many frames."""
    seconds = np.exp(np.random.default_rng(0).uniform(np.log(10), np.log(300), frames // 10)).round().astype(int)
    return seconds[: seconds.cumsum().searchsorted(frames) + 1].tolist()


def write_features(file, videos):
    with h5py.File(file, "w", libver="latest") as target:
        target.attrs.update(backbone="clip-b32", fps=1)
        for name, frames in videos:
            target[str(name)] = frames
    return file


@contextmanager
def as_from_video():
    """Make an index store features as float16, as it does the frames of video, and not as float32."""
    admit, fit = track.admit_settings, track.fit_features

    def admitted(stored, *rest):
        return replace(admit(replace(stored, precision="float32"), *rest), precision="float16")

    def fitted(*arguments):
        return replace(fit(*arguments), precision="float16")

    with patch.multiple(track, admit_settings=admitted, fit_features=fitted):
        yield


def index_of(moments):
    """Return an index with about so many moments, made by one ordinary run and kept for the next benchmark."""
    index = reelseek.Index(WORK / f"index-mixtures-{moments}")
    if not (done := index.path / "done").exists():
        videos = ((number, video(number, length)) for number, length in enumerate(lengths(moments)))
        file = WORK / f"mixtures-{moments}.h5"
        shutil.rmtree(index.path, ignore_errors=True)
        with as_from_video():
            assert not index.add(features=write_features(file, videos)).failed
        file.unlink()
        done.touch()
    return index


def repeated_charades(file, copies):
    """Write copies of Charades-STA's embeddings, disturbed a little so that no two videos are the same."""
    rng = np.random.default_rng(0)
    with h5py.File(DATA / "charades" / "videos.h5") as source, h5py.File(file, "w") as target:
        target.attrs.update(source.attrs)
        for name, frames in ((name, source[name][:]) for name in source):
            for copy in range(copies):
                target[f"{name}-{copy}" if copy else name] = (frames * rng.normal(1, 0.05, frames.shape[1])).astype(
                    np.float16
                )
    return file


def sentences():
    lines = (DATA / "charades" / "queries.jsonl").read_text(encoding="utf-8").splitlines()
    charades = sorted({json.loads(line)["query"] for line in lines})
    return [str(text) for text in np.random.default_rng(0).permutation([*charades, *dict(queries_for("msrvtt"))])]


def query_vectors():
    """Return the vectors of `sentences`, as the default method encodes them."""
    if not (file := WORK / "query-vectors.npy").exists():
        np.save(file, TextEncoder(find_model("clip-b32")).encode(sentences(), "a video of")[0])
    return np.load(file)
