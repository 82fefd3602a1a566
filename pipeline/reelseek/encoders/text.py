"""Embed sentences as unit vectors."""

from collections.abc import Sequence

from safetensors import safe_open

from reelseek.arrays import Floats, rescale
from reelseek.encoders.catalog import Model, loading
from reelseek.encoders.sentences import ClipTextTower


class TextEncoder:
    """Embeds text in float32: a ranking should not depend on the machine that asks, or on the size of its batch."""

    def __init__(self, model: Model, on_cpu: bool = False) -> None:
        with loading(model):
            if not (model.is_plain_clip and _numpy_reads(model)):
                from reelseek.encoders.general import OpenClipTextTower

                self._tower: OpenClipTextTower | ClipTextTower = OpenClipTextTower(model, on_cpu)
            else:
                self._tower = ClipTextTower(model, on_cpu)
        self.context_length = self._tower.context_length

    def encode(self, texts: Sequence[str], prefix: str | None = None) -> tuple[Floats, list[int]]:
        """Return the texts' vectors, and the positions of those that were cut to fit the context.

        With a prefix, a vector is the mean of two: the text's own, and the text's after the prefix.
        """
        count = len(texts)
        vectors, lengths = self._tower([*texts, *(f"{prefix} {text}" for text in texts if prefix)])
        vectors, cut = rescale(vectors), [row for row in range(count) if lengths[row] > self.context_length]
        return rescale(vectors[:count] + vectors[count:]) if prefix else vectors, cut


def _numpy_reads(model: Model) -> bool:
    return safe_open(model.weights, "numpy").get_slice("token_embedding.weight").get_dtype() != "BF16"
