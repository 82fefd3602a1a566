"""Cut a video where the direction of its motion through embedding space turns."""

import numpy as np
import pywt
from scipy.signal import find_peaks

from reelseek.arrays import Floats, Ints
from reelseek.method.settings import Method

STILL = 1e-8  # a step between frames this short counts as no movement
SIGNAL_LAG = 2  # signal value t describes the turn into frame t + 2


def boundary_signal(frames: Floats) -> Floats:
    """1 minus the cosine of neighbouring velocities: T unit frames give T - 2 values."""
    velocity = np.diff(frames, axis=0)
    speed = np.linalg.norm(velocity, axis=1)
    velocity /= speed[:, None] + STILL
    signal = 1 - np.clip(np.einsum("ij,ij->i", velocity[:-1], velocity[1:]), -1, 1)
    signal[(speed[:-1] <= STILL) & (speed[1:] <= STILL)] = 0
    return signal


def find_cuts(frames: Floats, method: Method) -> list[Ints]:
    """For each wavelet level, finest first, the frames that start a new segment."""
    if method.wavelet is None or len(frames) <= SIGNAL_LAG:
        return []
    signal = boundary_signal(frames)
    depth = pywt.dwt_max_level(len(signal), method.wavelet)
    bands = pywt.wavedec(signal, method.wavelet, mode="symmetric", level=depth)
    floor = 64 * np.finfo(np.float64).eps * max(1.0, signal.max()) if method.floor == "relative" else 1e-14
    cuts = []
    for level in range(1, depth + 1):
        alone = [band if band is bands[-level] else np.zeros_like(band) for band in bands]
        detail = np.abs(pywt.waverec(alone, method.wavelet, mode="symmetric")[: len(signal)])
        peaks, _ = find_peaks(detail, distance=max(method.distance, method.distance_scale * 2 ** (level - 1), 1))
        cutoff = max(detail.mean() + method.threshold * detail.std(), floor)
        cuts.append(peaks[detail[peaks] > cutoff] + SIGNAL_LAG)
    if method.nested:
        for level in reversed(range(depth - 1)):
            cuts[level] = np.union1d(cuts[level], cuts[level + 1])
    return cuts


def find_levels(frames: Floats, method: Method) -> list[Ints]:
    """The hierarchy, finest level first. A level lists its segments' first frames, then the frame count."""
    count = len(frames)
    levels = [np.concatenate([[0], cuts, [count]]) for cuts in find_cuts(frames, method)]
    if method.frame_level:
        levels.insert(0, np.arange(count + 1))
    return levels or [np.array([0, count])]
