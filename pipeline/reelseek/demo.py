"""Make sample footage: slow camera moves over the freely licensed photographs in `demo_photographs`."""

from collections.abc import Iterator
from pathlib import Path

import av
from PIL import Image

RATE, WIDTH, HEIGHT = 12, 480, 360
PHOTOGRAPHS = Path(__file__).with_name("demo_photographs")

# Each video is a list of shots: a photograph, and the seconds it stays.
FOOTAGE = {
    "morning": [("brick", 6), ("coffee", 8), ("cat", 7), ("grass", 5)],
    "space": [("astronaut", 10), ("rocket", 7), ("galaxies", 9)],
    "workshop": [("coins", 10), ("gravel", 7), ("photographer", 9)],
}
QUERIES = ("a cat looks at the camera", "a rocket on the launch pad", "a photographer with a tripod")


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
    image = Image.open(PHOTOGRAPHS / f"{photograph}.jpg").convert("RGB")
    fit = min(image.width / WIDTH, image.height / HEIGHT)
    for frame in range(frames):
        scale = fit * (0.99 - 0.2 * frame / frames)
        left, top = (image.width - scale * WIDTH) / 2, (image.height - scale * HEIGHT) / 4
        yield image.resize(
            (WIDTH, HEIGHT), Image.Resampling.BILINEAR, (left, top, image.width - left, top + scale * HEIGHT)
        )
