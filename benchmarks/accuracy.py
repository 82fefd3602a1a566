"""Compare an index with the plain loop's float32 embeddings of the same frames."""

import csv
import json

import h5py
import numpy as np

import reelseek
from measure import DATA
from reelseek.database.root import latest_root
from reelseek.database.snapshot import Snapshot


def queries_for(name):
    """Pairs of a sentence and its video's id."""
    if name == "msrvtt":
        with (DATA / "msrvtt" / "captions.csv").open(encoding="utf-8") as file:
            return [(line["caption"], line["video_id"]) for line in csv.DictReader(file)]
    lines = map(json.loads, (DATA / "open" / "queries.jsonl").read_text(encoding="utf-8").splitlines())
    return [(line["query"], line["video_ids"][0]) for line in lines]


def sum_r(index, queries):
    table = index.retrieve([text for text, _ in queries], top_k=100)
    ranked = [hits.values.field("video_id").to_pylist() for hits in table["results"]]
    found = [[video in ids[:k] for (_, video), ids in zip(queries, ranked, strict=True)] for k in (1, 5, 10, 100)]
    return 100 * np.mean(found, axis=1).sum()


def compare(index_folder, reference_folder, queries):
    """Mean and lowest cosine, and SumR from our frames and from the reference's."""
    saved = np.load(reference_folder / "frames.npz")
    names, vectors = saved["names"], saved["vectors"]
    snapshot = Snapshot(str(index_folder), latest_root(str(index_folder)))
    labels = dict(zip(snapshot.videos["video_key"].to_pylist(), snapshot.videos["video_id"].to_pylist(), strict=True))
    cosines, queries = [], [query for query in queries if query[1] in labels.values()]
    with h5py.File(reference_folder / "frames.h5", "w") as features:
        for key, _, ours in snapshot.frames(list(labels)):
            features[labels[key]] = theirs = vectors[names == labels[key]]
            assert ours.shape == theirs.shape, f"{labels[key]}: not the same frames"
            cosines.extend((ours * theirs).sum(axis=1))
    reference = reelseek.Index(reference_folder / "index")
    reference.add(features=reference_folder / "frames.h5", model="clip-b32")
    return np.mean(cosines), np.min(cosines), sum_r(reelseek.Index(index_folder), queries), sum_r(reference, queries)
