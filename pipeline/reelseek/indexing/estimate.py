"""Estimate a run's time and disk from a real trial on a sample of its files."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from reelseek.database.root import Settings
from reelseek.database.snapshot import Snapshot
from reelseek.database.videos import VideoRow
from reelseek.decoding.decoder import Decoder
from reelseek.decoding.messages import Chunk, DecodeRequest, DecodeResult
from reelseek.encoders.catalog import Model
from reelseek.execution.pipeline import encoder_threads
from reelseek.indexing.report import Estimate
from reelseek.indexing.rows import entry_of
from reelseek.method.video import Recipe
from reelseek.parallel import usable_cores
from reelseek.progress import Progress
from reelseek.sources.entries import Entry
from reelseek.tracks.picture.building import fold_again, read_features

SAMPLE_FILES = 40
TRIAL_S = 4.0  # of each sampled video
GRAPH_BYTES_PER_FRAME = 400
ROW_BYTES = 600


def _sample(entries: list[Entry]) -> list[tuple[Entry, float]]:
    """Files, each with the number of files it stands for. Larger ones are likelier, and so stand for fewer."""
    if len(entries) <= SAMPLE_FILES:
        return [(entry, 1.0) for entry in entries]
    ordered = sorted(entries, key=lambda entry: entry.size or 0)
    chances = np.sqrt([entry.size or 1 for entry in ordered])
    step = chances.sum() / SAMPLE_FILES
    picks, counts = np.unique(
        np.searchsorted(chances.cumsum(), step * (np.arange(SAMPLE_FILES) + 0.5)), return_counts=True
    )
    return [(ordered[pick], count * step / chances[pick]) for pick, count in zip(picks, counts, strict=True)]


def _disk_bytes(videos: int, frames: float, settings: Settings) -> int:
    """As if every frame had a moment, which holds for the default method and is an upper bound for the rest."""
    frame = np.dtype(settings.precision).itemsize
    return round(
        videos * ROW_BYTES + frames * ((settings.width or 0) * (frame + min(frame, 4)) + GRAPH_BYTES_PER_FRAME)
    )


def estimate_features(entries: list[Entry], settings: Settings) -> Estimate:
    frames = time_s = 0.0
    for position, (entry, stands_for) in enumerate((sample := _sample(entries))[:1] + sample):
        began = time.perf_counter()
        (outcome,) = read_features(settings, Recipe(settings.method), [entry])
        if position and outcome.content:  # the first turn only warms up
            frames += stands_for * outcome.content.frame_count
            time_s += stands_for * (time.perf_counter() - began)
    return Estimate(round(frames), round(time_s, 3), _disk_bytes(len(entries), frames, settings))


def estimate_folding(rows: list[VideoRow], snapshot: Snapshot, settings: Settings) -> Estimate:
    """For a new method, which encodes no frame and stores none again."""
    sample, frames = rows[:: len(rows) // SAMPLE_FILES + 1], sum(row.frame_count for row in rows)
    videos = [(entry_of(row), row.video_key or 0, row.duration_s or 0.0) for row in sample]
    list(fold_again(snapshot, Recipe(settings.method), videos[:1]))  # only warms up
    began = time.perf_counter()
    folded = sum(1 for _ in fold_again(snapshot, Recipe(settings.method), videos))
    time_s = folded and (time.perf_counter() - began) * frames / sum(row.frame_count for row in sample)
    kept = frames * (settings.width or 0) * np.dtype(settings.precision).itemsize
    return Estimate(0, round(time_s, 3), _disk_bytes(len(rows), frames, settings) - kept)


def estimate_videos(entries: list[Entry], model: Model, settings: Settings, progress: Progress) -> Estimate:
    sample, frames, decoding_s, pictures = _sample(entries), 0.0, 0.0, None
    with Decoder() as decoder:
        for position, (entry, stands_for) in enumerate(sample):
            progress("Sampling", position, len(sample))
            request = DecodeRequest(entry.path, settings.fps, model.framing, end_s=TRIAL_S, fingerprint=False)
            for message in decoder.decode(request):
                if isinstance(message, Chunk):
                    pictures = message.pixels
            assert isinstance(message, DecodeResult)
            if message.duration_s > 0:
                duration_s = message.stated_duration_s or message.duration_s
                frames += stands_for * np.ceil(duration_s * settings.fps)
                decoding_s += stands_for * message.cpu_s * max(duration_s / TRIAL_S, 1)
    if pictures is None:
        return Estimate(0, 0.0, 0)

    began = time.perf_counter()
    from reelseek.encoders.hardware import one_thread_per_call
    from reelseek.encoders.towers import ImageEncoder

    with one_thread_per_call():
        encoder = ImageEncoder(model)
        batch, lanes = (
            np.resize(pictures, (encoder.batch_size, *pictures.shape[1:])),
            encoder_threads(str(encoder.hardware.device), usable_cores()),
        )
        encoder.encode(batch)
        ready = time.perf_counter()
        with ThreadPoolExecutor(lanes) as pool:
            list(pool.map(encoder.encode, [batch] * 2 * lanes))
    encoding_s = frames * (time.perf_counter() - ready) / (2 * lanes * len(batch))
    decoding_s /= usable_cores()
    time_s = ready - began + (encoding_s + decoding_s if encoder.on_cpu else max(encoding_s, decoding_s))
    return Estimate(round(frames), round(float(time_s), 3), _disk_bytes(len(entries), frames, settings))
