"""Estimate a pass's time and disk from a real trial on a sample of its videos."""

import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from reelseek.arrays import Floats, Pixels
from reelseek.decoding.decoder import Decoder
from reelseek.decoding.messages import Chunk, DecodeRequest, DecodeResult
from reelseek.execution.executor import EncodedVideo, FrameEncoder, Sampling
from reelseek.execution.pipeline import encoder_threads
from reelseek.indexing.building import Built
from reelseek.indexing.passes import Pass
from reelseek.indexing.report import Estimate
from reelseek.parallel import usable_cores
from reelseek.progress import Progress
from reelseek.sources.entries import Entry

SAMPLE_FILES = 40
TRIAL_S = 4.0  # of each sampled video
ROW_BYTES = 600


class _EncoderTrial(NamedTuple):
    loading_s: float
    frame_s: float
    on_cpu: bool
    vectors: Floats  # of one batch


def estimate(work: Pass, progress: Progress) -> Estimate:
    if not work.items:
        return Estimate(0, 0.0, 0)
    worker = work.worker(is_trial=True)
    worker.load()
    entries = [item if isinstance(item, Entry) else item.entry for item in work.items]
    sample = _sample(entries)
    frames = time_s = size = 0.0
    if work.sampling:
        frames, time_s, trial = _try_decoding([(entries[n], weight) for n, weight in sample], work.sampling, progress)
        if trial:
            size = frames * _bytes(worker.run([trial])) / len(trial.times_s)
    else:
        worker.run(work.items[:1])  # only warms up
        for number, stands_for in sample:
            began = time.perf_counter()
            built = worker.run([work.items[number]])
            time_s += stands_for * (time.perf_counter() - began)
            size += stands_for * _bytes(built)
            if not work.contents:  # stored frames are not counted again
                frames += stands_for * built.videos[0].states[0].frame_count
    return Estimate(round(frames), round(time_s, 3), round(size + ROW_BYTES * len(entries)))


def _bytes(built: Built) -> int:
    return sum(part.rows.nbytes for part in built.parts)


def _sample(entries: list[Entry]) -> list[tuple[int, float]]:
    """Pick files by number, each with how many it stands for. Larger ones are likelier, and so stand for fewer."""
    if len(entries) <= SAMPLE_FILES:
        return [(number, 1.0) for number in range(len(entries))]
    chances = np.sqrt([entry.size or 1 for entry in entries])
    order, step = np.argsort(chances), chances.sum() / SAMPLE_FILES
    picks = order[np.searchsorted(chances[order].cumsum(), step * (np.arange(SAMPLE_FILES) + 0.5))]
    numbers, counts = np.unique(picks, return_counts=True)
    return list(zip(numbers, counts * step / chances[numbers], strict=True))


def _try_decoding(
    sample: list[tuple[Entry, float]], sampling: Sampling, progress: Progress
) -> tuple[float, float, EncodedVideo | None]:
    """Return the frames and the time of the whole pass, and one batch of encoded frames as a video."""
    framings = tuple(encoder.framing() for encoder in sampling.encoders)
    frames = decoding_s = 0.0
    chunk = None
    with Decoder() as decoder:
        for position, (entry, stands_for) in enumerate(sample):
            progress("Sampling", position, len(sample))
            request = DecodeRequest(entry.path, sampling.fps, framings, end_s=TRIAL_S, fingerprint=False)
            for message in decoder.decode(request):
                chunk = message if isinstance(message, Chunk) else chunk
            assert isinstance(message, DecodeResult)
            if message.duration_s > 0:
                duration_s = message.stated_duration_s or message.duration_s
                frames += stands_for * np.ceil(duration_s * sampling.fps)
                decoding_s += stands_for * message.cpu_s * max(duration_s / TRIAL_S, 1) / usable_cores()
    if chunk is None:
        return 0.0, 0.0, None
    trials = list(map(_try_encoding, sampling.encoders, chunk.pixels))
    encoding_s = frames * sum(trial.frame_s for trial in trials)
    shares_cores = all(trial.on_cpu for trial in trials)  # a GPU encodes while the cores decode
    working_s = encoding_s + decoding_s if shares_cores else max(encoding_s, decoding_s)
    time_s = sum(trial.loading_s for trial in trials) + working_s
    count = min(len(trial.vectors) for trial in trials)
    vectors = tuple(trial.vectors[:count] for trial in trials)
    return frames, float(time_s), EncodedVideo(sample[0][0], DecodeResult(), np.arange(count) / sampling.fps, vectors)


def _try_encoding(unloaded: FrameEncoder, pictures: Pixels) -> _EncoderTrial:
    began = time.perf_counter()
    from reelseek.encoders.hardware import one_thread_per_call

    with one_thread_per_call():
        encoder = unloaded.load()
        batch = np.resize(pictures, (encoder.batch_size, *pictures.shape[1:]))
        vectors, threads = encoder.encode(batch), encoder_threads(encoder.device, usable_cores())
        ready = time.perf_counter()
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(encoder.encode, [batch] * 2 * threads))
    frame_s = (time.perf_counter() - ready) / (2 * threads * len(batch))
    return _EncoderTrial(ready - began, frame_s, encoder.device == "cpu", vectors)
