"""Videos, features and models that tests make for themselves."""

import json
from fractions import Fraction

import av
import h5py
import numpy as np


def write_video(
    path, seconds=3, seed=0, rate=10, size=(64, 48), codec="libx264", options=None, times=None, **open_with
):
    """Drifting noise, so that no two frames and no two seeds look alike. `times` sets each frame's time."""
    texture = np.random.default_rng(seed).integers(0, 256, (size[1] // 4, size[0] // 4, 3), np.uint8)
    texture = texture.repeat(4, axis=0).repeat(4, axis=1)
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", **open_with) as output:
        stream = output.add_stream(codec, rate, options or {})
        stream.width, stream.height = size
        stream.codec_context.time_base = tick = Fraction(1, 1000) if times else 1 / Fraction(rate)
        for number, time in enumerate(times or [Fraction(n) / rate for n in range(round(seconds * rate))]):
            frame = av.VideoFrame.from_ndarray(np.roll(texture, number, axis=1), format="rgb24")
            frame.pts, frame.time_base = round(time / tick), tick
            output.mux(stream.encode(frame))
        output.mux(stream.encode())
    return path


def scenes(seed, frames, width=16):
    """Embeddings that hold still for a few frames, then jump."""
    rng = np.random.default_rng(seed)
    scene = (rng.random(frames) < 0.15).cumsum()
    return (rng.normal(size=(frames + 1, width))[scene] + 0.3 * rng.normal(size=(frames, width))).astype(np.float32)


def write_hdf5(path, arrays, **attributes):
    with h5py.File(path, "w") as file:
        file.attrs.update(attributes)
        for name, array in arrays.items():
            file[name] = array
    return path


def save_random_clip(folder, seed=0, quick_gelu=True, **vision):
    import open_clip
    import torch
    from safetensors.torch import save_file

    config = {
        "embed_dim": 32,
        "quick_gelu": quick_gelu,
        "vision_cfg": {"image_size": 32, "patch_size": 8, "width": 64, "head_width": 32, "layers": 2} | vision,
        "text_cfg": {"context_length": 16, "vocab_size": 49408, "width": 32, "heads": 2, "layers": 2},
    }
    torch.manual_seed(seed)
    # Noise on every tensor: fresh norms and biases are ones and zeros, which would hide a mistake in their use.
    tensors = {
        k: v + 0.1 * torch.randn_like(v) * (v.ndim < 2) for k, v in open_clip.CLIP(**config).state_dict().items()
    }
    folder.mkdir(parents=True, exist_ok=True)
    save_file(tensors, folder / "open_clip_model.safetensors")
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}))
    return folder
