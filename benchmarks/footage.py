"""Make 1080p, 30 fps H.264 footage from smaller videos."""

from fractions import Fraction
from pathlib import Path

import av

RATE = 30
STYLES = {
    "1080p-web": {"crf": "23"},  # x264's own rate and keyframe spacing: up to 250 frames apart
    "1080p-recorder": {"crf": "18", "g": "60"},  # a keyframe every 2 s and a higher bit rate
}


def enlarge(source: Path, target: Path, options: dict[str, str]) -> None:
    with av.open(source) as reader, av.open(target, "w") as writer:
        stream = writer.add_stream("libx264", RATE, {"preset": "veryfast", **options})
        stream.width, stream.height, stream.thread_type = 1920, 1080, "AUTO"
        written = 0
        for frame in reader.decode(video=0):
            large = frame.reformat(1920, 1080, "yuv420p", interpolation="LANCZOS")
            large.pict_type, large.time_base = 0, Fraction(1, RATE)
            while written <= frame.time * RATE:
                large.pts = written
                writer.mux(stream.encode(large))
                written += 1
        writer.mux(stream.encode())


def make_footage(style: str, sources: Path, work: Path) -> Path:
    """Return a folder with every video of `sources` in the given style, making those that are missing."""
    folder = work / style
    folder.mkdir(parents=True, exist_ok=True)
    for source in sorted(sources.iterdir()):
        target = folder / f"{source.stem}.mp4"
        if source.suffix in {".mp4", ".mkv", ".webm"} and not target.exists():
            enlarge(source, work / "unfinished.mp4", STYLES[style])
            (work / "unfinished.mp4").rename(target)
    return folder
