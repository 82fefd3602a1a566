"""Pictures and sentences in, unit vectors out."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import ModuleType

import numpy as np
import torch
import torch.nn.functional as F

from reelseek.arrays import Floats, Pixels, rescale
from reelseek.encoders import clip
from reelseek.encoders.catalog import Model
from reelseek.encoders.hardware import Hardware, pick_hardware
from reelseek.errors import ReelseekError

CPU_BATCH, GPU_BATCH, TEXT_BATCH = 8, 128, 64

Tower = Callable[[torch.Tensor], torch.Tensor]


def _implementation(model: Model) -> ModuleType:
    if clip.is_plain_clip(model):
        return clip
    from reelseek.encoders import general

    return general


@contextmanager
def _loading(model: Model) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # torch, safetensors, timm and transformers each have their own
        raise ReelseekError(f"cannot load model {model.name}: {type(error).__name__}: {error}") from error


def _run(tower: Tower, batch: torch.Tensor, hardware: Hardware) -> Floats:
    with torch.inference_mode():
        return F.normalize(tower(batch.to(hardware.device)).float(), dim=1).cpu().numpy()


class ImageEncoder:
    """`encode` may run in several threads at once."""

    def __init__(self, model: Model, hardware: Hardware | None = None) -> None:
        self.hardware = hardware or pick_hardware()
        self.on_cpu = self.hardware.device.type == "cpu"
        self.batch_size = CPU_BATCH if self.on_cpu else GPU_BATCH
        with _loading(model):
            self._tower: Tower = _implementation(model).ImageTower(model, self.hardware)

    def encode(self, pixels: Pixels) -> Floats:
        """`pixels` is [pictures, height, width, 3], framed as the model wants."""
        return _run(self._tower, torch.from_numpy(np.require(pixels, requirements=["C", "W"])), self.hardware)


class TextEncoder:
    """Runs in float32: queries are few, and a score should not depend on the machine that asks."""

    def __init__(self, model: Model, on_cpu: bool = False) -> None:
        self._hardware = Hardware(torch.device("cpu") if on_cpu else pick_hardware().device, torch.float32)
        with _loading(model):
            self._tower = _implementation(model).TextTower(model, self._hardware)
        self._tokenizer = self._tower.tokenizer
        self.context_length: int = self._tokenizer.context_length

    def encode(self, texts: Sequence[str], prefix: str | None = None) -> tuple[Floats, list[int]]:
        """The texts' vectors, and the positions of those that were cut to fit the context.

        With a prefix, a vector is the mean of two: the text's own, and the text's after the prefix.
        """
        if prefix:
            both, cut = self.encode([*texts, *(f"{prefix} {text}" for text in texts)])
            return rescale(both[: len(texts)] + both[len(texts) :]), [place for place in cut if place < len(texts)]
        lengths = np.array([len(self._tokenizer.encode(text, add_special_tokens=True)) for text in texts])
        order = np.argsort(lengths, kind="stable")
        batches = ([texts[i] for i in order[at : at + TEXT_BATCH]] for at in range(0, len(texts), TEXT_BATCH))
        vectors = np.concatenate([_run(self._tower, self._tokenizer(batch), self._hardware) for batch in batches])
        return vectors[np.argsort(order)], np.flatnonzero(lengths > self.context_length).tolist()


@contextmanager
def one_thread_per_call() -> Iterator[None]:
    """Whole batches on single cores beat one batch on all of them, above all while decoders want the cores too."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)
