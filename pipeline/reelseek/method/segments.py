"""Cut a video at the peaks of its boundary signal, once for each wavelet level."""

import numpy as np
import pywt
from scipy.signal import find_peaks

from reelseek.arrays import Floats, Ints
from reelseek.method.settings import Method
from reelseek.method.signals import boundary_signal


def find_cuts(frames: Floats, method: Method) -> list[Ints]:
    """Return the frames that start a new segment, for each wavelet level, finest first."""
    if method.equal_segments:
        parts = min(method.equal_segments, len(frames))
        return [np.arange(1, parts) * len(frames) // parts]
    if method.wavelet is None or len(frames) <= 2:
        return []
    signal, lag = boundary_signal(frames, method)
    depth = pywt.dwt_max_level(len(signal), method.wavelet)
    bands = pywt.wavedec(signal, method.wavelet, mode="symmetric", level=depth)
    floor = 64 * np.finfo(np.float64).eps * max(1.0, signal.max()) if method.floor == "relative" else 1e-14
    cuts = []
    for level in range(1, depth + 1):
        alone = [band if band is bands[-level] else np.zeros_like(band) for band in bands]
        detail = np.abs(pywt.waverec(alone, method.wavelet, mode="symmetric")[: len(signal)])
        peaks, _ = find_peaks(detail, distance=max(method.distance, method.distance_scale * 2 ** (level - 1), 1))
        cutoff = max(detail.mean() + method.threshold * detail.std(), floor)
        cuts.append(peaks[detail[peaks] > cutoff] + lag)
    if method.nested:
        for level in reversed(range(depth - 1)):
            cuts[level] = np.union1d(cuts[level], cuts[level + 1])
    return cuts


def find_levels(frames: Floats, method: Method) -> list[Ints]:
    """Return the hierarchy, finest level first. A level lists its segments' first frames, then the frame count."""
    count = len(frames)
    levels = [np.concatenate([[0], cuts, [count]]) for cuts in find_cuts(frames, method)]
    if method.frame_level:
        levels.insert(0, np.arange(count + 1))
    return levels or [np.array([0, count])]
