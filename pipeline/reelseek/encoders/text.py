"""Sentences in, unit vectors out."""

from collections.abc import Sequence
from typing import Protocol

from safetensors import safe_open

from reelseek.arrays import Floats, rescale
from reelseek.encoders.catalog import Model, loading


class Tower(Protocol):
    context_length: int

    def __call__(self, texts: Sequence[str]) -> tuple[Floats, list[int]]:
        """The texts' embeddings, and how many tokens each has."""


class TextEncoder:
    """Runs in float32: a ranking should not depend on the machine that asks, or on the size of its batch."""

    def __init__(self, model: Model, on_cpu: bool = False) -> None:
        tower: Tower
        with loading(model):
            if model.is_plain_clip and _numpy_reads(model):
                from reelseek.encoders import sentences

                tower = sentences.TextTower(model, on_cpu)
            else:
                from reelseek.encoders import general

                tower = general.TextTower(model, on_cpu)
        self._tower, self.context_length = tower, tower.context_length

    def encode(self, texts: Sequence[str], prefix: str | None = None) -> tuple[Floats, list[int]]:
        """The texts' vectors, and the positions of those that were cut to fit the context.

        With a prefix, a vector is the mean of two: the text's own, and the text's after the prefix.
        """
        count = len(texts)
        vectors, lengths = self._tower([*texts, *(f"{prefix} {text}" for text in texts if prefix)])
        vectors, cut = rescale(vectors), [place for place in range(count) if lengths[place] > self.context_length]
        return rescale(vectors[:count] + vectors[count:]) if prefix else vectors, cut


def _numpy_reads(model: Model) -> bool:
    return safe_open(model.weights, "numpy").get_slice("token_embedding.weight").get_dtype() != "BF16"
