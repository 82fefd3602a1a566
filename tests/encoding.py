"""Run the streaming pipeline without an index."""

from contextlib import closing

import pytest

from reelseek.execution.executor import Sampling
from reelseek.execution.local import LocalExecutor
from reelseek.sources.entries import Entry
from reelseek.tracks.picture.encoder import PictureEncoder
from reelseek.tracks.picture.settings import Settings


def picture_encoder(model):
    return PictureEncoder(Settings(model.name, precision="float32"))


class Echo:
    def load(self):
        pass

    def run(self, batch):
        return list(batch)


def collect(job, count):
    """Return the items of a job whose results are lists."""
    items = []
    with closing(job):
        while len(items) < count:
            items += [item for result in job.collect() for item in result]
        assert job.share_done() == pytest.approx(1)
    return items


def encode_videos(paths, fps, *encoders, executor=None):
    entries = [Entry(str(path), "").stat() for path in paths]
    job = (executor or LocalExecutor()).start_decoding(Sampling(fps, encoders), entries, Echo())
    videos = {video.entry.path: video for video in collect(job, len(paths))}
    return [videos[str(path)] for path in paths]
