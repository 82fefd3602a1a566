"""List the named methods, by the values in which they differ from the paper's. It is quick to load, for `--help`."""

from typing import Any

_AUTHORS = dict(
    floor="absolute", nested=True, frame_level=True, overlap="geometric", normalise="row", cross=0.25, beta=0.5
)
_ACTIVITYNET = dict(
    _AUTHORS, threshold=0, distance=2, frame_k=4, power=2, cross=0.5, node_norm=1, duration=1, moment_norm=0.75, top=3
)

PRESETS: dict[str, dict[str, Any]] = {
    "default": dict(
        _ACTIVITYNET,
        window=768,
        threshold=1,
        power=6,
        segment_k=2,
        top=1,
        discount=0.7,
        length_bonus=0.001,
        prefix="a video of",
    ),
    "paper": {},
    "authors-activitynet": dict(_ACTIVITYNET, max_frames=768),
    "authors-charades": dict(
        _AUTHORS, frame_k=2, segment_k=2, temporal=0, tau=0.5, beta=0.3, node_norm=1, duration=2, moment_norm=1
    ),
    "authors-tvr": dict(
        _AUTHORS,
        wavelet="db8",
        threshold=2,
        distance_scale=1,
        frame_k=4,
        segment_k=4,
        node_norm=1.25,
        duration=0.5,
        moment_norm=1.5,
    ),
    "mean-pool": dict(wavelet=None, beta=0),
    "frame-max": dict(wavelet=None, beta=0, frame_level=True),
}
