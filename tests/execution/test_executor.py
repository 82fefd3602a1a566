import os
import random
import signal
import time
from collections import Counter, deque
from dataclasses import dataclass

import numpy as np
import pytest

from encoding import Echo, collect, encode_videos
from footage import write_video
from reelseek.decoding.framing import Framing
from reelseek.decoding.video import Video
from reelseek.execution import backlog
from reelseek.execution.local import LocalExecutor
from reelseek.execution.ray.retries import MAX_DEATHS, RetryQueue


@dataclass
class Flatten:
    """Encodes a picture as its own pixels."""

    side: int
    batch_size: int
    device: str = "cpu"
    loads: int = 0

    def framing(self):
        return Framing(self.side, self.side)

    def load(self):
        self.loads += 1
        return self

    def encode(self, pixels):
        return pixels.reshape(len(pixels), -1)


def test_each_encoder_gets_every_frame_in_its_own_framing(tmp_path, monkeypatch):
    monkeypatch.setattr(backlog, "PIECE_S", 9)
    paths = [write_video(tmp_path / f"{n}.mp4", seconds=2 + 13 * n, rate=2, seed=n) for n in range(3)]
    encoders = Flatten(8, 3), Flatten(12, 8), Flatten(8, 50)
    for video in encode_videos(paths, 1, *encoders):
        for encoder, rows in zip(encoders, video.vectors, strict=True):
            times_s, pictures = zip(*Video(video.entry.path).pictures(1, encoder.framing()), strict=True)
            assert (video.times_s.tolist(), rows.dtype) == (list(times_s), np.uint8)
            np.testing.assert_array_equal(rows, encoder.encode(np.stack(pictures)))
    assert [encoder.loads for encoder in encoders] == [1, 1, 1]


def test_no_encoder_is_loaded_when_every_file_fails(tmp_path):
    (tmp_path / "a.mp4").write_bytes(b"no video")
    (video,) = encode_videos([tmp_path / "a.mp4"], 1, encoder := Flatten(8, 3))
    assert (video.decoded.failure_kind, len(video.times_s), len(video.vectors), encoder.loads) == ("content", 0, 1, 0)


def test_quick_items_go_in_large_batches():
    class Sizes(Echo):
        def run(self, batch):
            return [(item, len(batch)) for item in batch]

    items, sizes = zip(*collect(LocalExecutor().start(Sizes(), range(5000)), 5000), strict=True)
    assert sorted(items) == list(range(5000))
    assert np.median(sizes) > 100


def test_a_map_goes_on_in_order_after_a_process_dies():
    def square(number, driver):
        if number == 3 and os.getpid() != driver:
            os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(0.01)
        return number**2

    assert list(LocalExecutor(2).map(square, range(12), os.getpid())) == [number**2 for number in range(12)]


def test_a_model_stays_loaded_until_another_is_wanted():
    events = []

    @dataclass
    class Model:
        name: str

        def load(self):
            events.append(f"load {self.name}")

        def run(self, batch):
            for item in batch:
                events.append(item)
                yield item

        def close(self):
            events.append(f"close {self.name}")

    executor = LocalExecutor()
    assert next(executor.stream(Model("a"), [1, 2])) == 1
    assert [list(executor.stream(Model(name), items)) for name, items in (("a", [3]), ("c", []), ("b", [4]))] == [
        [3],
        [],
        [4],
    ]
    executor.close()
    assert events == ["load a", 1, 3, "close a", "load b", 4, "close b"]


@pytest.mark.parametrize("seed", range(20))
def test_only_the_items_that_kill_workers_are_given_up(seed):
    rng = random.Random(seed)
    deadly, queue = set(rng.sample(range(60), 4)), RetryQueue(deque(range(60)), key=int)
    done, given_up, tries = [], [], Counter()
    while batch := queue.take(rng.randint(1, 20)):
        tries.update(batch)
        if deadly.intersection(batch):
            given_up += queue.on_death(batch)
        else:
            done += batch
    assert (sorted(given_up), sorted(done + given_up)) == (sorted(deadly), list(range(60)))
    assert {tries[item] for item in deadly} == {MAX_DEATHS}
