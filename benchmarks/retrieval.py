"""Measure the default method's accuracy, on the half of the queries that its values were not chosen on.

The halves are the even and the odd videos of Charades-STA, and the captions of the even and the odd stitched videos.
Every video is searched either way. Indexes are kept between runs, so only the first encodes.
"""

import argparse
import csv
import json
import shutil
import subprocess
import sys

import numpy as np

import reelseek
from accuracy import queries_for
from measure import DATA, REELSEEK, WORK, describe_machine, heading, row, timed

CLIPS, CHARADES = DATA / "msrvtt", DATA / "charades"
AUTHORS = ["authors-activitynet", "authors-charades", "authors-tvr"]
CLIPS_IN_15_MINUTES = 91
LONG_FROM_S = 60
TIMED_VIDEOS = {"clip-b32": 32, "siglip-b16": 6, "clip-l14": 2}  # enough that loading counts for little


def read(file):
    return [json.loads(line) for line in file.read_text(encoding="utf-8").splitlines()]


def saved(name, labels):
    (file := WORK / f"labels-{name}.jsonl").write_text("".join(json.dumps(label) + "\n" for label in labels))
    return file


def stitch(name, captions, *options):
    if not (WORK / name).exists():
        (source := WORK / f"{name}-source").mkdir(parents=True)
        (source / "videos").symlink_to(CLIPS / "videos")
        with (source / "captions.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([("video_id", "caption"), *captions])
        subprocess.run([sys.executable, DATA.parent / "tools" / "stitch.py", source, WORK / name, *options], check=True)
    return WORK / name / "videos", read(WORK / name / "queries.jsonl")


def one_half(labels, half):
    videos = set(sorted({label["video_ids"][0] for label in labels})[half::2])
    return [label for label in labels if label["video_ids"][0] in videos]


def indexed(name, *sources, **options):
    index = reelseek.Index(WORK / f"index-{name}")
    index.add(*sources, **options)
    index.reprocess(method="default")
    return index


def make_sets(half):
    """By name: an index, and its labels."""
    captions = sorted((video, text) for text, video in queries_for("msrvtt"))
    videos, stitched = stitch("stitched", captions)
    long_videos, in_long = stitch("long", captions[1::2], "--clips-per-video", str(CLIPS_IN_15_MINUTES))
    stitched = one_half(stitched, half)
    plain = [{"query_id": q["query_id"], "query": q["query"], "video_ids": [q["query_id"]]} for q in stitched]
    moved = {label["query_id"]: label for label in in_long}
    clips = indexed("plain", CLIPS / "videos")
    if not (WORK / "index-mixed").exists():
        shutil.copytree(clips.path, WORK / "index-mixed")
        reelseek.Index(WORK / "index-mixed").remove(moved)
    charades = one_half(read(CHARADES / "queries.jsonl"), half)
    return {
        "Charades": (indexed("charades", features=CHARADES / "videos.h5"), charades),
        "stitched": (indexed("stitched", videos), stitched),
        "plain clips": (clips, plain),
        "mixed": (indexed("mixed", long_videos), [moved.get(label["query_id"], label) for label in plain]),
        "stitched, siglip-b16": (indexed("stitched-siglip", videos, model="siglip-b16"), stitched),
    }


def methods(sets):
    tables = {
        name: index.ablate(saved("ablate", labels), methods=AUTHORS, split_s=LONG_FROM_S)
        for name, (index, labels) in sets.items()
    }
    heading("SumR", *(f"{name} ({table.queries})" for name, table in tables.items()), "mixed: short", "mixed: long")
    for rows in zip(*(table.rows for table in tables.values()), strict=True):
        lengths = dict(zip(tables, rows, strict=True))["mixed"].by_length
        cells = ["{:.1f} ({:+.1f} to {:+.1f})".format(r.metrics["SumR"], *r.difference_95["SumR"]) for r in rows]
        row(rows[0].name, *cells, *(f"{part.metrics['SumR']:.1f}" for part in (lengths.short, lengths.long)))
    timed_tables = {name: table for name, table in tables.items() if table.span_rows}
    heading("R@1 at IoU 0.5 / mIoU", *timed_tables)
    for rows in zip(*(table.span_rows for table in timed_tables.values()), strict=True):
        row(rows[0].name, *(f"{r.metrics['R@1,IoU=0.5']:.1f} / {r.metrics['mIoU']:.1f}" for r in rows))


def weak_hits(sets):
    """How often a search says that nothing matches well."""
    heading("index", "its first hit is right", "its video is in the index", "left out", "from the other collection")
    for name, (index, labels) in sets.items():
        other = sets["stitched" if name == "Charades" else "Charades"][1]
        own, foreign = (index.retrieve([q["query"] for q in qs], top_k=11)["results"] for qs in (labels, other))
        pairs = [(hits.as_py(), label["video_ids"]) for hits, label in zip(own, labels, strict=True)]
        groups = [
            [hits for hits, right in pairs if hits[0]["video_id"] in right],
            [hits for hits, _ in pairs],
            [[hit for hit in hits if hit["video_id"] not in right] for hits, right in pairs],
            foreign.to_pylist(),
        ]
        shares = [np.mean([all(hit["weak"] for hit in hits[:10]) for hits in group]) for group in groups]
        row(name, *(f"{share:.0%}" for share in shares))


def models(labels):
    """Among only the stitched videos of one half, since the largest model is slow."""
    videos = sorted({WORK / "stitched" / "videos" / f"{label['video_ids'][0]}.mp4" for label in labels})
    heading("model", "R@1", "R@5", "SumR", "mIoU", "frames per second")
    for model, count in TIMED_VIDEOS.items():
        index = indexed(f"model-{model}", videos, model=model)
        found = index.evaluate(saved("models", labels), labelled_only=True).metrics
        shutil.rmtree(scratch := WORK / "index-timed", ignore_errors=True)
        timed(*REELSEEK, "index", *videos[:count], "--index", scratch, "--model", model, "--json")
        (run,) = reelseek.Index(scratch).status().runs
        speed = run.counts["frames_encoded"] / run.stages_s["encode"]
        row(model, *(f"{found[name]:.1f}" for name in ("R@1", "R@5", "SumR", "mIoU")), f"{speed:.1f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--half", choices=["even", "odd"], default="odd", help="the values were chosen on the even")
    parser.add_argument(
        "--parts", nargs="+", choices=["methods", "weak", "models"], default=["methods", "weak", "models"]
    )
    arguments = parser.parse_args()
    describe_machine()
    sets = make_sets(int(arguments.half == "odd"))
    if "methods" in arguments.parts:
        methods(sets)
    if "weak" in arguments.parts:
        weak_hits(sets)
    if "models" in arguments.parts:
        models(sets["stitched"][1])


if __name__ == "__main__":
    main()
