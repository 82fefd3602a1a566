"""Measure the maximum mean discrepancy (MMD) between two samples of vectors."""

from dataclasses import dataclass

import numpy as np

from reelseek.arrays import SHORTEST_LENGTH, Floats, Ints

KERNEL = "Gaussian, exp(-d² / 2s²), where d is the distance of two unit vectors and s the median d in both samples"


@dataclass(frozen=True)
class Sample:
    vectors: Floats  # of unit length
    groups: Ints  # vectors with one number come from one video


@dataclass(frozen=True)
class Discrepancy:
    mmd: float  # the root of `mmd_squared`, or 0
    mmd_squared: float  # an unbiased estimate, so it may be below 0 for like collections
    bandwidth: float
    samples: list[int]


def discrepancy(first: Sample, second: Sample) -> Discrepancy | None:
    """Return the MMD, or None unless each sample has two vectors or more."""
    sizes = [len(first.vectors), len(second.vectors)]
    if min(sizes) < 2:
        return None
    vectors, split = np.vstack([first.vectors, second.vectors], dtype=np.float32), sizes[0]
    squares = np.maximum(2 - 2 * (vectors @ vectors.T), 0)
    median = max(float(np.median(squares[~np.tri(len(vectors), dtype=bool)])), SHORTEST_LENGTH)
    kernel = np.exp(squares / (-2 * median))
    within = _within(kernel[:split, :split], first.groups) + _within(kernel[split:, split:], second.groups)
    squared = within - 2 * float(kernel[:split, split:].mean(dtype=np.float64))
    return Discrepancy(max(squared, 0.0) ** 0.5, squared, median**0.5, sizes)


def _within(kernel: Floats, groups: Ints) -> float:
    """Average the kernel over pairs. Those from one video are left out, or any two sets would seem to differ."""
    apart = groups[:, None] != groups
    return float(kernel[apart if apart.any() else ~np.eye(len(groups), dtype=bool)].mean(dtype=np.float64))
