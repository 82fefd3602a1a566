"""Index on a GPU, against clip-retrieval's way of encoding: DataLoader workers, PIL and half precision.

Needs neither the network nor Lance: the model is ViT-B/32 with random weights, the videos are generated,
and nothing is stored. Imports are left out for both.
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

from reelseek.demo import make_footage
from reelseek.encoders.catalog import find_model
from reelseek.encoders.towers import ImageEncoder
from reelseek.media.sources import list_sources
from reelseek.method.settings import METHODS
from reelseek.runners.cores import usable_cores
from reelseek.runners.local import LocalRunner
from reelseek.runners.pipeline import encoder_lanes

COPIES = 400  # of each of the three demo videos: 31,200 frames in all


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


def with_loader(paths, folder):
    network, _, preprocess = open_clip.create_model_and_transforms(
        f"local-dir:{folder}", precision="fp16", device="cuda"
    )
    loader = torch.utils.data.DataLoader(
        Frames(paths, preprocess), batch_size=8, num_workers=usable_cores(), collate_fn=torch.cat, pin_memory=True
    )
    began, frames = time.perf_counter(), 0
    with torch.inference_mode():
        for batch in loader:
            frames += len(network.eval().encode_image(batch.cuda(non_blocking=True), normalize=True).cpu())
    return frames / (time.perf_counter() - began)


def with_reelseek(entries, model):
    began, left = time.perf_counter(), len(entries)
    with closing(LocalRunner(entries, model, 1, METHODS["default"], "float16")) as runner:
        while left:
            left -= len(runner.collect())
        return runner.frames_encoded / (time.perf_counter() - began)


def tower_alone(model):
    encoder = ImageEncoder(model)
    batch = np.random.default_rng(0).integers(0, 256, (encoder.batch_size, 224, 224, 3), np.uint8)
    with ThreadPoolExecutor(encoder_lanes(encoder, usable_cores())) as pool:
        list(pool.map(encoder.encode, [batch] * 12))
        began = time.perf_counter()
        return sum(map(len, pool.map(encoder.encode, [batch] * 200))) / (time.perf_counter() - began)


def main():
    with tempfile.TemporaryDirectory() as name:
        work, config = Path(name), open_clip.get_model_config("ViT-B-32-quickgelu")
        save_file(open_clip.CLIP(**config).state_dict(), work / "open_clip_model.safetensors")
        (work / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}))
        for video in list(make_footage(work / "videos").iterdir()):
            for copy in range(1, COPIES):
                video.with_stem(f"{video.stem}{copy}").hardlink_to(video)
        entries, model = list(list_sources([work / "videos"]).entries.values()), find_model(name)
        print(f"{torch.cuda.get_device_name()}, {usable_cores()} cores; frames per second")
        print(f"image tower alone, from host memory: {tower_alone(model):,.0f}")
        ours, theirs = with_reelseek(entries, model), with_loader([entry.path for entry in entries], work)
        print(f"decode, encode and fold: {ours:,.0f}; DataLoader, PIL and float16: {theirs:,.0f}; {ours / theirs:.2f}x")


if __name__ == "__main__":
    main()
