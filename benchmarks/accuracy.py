"""Compare an index with the plain loop's float32 embeddings of the same frames."""

import csv
import json

import h5py
import numpy as np

import reelseek
from measure import DATA
from stored import read_frames


def queries_for(name):
    """Return pairs of a sentence and its video's id."""
    if name == "msrvtt":
        with (DATA / "msrvtt" / "captions.csv").open(encoding="utf-8") as file:
            return [(line["caption"], line["video_id"]) for line in csv.DictReader(file)]
    lines = map(json.loads, (DATA / "open" / "queries.jsonl").read_text(encoding="utf-8").splitlines())
    return [(line["query"], line["video_ids"][0]) for line in lines]


def write_labels(file, labels):
    file.write_text("".join(json.dumps(label) + "\n" for label in labels), encoding="utf-8")
    return file


def compare(index_folder, reference_folder, queries):
    """Return the mean and lowest cosine, and SumR from our frames and from the reference's."""
    saved = np.load(reference_folder / "frames.npz")
    names, vectors = saved["names"], saved["vectors"]
    frames, cosines = read_frames(index_folder), []
    with h5py.File(reference_folder / "frames.h5", "w") as features:
        for name, ours in frames.items():
            features[name] = theirs = vectors[names == name]
            assert ours.shape == theirs.shape, f"{name}: not the same frames"
            cosines.extend((ours * theirs).sum(axis=1))
    reference = reelseek.Index(reference_folder / "index")
    reference.add(features=reference_folder / "frames.h5", model="clip-b32")
    labels = [{"query": text, "video_id": name} for text, name in queries if name in frames]
    file = write_labels(reference_folder / "labels.jsonl", labels)
    sums = [index.evaluate(file).metrics["SumR"] for index in (reelseek.Index(index_folder), reference)]
    return np.mean(cosines), np.min(cosines), *sums
