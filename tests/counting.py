"""Videos that tell which frame and which second one is looking at."""

import os
import signal
from fractions import Fraction

import av
import numpy as np
from PIL import Image

RATE, BITS, WIDTH, HEIGHT = 25, 10, 160, 96
SAMPLES = 48_000
COLOURS = [Image.new("RGB", (WIDTH, HEIGHT), name) for name in ("red", "cyan", "black", "yellow", "blue", "white")]


def write_counting(path, seconds=8, codec="libx264", sound="aac", layout="yuv420p", options=None, first=0):
    """Bars show each frame's number in binary. In second n the sound is a tone of `pitch(n)`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as output:
        pictures = output.add_stream(codec, RATE, {"g": "30"} | (options or {}))
        pictures.width, pictures.height, pictures.pix_fmt = WIDTH, HEIGHT, layout
        tones = sound and output.add_stream(sound, SAMPLES, layout="mono")
        for number in range(seconds * RATE):
            frame = _bars(first + number)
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


def write_slides(path, times_s, last_s=0.1, codec="libx264", options=None, sound=False, pictures=None):
    """Frame n appears at `times_s[n]`, and shows its number or `pictures[n]`. `sound` adds a silent track."""
    with av.open(str(path), "w") as output:
        stream = output.add_stream(codec, 10, options or {}, width=WIDTH, height=HEIGHT)
        stream.codec_context.time_base = tick = Fraction(1, 1000)
        silence = sound and output.add_stream("pcm_s16le", SAMPLES, layout="mono")
        packets = []
        for number, time_s in enumerate(times_s):
            frame = av.VideoFrame.from_image(pictures[number]) if pictures else _bars(number)
            frame = frame.reformat(format="yuv420p", dst_color_range="MPEG")
            frame.pts, frame.time_base = round(time_s / tick), tick
            packets += stream.encode(frame)
            if silence:
                block = av.AudioFrame.from_ndarray(np.zeros((1, SAMPLES // 10), np.int16), "s16", "mono")
                block.sample_rate, block.pts, block.time_base = SAMPLES, round(time_s * SAMPLES), Fraction(1, SAMPLES)
                packets += silence.encode(block)
        for packet in packets + stream.encode():
            if packet.stream is stream:
                packet.duration = round((last_s if packet.pts == frame.pts else 0.1) / tick)
            output.mux(packet)
    return path


def _bars(number):
    bars = (number >> np.arange(BITS) & 1).repeat(WIDTH // BITS) * 255
    return av.VideoFrame.from_ndarray(np.tile(bars.astype(np.uint8), (HEIGHT, 1)), "gray")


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
