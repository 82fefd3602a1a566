"""Index on a GPU, against clip-retrieval's way of encoding: DataLoader workers, PIL and half precision.

Needs neither the network nor Lance: the model is ViT-B/32 with random weights, the videos are generated, and nothing
is stored. Each side is timed from when its model is loaded until its last video is done.
"""

import json
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import av
import numpy as np
import open_clip
import torch
from safetensors.torch import save_file

from reelseek.demo import RATE, make_footage
from reelseek.encoders.catalog import find_model
from reelseek.encoders.towers import ImageEncoder
from reelseek.execution.executor import Sampling
from reelseek.execution.local import LocalExecutor
from reelseek.execution.pipeline import encoder_threads
from reelseek.method.settings import METHODS
from reelseek.method.video import Recipe, embed_video
from reelseek.parallel import usable_cores
from reelseek.sources.scan import list_sources
from reelseek.tracks.picture.encoder import PictureEncoder
from reelseek.tracks.picture.settings import Settings
from report import Table

SMALL_COPIES, LARGE_COPIES = 250, 160  # of each of the three demo videos; of one of them at 1080p


def enlarge(source, target):
    """Write 1080p at 24 frames per second, with a camera's grain, 5 Mbit/s and a keyframe every 2 s."""
    grain = np.random.default_rng(0).integers(-4, 5, (1080 * 3 // 2 + 64, 1920), np.int16)
    target.parent.mkdir()
    with av.open(str(source)) as small, av.open(str(target), "w") as large:
        stream = large.add_stream("libx264", 2 * RATE, {"preset": "veryfast", "g": str(4 * RATE)})
        stream.width, stream.height, stream.bit_rate = 1920, 1080, 5_000_000
        stream.codec_context.thread_type = "FRAME"
        for number, frame in enumerate(small.decode(video=0)):
            planes = frame.reformat(1920, 1080, threads=1).to_ndarray()  # scaler threads would hang forked loaders
            for shift in (number * 14 % 64, (number * 14 + 7) % 64):
                noisy = (planes + grain[shift : shift + len(planes)]).clip(0, 255).astype(np.uint8)
                large.mux(stream.encode(av.VideoFrame.from_ndarray(noisy, "yuv420p")))
        large.mux(stream.encode())
    return target.parent


def repeated(folder, copies):
    for video in list(folder.iterdir()):
        for copy in range(1, copies):
            video.with_stem(f"{video.stem}{copy}").hardlink_to(video)
    return list(list_sources([folder]).entries.values())


class Frames(torch.utils.data.Dataset):
    def __init__(self, paths, preprocess):
        self.paths, self.preprocess = paths, preprocess

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, number):
        with av.open(self.paths[number]) as container:
            container.streams.video[0].thread_count = 1
            frames = (frame for frame in container.decode(video=0) if frame.pts * frame.time_base % 1 == 0)
            return torch.stack([self.preprocess(frame.to_image(threads=1)) for frame in frames]).half()


def with_loader(entries, network, preprocess):
    frames = Frames([entry.path for entry in entries], preprocess)
    loader = torch.utils.data.DataLoader(frames, 2, num_workers=usable_cores(), collate_fn=torch.cat, pin_memory=True)
    began, done = time.perf_counter(), 0
    with torch.inference_mode():
        for batch in loader:
            done += len(network.encode_image(batch.cuda(non_blocking=True), normalize=True).cpu())
    return done / (time.perf_counter() - began)


class Folding:
    """Does indexing's arithmetic, and stores nothing."""

    def load(self):
        self.recipe = Recipe(METHODS["default"])

    def run(self, batch):
        for video in batch:
            embed_video(video.times_s, video.vectors[0], video.decoded.duration_s, self.recipe)
        return len(batch)


def with_reelseek(entries, model):
    """Its decoders start while its model loads, so the frames that are waiting by then are not counted."""
    sampling = Sampling(1, (PictureEncoder(Settings(model.name, precision="float16")),))
    began, left = None, len(entries)
    with closing(LocalExecutor().start_decoding(sampling, entries, Folding())) as job:
        while left:
            left -= sum(job.collect())
            if began is None and job.frames_encoded >= 768:
                began, before = time.perf_counter(), job.frames_encoded
        return (job.frames_encoded - before) / (time.perf_counter() - began)


def tower_alone(model):
    encoder = ImageEncoder(model)
    batch = np.random.default_rng(0).integers(0, 256, (encoder.batch_size, 224, 224, 3), np.uint8)
    with ThreadPoolExecutor(encoder_threads(str(encoder.hardware.device), usable_cores())) as pool:
        list(pool.map(encoder.encode, [batch] * 12))
        began = time.perf_counter()
        return sum(map(len, pool.map(encoder.encode, [batch] * 200))) / (time.perf_counter() - began)


def prepare(work):
    config = open_clip.get_model_config("ViT-B-32-quickgelu")
    save_file(open_clip.CLIP(**config).state_dict(), work / "open_clip_model.safetensors")
    (work / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}))
    small = make_footage(work / "small")
    large = enlarge(small / "morning.mp4", work / "large" / "morning.mp4")
    return find_model(str(work)), {"480x360": repeated(small, SMALL_COPIES), "1080p": repeated(large, LARGE_COPIES)}


def main():
    with tempfile.TemporaryDirectory() as work:
        model, sets = prepare(Path(work))
        network, _, preprocess = open_clip.create_model_and_transforms(
            f"local-dir:{work}", precision="fp16", device="cuda"
        )
        with torch.inference_mode():
            network.eval().encode_image(torch.zeros(52, 3, 224, 224, dtype=torch.half, device="cuda"))
        with Table("gpu-tower", "the image tower alone, frames per second") as table:
            table.row(f"{tower_alone(model):,.0f}")
        with Table("gpu", "videos", "peer, frames per second", "Reelseek", "ratio") as table:
            for name, entries in sets.items():
                ours, theirs = with_reelseek(entries, model), with_loader(entries, network, preprocess)
                table.row(name, f"{theirs:,.0f}", f"{ours:,.0f}", f"{ours / theirs:.2f}x")


if __name__ == "__main__":
    main()
