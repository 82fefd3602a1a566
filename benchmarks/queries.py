"""Time the encoding of sentences, and a search from a cold start, against open_clip."""

import os
import sys
from unittest.mock import patch

import numpy as np
import open_clip
import torch

import mixtures
from measure import HERE, REELSEEK, WORK, clocked, median_s, run_parts, shown, timed
from reelseek.arrays import rescale
from reelseek.encoders.catalog import find_model
from reelseek.encoders.text import TextEncoder
from reelseek.method.settings import METHODS
from report import Table, headline, ratio
from stored import read_moments

SENTENCES, PEER_BATCH = 1000, 64
TEXT = "a dog catches a ball"


def time_encoding():
    """Time encoding. Both sides tokenise, and neither loads its model on the clock."""
    model, texts, prefix = find_model("clip-b32"), mixtures.sentences()[:SENTENCES], METHODS["default"].prefix
    encoder, frames = TextEncoder(model, on_cpu=True), np.concatenate(mixtures.real_videos())
    network, tokenizer = open_clip.create_model(model.open_clip_name).eval(), open_clip.get_tokenizer("ViT-B-32")

    @torch.inference_mode()
    def stock(texts):
        batches = (tokenizer(texts[at : at + PEER_BATCH]) for at in range(0, len(texts), PEER_BATCH))
        return torch.cat([network.encode_text(batch, normalize=True) for batch in batches]).numpy()

    stock(texts[:PEER_BATCH]), encoder.encode(texts[:PEER_BATCH])
    (plain_s, plain), (prefixed_s, prefixed) = clocked(stock, texts), clocked(stock, [f"{prefix} {t}" for t in texts])
    cases = {"once each": (None, plain_s, plain)}
    cases["with and without the prefix"] = (prefix, plain_s + prefixed_s, rescale(plain + prefixed))
    with Table("sentences", "1,000 sentences", "open_clip", "Reelseek", "ratio", "the same top 10 frames") as table:
        for name, (before, theirs_s, theirs) in cases.items():
            ours_s, (ours, _) = clocked(encoder.encode, texts, before)
            tops = (np.sort(np.argsort(vectors @ frames.T)[:, -10:]) for vectors in (ours, theirs))
            same = np.equal(*tops).all(axis=1)
            table.row(name, shown(theirs_s), shown(ours_s), ratio(theirs_s, ours_s), f"{same.mean():.1%}")


def cold_times(index):
    """Return our time and a plain script's. The script is kept off the network, which would only slow it."""
    np.save(file := WORK / "vectors.npy", read_moments(index)[1])
    with patch.dict(os.environ, HF_HUB_OFFLINE="1"):
        theirs = median_s(lambda: timed(sys.executable, HERE / "peers" / "run_plain_search.py", file, TEXT), 5)
    ours = median_s(lambda: timed(*REELSEEK, "search", TEXT, "--index", index, "--json"), 5)
    file.unlink()
    return ours, theirs


def time_cold():
    mixtures.real_videos()
    times = {"8,666": cold_times(WORK / "index-plain"), "1 million": cold_times(mixtures.index_of(1_000_000).path)}
    with Table("cold-search", "moments", "a plain script", "`reelseek search`", "ratio") as table:
        for moments, (ours, theirs) in times.items():
            table.row(moments, shown(theirs), shown(ours), ratio(theirs, ours))
    ours, theirs = times["8,666"]
    headline("headline-cold", "`reelseek search` from a cold start", ours, "a script with open_clip", theirs)


if __name__ == "__main__":
    run_parts(__doc__, time_encoding, time_cold)
