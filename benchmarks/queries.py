"""Encoding sentences, and a search from a cold start, against open_clip."""

import os
import sys
from unittest.mock import patch

import numpy as np
import open_clip
import torch

import mixtures
from measure import HERE, REELSEEK, WORK, clocked, figure, heading, median_s, row, run_parts, shown, timed
from reelseek.arrays import rescale
from reelseek.encoders.catalog import find_model
from reelseek.encoders.text import TextEncoder
from reelseek.method.settings import METHODS

SENTENCES, PEER_BATCH = 1000, 64
TEXT = "a dog catches a ball"


def time_encoding():
    """Both sides tokenise, and neither loads its model on the clock."""
    model, texts, prefix = find_model("clip-b32"), mixtures.sentences()[:SENTENCES], METHODS["default"].prefix
    encoder, frames = TextEncoder(model, on_cpu=True), np.concatenate(mixtures.real_videos())
    network, tokenizer = open_clip.create_model(model.open_clip_name).eval(), open_clip.get_tokenizer("ViT-B-32")

    @torch.inference_mode()
    def stock(texts):
        batches = (tokenizer(texts[at : at + PEER_BATCH]) for at in range(0, len(texts), PEER_BATCH))
        return torch.cat([network.encode_text(batch, normalize=True) for batch in batches]).numpy()

    stock(texts[:PEER_BATCH]), encoder.encode(texts[:PEER_BATCH])
    (plain_s, plain), (prefixed_s, prefixed) = clocked(stock, texts), clocked(stock, [f"{prefix} {t}" for t in texts])
    heading(f"{SENTENCES:,} sentences", "open_clip", "Reelseek", "largest difference", "the same top 10 frames")
    cases = {"once each": (None, plain_s, plain)}
    cases["with and without the prefix"] = (prefix, plain_s + prefixed_s, rescale(plain + prefixed))
    for name, (before, theirs_s, theirs) in cases.items():
        ours_s, (ours, _) = clocked(encoder.encode, texts, before)
        same = np.equal(*(np.sort(np.argsort(vectors @ frames.T)[:, -10:]) for vectors in (ours, theirs))).all(axis=1)
        row(name, shown(theirs_s), shown(ours_s), f"{np.abs(ours - theirs).max():.0e}", f"{same.mean():.1%}")
        figure(f"encoding 1,000 sentences {name}", ours_s, "open_clip's `encode_text`", theirs_s)


def time_cold():
    """The script is kept off the network, which would only slow it."""
    mixtures.real_videos()
    heading("moments", "a plain script", "reelseek search")
    for name, index in {"8,666": WORK / "index-plain", "1 million": mixtures.index_of(1_000_000).path}.items():
        shards = mixtures.snapshot(index).moments.shards()
        np.save(file := WORK / "vectors.npy", np.concatenate([shard.moments for shard in shards], dtype=np.float32))
        script = [sys.executable, HERE / "peers" / "run_plain_search.py", file, TEXT]
        with patch.dict(os.environ, HF_HUB_OFFLINE="1"):
            theirs = median_s(lambda script=script: timed(*script), 5)
        ours = median_s(lambda index=index: timed(*REELSEEK, "search", TEXT, "--index", index, "--json"), 5)
        row(name, shown(theirs), shown(ours))
        figure(f"a cold `reelseek search`, {name} moments", ours, "a script with open_clip and NumPy", theirs)
        file.unlink()


if __name__ == "__main__":
    run_parts(__doc__, time_encoding, time_cold)
