import os
import subprocess
import sys

import av
import numpy as np
import pytest
import torch

from footage import save_random_clip
from reelseek.decoding.video import Video
from reelseek.encoders.catalog import WIDTHS, canonical_name, find_model
from reelseek.encoders.hardware import Hardware, pick_hardware
from reelseek.encoders.text import TextEncoder
from reelseek.encoders.towers import ImageEncoder
from reelseek.errors import ReelseekError, UsageError
from reference import Reference, cosines

CPU = torch.device("cpu")
TEXTS = ["a dog catches a ball", "snow", "Une femme âgée 🙂 lit", "word " * 200]


def shown(frame, container):
    aspect = container.streams.video[0].sample_aspect_ratio or 1
    return frame.to_image().resize((round(frame.width * aspect), frame.height))


@pytest.mark.parametrize(
    ("settings", "plain"),
    [({}, True), ({"quick_gelu": False, "mlp_ratio": 3.0}, True), ({"pool_type": "avg"}, False)],
)
def test_each_architecture_equals_open_clip(tmp_path, settings, plain):
    model = find_model(str(save_random_clip(tmp_path, **settings)))
    reference, pictures = (
        Reference(f"local-dir:{tmp_path}"),
        np.random.default_rng(0).integers(0, 256, (5, 32, 32, 3), "u1"),
    )
    assert model.is_plain_clip == plain
    exact = ImageEncoder(model, Hardware(CPU, torch.float32)).encode(pictures)
    np.testing.assert_allclose(exact, reference.images(pictures), atol=1e-5)
    assert cosines(ImageEncoder(model).encode(pictures), exact).min() > 0.998
    vectors, cut = TextEncoder(model).encode(TEXTS)
    np.testing.assert_allclose(vectors, reference.texts(TEXTS), atol=1e-5)
    assert cut == [3]


@pytest.mark.parametrize("name", ["clip-b32", "siglip-b16"])
def test_real_models_on_real_footage_agree_with_open_clip(shared, name):
    model = find_model(name)
    reference = Reference(model.open_clip_name)
    assert model.width == WIDTHS[name]
    ours, theirs = [], []
    for file in ("open/big_buck_bunny.mp4", "open/cars.mp4", "formats/mpeg2_1080p.ts", "msrvtt/videos/video7026.mp4"):
        pictures = dict(Video(str(shared / "data" / file)).pictures(1, model.framing, end_s=2.5))
        ours += pictures.values()
        with av.open(shared / "data" / file) as container:
            first = None
            for frame in container.decode(video=0):
                first = frame.time if first is None else first
                theirs += [shown(frame, container) for time_s in pictures if abs(frame.time - first - time_s) < 1e-4]
                if len(theirs) == len(ours):
                    break
    agreement = cosines(ImageEncoder(model).encode(np.stack(ours)), reference.images(theirs))
    assert agreement.mean() > 0.995 and agreement.min() > 0.98
    vectors, cut = TextEncoder(model).encode(TEXTS)
    assert cosines(vectors, reference.texts(TEXTS)).min() > 0.9999
    assert cut == [3]


@pytest.mark.skipif(not torch.cpu.get_capabilities().get("avx2"), reason="needs an x86 CPU")
def test_int8_holds_on_a_cpu_with_only_avx2():
    script = """
import numpy as np, skimage.data, torch
from reelseek.encoders.catalog import find_model
from reelseek.encoders.towers import Hardware, ImageEncoder
pictures = np.stack([skimage.data.astronaut()[:448:2, :448:2], skimage.data.chelsea()[:224, 100:324]])
cpu, model = torch.device("cpu"), find_model("clip-b32")
fast, exact = (ImageEncoder(model, Hardware(cpu, torch.float32, *how)).encode(pictures) for how in [(True, 63), ()])
print((fast * exact).sum(axis=1).min())
"""
    limited = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    assert float(subprocess.check_output([sys.executable, "-c", script], env=limited)) > 0.995


@pytest.mark.parametrize(
    ("flags", "dtype", "limit"),
    [
        (["avx2", "avx512_vnni", "avx512_bf16"], torch.bfloat16, 127),
        (["avx2", "avx_vnni"], torch.float32, 127),
        (["avx2"], torch.float32, 63),
        (["neon"], torch.float32, None),
    ],
)
@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
def test_arithmetic_follows_the_cpu(monkeypatch, flags, dtype, limit):
    monkeypatch.setenv("REELSEEK_DEVICE", "cpu")
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: dict.fromkeys(flags, True))
    assert (pick_hardware().dtype, pick_hardware().int8_limit) == (dtype, limit)
    monkeypatch.setenv("REELSEEK_PRECISION", "float32")
    assert (pick_hardware().dtype, pick_hardware().int8_limit) == (torch.float32, None)


def test_downloaded_models_load_without_touching_the_network():
    names = ["clip-b32", "siglip-b16", "ViT-B-32:openai"]
    script = f"""
import sys
attempts = []
def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        attempts.append(arguments)
        raise OSError("no network")
sys.addaudithook(refuse)
from reelseek.encoders.catalog import find_model
from reelseek.encoders.text import TextEncoder
short, _, long = [TextEncoder(find_model(name)).encode(["a cat"])[0] for name in {names}]
assert not attempts, attempts
assert abs(short - long).max() < 1e-6, "OpenAI's weights must run with QuickGELU under either name"
"""
    for name in names:
        find_model(name)
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_a_model_without_weights_is_refused(tmp_path):
    with pytest.raises(UsageError, match=r"names no weights: give ViT-B-32:TAG \(openai"):
        find_model("ViT-B-32")
    with pytest.raises(UsageError, match="unknown model 'clip-b33': give clip-b32, clip-l14"):
        find_model("clip-b33")
    (save_random_clip(tmp_path) / "open_clip_model.safetensors").unlink()
    with pytest.raises(ReelseekError, match="holds no weights"):
        find_model(canonical_name(tmp_path))
