"""A plain Ray Data pipeline: PyAV and open_clip's preprocessing in tasks, then `map_batches` with open_clip.

Usage: run_ray_data.py VIDEOS. Prints its frames, and its frames per second from the first batch to the last.
Every core has an encoder, and each holds only part of it, so that decoding shares the cores as it does in Reelseek.
"""

import json
import sys
import time
from pathlib import Path

import av
import numpy as np
import open_clip
import ray
import torch

from reelseek.execution.ray.session import ray_session
from reelseek.parallel import usable_cores


def decode(row):
    preprocess = open_clip.image_transform(224, is_train=False)
    with av.open(row["item"]) as container:
        stream = container.streams.video[0]
        first, due, aspect = None, 0, stream.sample_aspect_ratio or 1
        for frame in container.decode(stream):
            first = frame.time if first is None else first
            if frame.time - first + 1e-6 >= due:
                due, image = int(frame.time - first + 1e-6) + 1, frame.to_image()
                if abs(aspect - 1) > 0.01:
                    image = image.resize((round(frame.width * aspect), frame.height))
                yield {"pixels": preprocess(image).numpy()}


class Encode:
    def __init__(self):
        torch.set_num_threads(1)
        self.model = open_clip.create_model("hf-hub:timm/vit_base_patch32_clip_224.openai").eval()

    def __call__(self, batch):
        with torch.inference_mode():
            return {
                "vector": self.model.encode_image(torch.from_numpy(np.array(batch["pixels"])), normalize=True).numpy()
            }


with ray_session("local"):
    paths = [str(path) for path in sorted(Path(sys.argv[1]).iterdir())]
    frames = ray.data.from_items(paths, override_num_blocks=len(paths) // 4).flat_map(decode, num_cpus=0.5)
    pool = ray.data.ActorPoolStrategy(size=usable_cores())
    batches = frames.map_batches(Encode, batch_size=64, compute=pool, num_cpus=0.5).iter_batches(batch_size=None)
    times, counts = zip(*((time.perf_counter(), len(batch["vector"])) for batch in batches), strict=True)
    print(json.dumps({"frames": sum(counts), "rate": sum(counts[1:]) / (times[-1] - times[0])}))
