"""Videos that tell which frame and which second one is looking at."""

import os
import signal
from fractions import Fraction

import av
import numpy as np

RATE, BITS, WIDTH, HEIGHT = 25, 10, 160, 96
SAMPLES = 48_000


def write_counting(path, seconds=8, codec="libx264", sound="aac", layout="yuv420p", options=None, first=0):
    """Bars show each frame's number in binary. In second n the sound is a tone of `pitch(n)`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as output:
        pictures = output.add_stream(codec, RATE, {"g": "30"} | (options or {}))
        pictures.width, pictures.height, pictures.pix_fmt = WIDTH, HEIGHT, layout
        tones = sound and output.add_stream(sound, SAMPLES, layout="mono")
        for number in range(seconds * RATE):
            bars = ((first + number) >> np.arange(BITS) & 1).repeat(WIDTH // BITS) * 255
            frame = av.VideoFrame.from_ndarray(np.tile(bars.astype(np.uint8), (HEIGHT, 1)), "gray")
            frame.pts, frame.time_base = number, Fraction(1, RATE)
            output.mux(pictures.encode(frame.reformat(format=layout, dst_color_range="MPEG")))
            if tones:
                places = np.arange(number * SAMPLES // RATE, (number + 1) * SAMPLES // RATE)
                wave = 0.5 * np.sin(2 * np.pi * pitch((first + number) // RATE) * places / SAMPLES)
                block = av.AudioFrame.from_ndarray(wave[None].astype(np.float32), "fltp", "mono")
                block.sample_rate, block.pts, block.time_base = SAMPLES, int(places[0]), Fraction(1, SAMPLES)
                output.mux(tones.encode(block))
        for stream in output.streams:
            output.mux(stream.encode())
    return path


def crash(_):
    """An errand that ends its decoder."""
    os.kill(os.getpid(), signal.SIGKILL)


def pitch(second):
    return 400 + 200 * second


def number_in(pixels):
    row = np.asarray(pixels, float)[len(pixels) // 2].reshape(len(pixels[0]), -1)[:, 0]
    return sum(int(row[int((bit + 0.5) * len(row) / BITS)] > 128) << bit for bit in range(BITS))


def numbers_in(file):
    with av.open(file) as clip:
        return [number_in(frame.to_ndarray(format="rgb24")) for frame in clip.decode(video=0)]


def wave_in(file):
    with av.open(file) as clip:
        return np.concatenate([frame.to_ndarray()[0] for frame in clip.decode(audio=0)])


def pitch_at(wave, time_s):
    """Over the next 20 ms."""
    stretch = wave[round(time_s * SAMPLES) :][: SAMPLES // 50]
    return np.abs(np.fft.rfft(stretch)).argmax() * 50
