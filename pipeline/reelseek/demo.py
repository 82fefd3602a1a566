"""Make sample footage: slow camera moves over the photographs that ship with scikit-image."""

from collections.abc import Iterator
from pathlib import Path

import av
from PIL import Image
from skimage import data

RATE, WIDTH, HEIGHT = 12, 480, 360

# Each video is a list of shots: a photograph, and the seconds it stays.
FOOTAGE = {
    "morning": [("brick", 6), ("coffee", 8), ("chelsea", 7), ("grass", 5)],
    "space": [("hubble_deep_field", 7), ("astronaut", 8), ("rocket", 6), ("moon", 5)],
    "workshop": [("coins", 6), ("gravel", 5), ("stereo_motorcycle", 8), ("camera", 7)],
}
QUERIES = ("a cat looks at the camera", "a rocket on the launch pad", "a red motorcycle in a garage")


def make_footage(folder: Path) -> Path:
    """Write the videos that `folder` lacks."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, shots in FOOTAGE.items():
        target, draft = folder / f"{name}.mp4", folder / f".{name}.mp4"
        if target.exists():
            continue
        with av.open(str(draft), "w") as output:
            stream = output.add_stream("libx264", RATE, {"preset": "veryfast"})
            stream.width, stream.height = WIDTH, HEIGHT
            for photograph, seconds in shots:
                for picture in _zoom(photograph, seconds * RATE):
                    output.mux(stream.encode(av.VideoFrame.from_image(picture)))
            output.mux(stream.encode())
        draft.replace(target)
    return folder


def _zoom(photograph: str, frames: int) -> Iterator[Image.Image]:
    pixels = getattr(data, photograph)()
    image = Image.fromarray(pixels[0] if isinstance(pixels, tuple) else pixels).convert("RGB")
    fit = min(image.width / WIDTH, image.height / HEIGHT)
    for frame in range(frames):
        scale = fit * (0.99 - 0.2 * frame / frames)
        left, top = (image.width - scale * WIDTH) / 2, (image.height - scale * HEIGHT) / 4
        yield image.resize(
            (WIDTH, HEIGHT), Image.Resampling.BILINEAR, (left, top, image.width - left, top + scale * HEIGHT)
        )
