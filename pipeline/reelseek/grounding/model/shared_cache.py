"""Keep one attention cache for a video and all the answers being written about it.

The video's keys and values are stored once. The answers' tokens follow, interleaved in one sequence, and a mask lets
each see only the video and its own earlier tokens. A step then reads the weights and the video once for all answers,
and nothing is padded or copied.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

ATTENTION = "reelseek_shared_video"
VIDEO = -1  # the owner of the tokens that every answer sees
# Not cuDNN, which plans anew for each length of the cache.
KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class SharedCache:
    def __init__(self, text_model: Any, capacity: int) -> None:
        config, device = text_model.config, text_model.device
        shape = config.num_hidden_layers, 2, 1, config.num_key_value_heads, capacity, config.head_dim
        self._cache = torch.empty(shape, dtype=text_model.dtype, device=device)
        self._owners = torch.empty(capacity, dtype=torch.long, device=device)
        self._group = config.num_attention_heads // config.num_key_value_heads
        self._start = self._end = 0
        self._mask: Tensor | None = None

    def rewind(self, length: int) -> None:
        self._end = length

    def admit(self, owners: Tensor, *, masked: bool) -> None:
        """Make room for the next pass's tokens. Unmasked, they see all that is stored; the first pass is causal."""
        self._start, self._end = self._end, self._end + len(owners)
        self._owners[self._start : self._end] = owners
        self._mask = None
        if masked:
            stored = self._owners[: self._end]
            visible = ((stored == owners[:, None]) | (stored == VIDEO)).tril(self._start)
            self._mask = torch.where(visible, 0.0, -torch.inf).to(self._cache.dtype).repeat(self._group, 1)

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        """Store the keys and values, and attend to the cache. All tensors are [1, heads, tokens, width]."""
        keys, values = self._cache[layer, :, :, :, : self._end]
        keys[:, :, self._start :], values[:, :, self._start :] = key, value
        if self._start == 0:
            key, value = key.repeat_interleave(self._group, 1), value.repeat_interleave(self._group, 1)
            return scaled_dot_product_attention(query, key, value, is_causal=True, scale=scale)
        folded = query.reshape(1, key.shape[1], -1, key.shape[3])  # heads that share keys become rows of one head
        return scaled_dot_product_attention(folded, keys, values, self._mask, scale=scale).reshape(query.shape)


def _attention(module: Any, query: Tensor, key: Tensor, value: Tensor, _: object, **given: Any) -> tuple[Tensor, None]:
    return given["shared"].attend(module.layer_idx, query, key, value, given["scaling"]).transpose(1, 2), None


AttentionInterface.register(ATTENTION, _attention)


@contextmanager
def using_shared_cache(text_model: Any) -> Iterator[None]:
    """Make the model's passes take `shared=` in place of a cache and a mask, within the block."""
    usual = text_model.config._attn_implementation
    text_model.set_attn_implementation(ATTENTION)
    try:
        with torch.inference_mode(), sdpa_kernel(KERNELS):
            yield
    finally:
        text_model.set_attn_implementation(usual)
