"""Run plain CLIP's text tower: in NumPy, so that a search need not load torch, and on torch's arrays for a GPU.

No token sees those after it. So there is no padding, and sentences that begin alike share the work on that part.
"""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np
from safetensors import safe_open

from reelseek.arrays import Floats, widen
from reelseek.encoders.catalog import QUICK_GELU, Model
from reelseek.encoders.tokens import tokenise
from reelseek.parallel import in_order, single_threaded_blas

CPU_TOKENS, GPU_TOKENS = 768, 1 << 15  # in a batch
GPU_FROM = 4000  # sentences: fewer are done before torch has loaded
THREADS_PER_TREE = 4
LENGTH_STEP = 4  # sentences within this of one length attend together
NORM_EPSILON = 1e-5
_OTHER_WEIGHTS = ("positional_embedding", "ln_final.", "text_projection", "transformer.")

Array: TypeAlias = Any  # NumPy's or torch's
Tokens: TypeAlias = tuple[int, ...]


@dataclass(frozen=True)
class _Tree:
    """Holds sentences as a prefix tree: each distinct beginning is a node."""

    tokens: list[int]
    positions: list[int]
    paths: list[list[int]]  # each sentence's nodes; the last is its end mark


def _trees(sentences: list[Tokens], size: int) -> Iterator[_Tree]:
    """Split sorted, distinct sentences into trees of about `size` nodes."""
    tree, before = _Tree([], [], []), Tokens()
    for sentence in sentences:
        if len(tree.tokens) >= size:
            yield tree
            tree, before = _Tree([], [], []), ()
        shared = next((n for n, (old, new) in enumerate(zip(before, sentence, strict=False)) if old != new), 0)
        count = len(tree.tokens)
        tree.paths.append([*(tree.paths[-1][:shared] if shared else ()), *range(count, count + len(sentence) - shared)])
        tree.tokens.extend(sentence[shared:])
        tree.positions.extend(range(shared, len(sentence)))
        before = sentence
    yield tree


class _Network:
    def __init__(self, model: Model, weights: dict[str, Floats], library: Any, put: Callable[[Any], Array]) -> None:
        config = model.config["text_cfg"]
        self._layers, self._heads = config.get("layers", 12), config.get("heads", 8)
        self._quick, self._library, self._put = bool(model.config.get("quick_gelu")), library, put
        self._weights = {name: put(values) for name, values in weights.items()}
        self._product: Callable[[Array, Array], Array] = lambda x, weight: x @ weight.T

    def on(self, threads: Executor, count: int) -> "_Network":
        """Return a copy that multiplies on these threads. BLAS's own spin, which costs tenfold on a busy machine."""

        def product(x: Floats, weight: Floats) -> Floats:
            return np.hstack(list(threads.map(lambda part: x @ part.T, np.array_split(weight, count))))

        (shared := copy.copy(self))._product = product
        return shared

    def __call__(self, tree: _Tree, words: Floats) -> Array:
        x = self._put(words) + self._weights["positional_embedding"][tree.positions]
        groups = list(self._groups(tree.paths))
        for layer in range(self._layers):
            at = f"transformer.resblocks.{layer}."
            seen = self._attend(self._linear(self._norm(x, at + "ln_1."), at + "attn.in_proj_"), groups)
            if layer == self._layers - 1:
                ends = [path[-1] for path in tree.paths]
                x, seen = x[ends], seen[ends]
            x += self._linear(seen, at + "attn.out_proj.")
            wide = self._activate(self._linear(self._norm(x, at + "ln_2."), at + "mlp.c_fc."))
            x += self._linear(wide, at + "mlp.c_proj.")
        return self._norm(x, "ln_final.") @ self._weights["text_projection"]

    def _groups(self, paths: list[list[int]]) -> Iterator[tuple[Array, Array, Array, Array]]:
        """Yield padded paths of like length, the positions in them of nodes not yet seen, those nodes, and the mask."""
        lengths, done = dict[int, list[list[int]]](), np.zeros(paths[-1][-1] + 1, bool)
        for path in paths:
            lengths.setdefault(len(path) // LENGTH_STEP, []).append(path)
        for group in lengths.values():
            length = max(map(len, group))
            padded = np.array([path + path[:1] * (length - len(path)) for path in group])
            nodes, positions = np.unique(padded, return_index=True)
            new, done[nodes] = ~done[nodes], True
            mask = np.triu(np.full((length, length), -np.inf, np.float32), 1)
            yield self._put(padded), self._put(positions[new]), self._put(nodes[new]), self._put(mask)

    def _attend(self, projected: Array, groups: list[tuple[Array, Array, Array, Array]]) -> Array:
        library, width = self._library, projected.shape[1] // 3
        seen, parts = library.empty_like(projected[:, :width]), projected.reshape(len(projected), 3, self._heads, -1)
        for paths, positions, nodes, mask in groups:
            query, key, value = (parts[paths, part].swapaxes(1, 2) for part in range(3))
            weights = query @ key.swapaxes(2, 3) / math.sqrt(width / self._heads) + mask
            weights = library.exp(weights - library.amax(weights, axis=-1, keepdims=True))
            weights /= weights.sum(axis=-1, keepdims=True)
            seen[nodes] = (weights @ value).swapaxes(1, 2).reshape(-1, width)[positions]
        return seen

    def _linear(self, x: Array, name: str) -> Array:
        x = self._product(x, self._weights[name + "weight"])
        x += self._weights[name + "bias"]
        return x

    def _norm(self, x: Array, name: str) -> Array:
        x = x - x.mean(axis=1, keepdims=True)
        x *= (self._library.einsum("ij,ij->i", x, x)[:, None] / x.shape[1] + NORM_EPSILON) ** -0.5
        x *= self._weights[name + "weight"]
        x += self._weights[name + "bias"]
        return x

    def _activate(self, x: Array) -> Array:
        if self._quick:
            with np.errstate(over="ignore"):
                divisor = x * -QUICK_GELU
                self._library.exp(divisor, out=divisor)
            divisor += 1
            x /= divisor
        elif self._library is np:
            from scipy.special import ndtr

            x *= ndtr(x)
        else:
            x *= self._library.special.ndtr(x)
        return x


class ClipTextTower:
    def __init__(self, model: Model, on_cpu: bool) -> None:
        self.context_length: int = model.config["text_cfg"].get("context_length", 77)
        file = safe_open(model.weights, "numpy")
        names = file.keys()
        self._weights = {name: widen(file.get_tensor(name)) for name in names if name.startswith(_OTHER_WEIGHTS)}
        self._model, self._on_cpu, self._words = model, on_cpu, file.get_slice("token_embedding.weight")
        self._network = _Network(model, self._weights, np, np.asarray)

    @cached_property
    def _on_gpu(self) -> _Network | None:
        import torch

        from reelseek.encoders.hardware import pick_hardware

        if (device := pick_hardware().device).type == "cpu":
            return None
        return _Network(self._model, self._weights, torch, lambda values: torch.from_numpy(values).to(device))

    def __call__(self, texts: Sequence[str]) -> tuple[Floats, list[int]]:
        """Return the texts' embeddings, and how many tokens each has."""
        whole, limit = list(map(tokenise, texts)), self.context_length
        sentences = [(*tokens[:-1][: limit - 1], tokens[-1]) for tokens in whole]
        distinct = sorted(set(sentences))
        used = np.unique([token for sentence in distinct for token in sentence])
        words = widen(np.concatenate([self._words[token : token + 1] for token in used.tolist()]))
        gpu = self._on_gpu if len(texts) >= GPU_FROM and not self._on_cpu else None

        def embed(network: _Network, tree: _Tree) -> Array:
            return network(tree, words[used.searchsorted(tree.tokens)])

        trees = list(_trees(distinct, GPU_TOKENS if gpu else CPU_TOKENS))
        with single_threaded_blas() as count, ThreadPoolExecutor(few := min(count, THREADS_PER_TREE)) as threads:
            if gpu:
                parts = [embed(gpu, tree).cpu().numpy() for tree in trees]
            elif len(trees) == 1:
                parts = [embed(self._network.on(threads, few), trees[0])]
            else:
                parts = list(in_order(partial(embed, self._network), trees, count))
        rows = {sentence: row for row, sentence in enumerate(distinct)}
        return np.concatenate(parts)[[rows[sentence] for sentence in sentences]], list(map(len, whole))
