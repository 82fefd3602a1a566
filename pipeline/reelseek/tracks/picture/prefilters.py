"""Prefilter large batches, with exact products on a GPU, and a cheap estimate ahead of them on a CPU."""

import warnings
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from reelseek.arrays import Floats, Ints, widen
from reelseek.encoders.hardware import Hardware
from reelseek.encoders.kernels import CentredInt8Linear, Int8Linear, Linear
from reelseek.tracks.picture.scanning import Prefilter
from reelseek.tracks.ranking import marked

CPU_PIECE_MOMENTS, GPU_PIECE_MOMENTS = 4096, 1 << 14
CACHED_MOMENTS = 512
SAMPLE = 8192  # moments
FITTED, TRIAL = 3072, 1024  # of them: to learn how moments vary, and then how far the estimate errs
SHRINKAGE = 0.3  # towards equal variance in all directions, for the sake of content that the sample missed
LOST = 0.03  # the share of the scores' variance that the estimate may leave out
MARGIN = 6.0  # typical errors; the best matches are underestimated by far more than a random moment is
REACH = 8.0  # standard deviations that 8 bits span either way
WORTH = 0.6  # of the full product's cost
RANK_STEP = 16
CROWDED = 0.1  # of all pairs; past it, one full product is quicker than a dot product for each

warnings.filterwarnings("ignore", "Sparse (CSR tensor support|invariant checks)|The given NumPy array", module=__name__)


def gpu_prefilter(queries: Floats, device: torch.device) -> Prefilter:
    return partial(_on_device, torch.from_numpy(queries).to(device))


def _on_device(queries: Tensor, moments: Floats, floors: Floats) -> tuple[Ints, Ints, Floats]:
    products = torch.from_numpy(moments).to(queries.device).float() @ queries.T
    rows, columns = (products >= torch.from_numpy(floors).to(queries.device)).nonzero().T
    return rows.cpu().numpy(), columns.cpu().numpy(), products[rows, columns].cpu().numpy()


class Sketch:
    """Estimates a moment's products with a batch of sentences from few numbers, as the batch spans few directions.

    Those are the top singular directions of the queries, once the moments have been given equal variance in every
    direction. A pair is scored in full if its estimate comes within a margin of the query's floor. The margin grows
    with the query's measured error and with the moment's distance from the mean.
    """

    def __init__(self, queries: Floats, sample: Floats, mean: Floats, factors: tuple[Floats, Floats], cpu: Hardware):
        self._queries, self._mean = torch.from_numpy(queries), torch.from_numpy(mean)
        projection, weights = (torch.from_numpy(factor).float() for factor in factors)
        projection[-1] = self._mean
        trial, offsets, cpu = torch.from_numpy(sample), self._queries @ self._mean, replace(cpu, dtype=torch.float32)
        variances = (trial - self._mean).square().mean(dim=0)
        reach = REACH * (variances + SHRINKAGE * variances.mean()).sqrt().clamp_min(1e-12)
        self._project = (
            CentredInt8Linear(projection, self._mean, reach, cpu)
            if cpu.int8_limit
            else Linear(projection, -projection @ self._mean, cpu)
        )
        distances = (trial - self._mean).norm(dim=1, keepdim=True).clamp_min(1e-12)
        self._distance_scale = 2.5 / float(distances.mean())  # to the size of the other numbers, as 8 bits need
        kind = Int8Linear if cpu.int8_limit else Linear
        errors = (kind(weights, offsets, cpu)(self._numbers(trial)) - trial @ self._queries.T) / distances
        weights[:, -1] = MARGIN * errors.square().mean(dim=0).sqrt() / self._distance_scale
        self._bounds: Int8Linear | Linear = kind(weights, offsets, cpu)

    def _numbers(self, moments: Tensor) -> Tensor:
        """Project the moments. The last number, the distance from the mean, follows from the length and a product."""
        numbers = torch.cat([self._project(part) for part in moments.split(CACHED_MOMENTS)])
        squares = torch.linalg.vector_norm(moments, dim=1).square() - 2 * numbers[:, -1] - self._mean @ self._mean
        numbers[:, -1] = squares.clamp_min(0).sqrt() * self._distance_scale
        return numbers

    def __call__(self, moments: Floats, floors: Floats) -> tuple[Ints, Ints, Floats]:
        vectors = torch.from_numpy(moments).float()
        rows, columns = marked(self._bounds.over(self._numbers(vectors), torch.from_numpy(floors)).numpy() != 0)
        if len(rows) > CROWDED * len(vectors) * len(floors):
            products = (vectors @ self._queries.T).numpy()[rows, columns]
        else:
            bounds = np.searchsorted(rows, np.arange(len(vectors) + 1))
            parts = torch.from_numpy(bounds), torch.from_numpy(columns), torch.zeros(len(rows))
            pairs = torch.sparse_csr_tensor(*parts, (len(vectors), len(floors)), check_invariants=False)
            products = torch.sparse.sampled_addmm(pairs, vectors, self._queries.T).values().numpy()
        kept = np.flatnonzero(products >= floors[columns])
        return rows[kept], columns[kept], products[kept]


def sketch_prefilter(queries: Floats, sample: Floats, cpu: Hardware) -> Prefilter | None:
    """Fit a sketch to the queries, or return None if these queries span too many directions."""
    if len(sample) < FITTED + TRIAL:
        return None
    (count, width), sample = queries.shape, widen(np.random.default_rng(0).permutation(sample)[: FITTED + TRIAL])
    mean = sample[TRIAL:].mean(axis=0)
    centred = sample[TRIAL:] - mean
    covariance = (centred.T @ centred).astype(np.float64) / len(centred)
    if (spread := covariance.trace() / width) < 1e-10:
        return None
    root = np.linalg.cholesky(covariance + SHRINKAGE * spread * np.eye(width))
    whitened = queries @ root
    variances, directions = np.linalg.eigh(whitened.T @ whitened)
    needed = width - int(np.searchsorted(variances.cumsum(), LOST * variances.sum()))
    rank = (needed // RANK_STEP + 1) * RANK_STEP
    if rank > width or rank * (width + count) / (2 if cpu.int8_limit else 1) > WORTH * count * width:
        return None
    # A random rotation gives the numbers like sizes. The last column is left for the moment's distance from the mean.
    rotation, _ = np.linalg.qr(np.random.default_rng(0).standard_normal((rank - 1, rank - 1)))
    basis = np.pad(directions[:, 1 - rank :] @ rotation, [(0, 0), (0, 1)])
    return Sketch(queries, sample[:TRIAL], mean, (np.linalg.solve(root.T, basis).T, whitened @ basis), cpu)
