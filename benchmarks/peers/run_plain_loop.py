"""The plain loop: PyAV with threads, open_clip's preprocessing, batches of 64, float32.

Usage: run_plain_loop.py VIDEOS OUTPUT. Its embeddings are also the reference for accuracy.
"""

import sys
from pathlib import Path

import av
import numpy as np
import open_clip
import torch

videos, output = map(Path, sys.argv[1:])
model, _, preprocess = open_clip.create_model_and_transforms("hf-hub:timm/vit_base_patch32_clip_224.openai")
model.eval()
names, batch, vectors = [], [], []


def encode():
    with torch.inference_mode():
        vectors.append(model.encode_image(torch.stack(batch), normalize=True).numpy())
    batch.clear()


for path in sorted(videos.iterdir()):
    with av.open(path) as container:
        stream = container.streams.video[0]
        stream.thread_type = "AUTO"
        first, due, aspect = None, 0, stream.sample_aspect_ratio or 1
        for frame in container.decode(stream):
            first = frame.time if first is None else first
            if frame.time - first + 1e-6 >= due:
                due = int(frame.time - first + 1e-6) + 1
                names.append(path.stem)
                image = frame.to_image()
                if abs(aspect - 1) > 0.01:  # the same pictures as Reelseek takes: with square pixels
                    image = image.resize((round(frame.width * aspect), frame.height))
                batch.append(preprocess(image))
                if len(batch) == 64:
                    encode()
if batch:
    encode()
np.savez(output / "frames.npz", names=names, vectors=np.concatenate(vectors))
print(len(names))
