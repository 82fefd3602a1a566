"""Choose which frames the model sees, and at what size. These are the rules that it was trained under."""

import math

import numpy as np

from reelseek.decoding.framing import Framing
from reelseek.errors import BadVideoError

FPS = 2
MIN_FRAMES, MAX_FRAMES = 4, 768
LONGEST_S = MAX_FRAMES / FPS  # beyond this, sampling thins out
PATCH, MERGE, FRAMES_PER_PATCH = 16, 2, 2
TOKEN_SIDE = PATCH * MERGE  # pixels
MIN_PIXELS, MAX_PIXELS = 2048, 786_432  # of one frame
VIDEO_PIXELS = 8_388_608  # of one frame from each pair: 8,192 tokens
MAX_ASPECT = 200


def choose_frames(total: int, rate: float, height: int, width: int) -> tuple[list[int], Framing]:
    if total < FRAMES_PER_PATCH:
        raise BadVideoError(f"grounding needs at least {FRAMES_PER_PATCH} frames, and found {total}")
    count = int(min(max(total / rate * FPS, MIN_FRAMES), MAX_FRAMES, total)) // FRAMES_PER_PATCH * FRAMES_PER_PATCH
    return _spread(total - 1, count), Framing(*_size(height, width, count), resize_mode="squash")


def _spread(last: int, count: int) -> list[int]:
    """Compute `torch.linspace(0, last, count).round()`, which steps inwards from both ends, in float32."""
    step, indexes = float(np.float32(last) / np.float32(count - 1)), np.arange(count)
    exact = np.where(indexes < count // 2, step * indexes, last - step * (count - 1 - indexes))
    return np.minimum(exact.astype(np.float32).round().astype(int), last).tolist()


def _size(height: int, width: int, count: int) -> tuple[int, int]:
    if max(height, width) > MAX_ASPECT * min(height, width):
        raise BadVideoError(f"its shape, {width}x{height}, is beyond the model's limit of {MAX_ASPECT} to 1")
    most = min(MAX_PIXELS, VIDEO_PIXELS / count * FRAMES_PER_PATCH)
    rows, columns = (max(round(side / TOKEN_SIDE), 1) for side in (height, width))
    if rows * columns * TOKEN_SIDE**2 > most:
        shrink = math.sqrt(height * width / most)
        rows, columns = (math.floor(side / shrink / TOKEN_SIDE) for side in (height, width))
    elif rows * columns * TOKEN_SIDE**2 < MIN_PIXELS:
        grow = math.sqrt(MIN_PIXELS / (height * width))
        rows, columns = (math.ceil(side * grow / TOKEN_SIDE) for side in (height, width))
    if rows * columns * TOKEN_SIDE**2 < MIN_PIXELS:
        raise BadVideoError(f"its shape, {width}x{height}, is too narrow to fit {count} frames into the model")
    return rows * TOKEN_SIDE, columns * TOKEN_SIDE
