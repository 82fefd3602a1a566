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
from accuracy import queries_for, write_labels
from measure import DATA, REELSEEK, WORK, timed
from report import Table, print_only

CLIPS, CHARADES = DATA / "msrvtt", DATA / "charades"
AUTHORS = ["authors-activitynet", "authors-charades", "authors-tvr"]
METHODS = ["default", *AUTHORS, "frame-max", "mean-pool"]
CLIPS_IN_15_MINUTES = 91
LONG_FROM_S = 60
TIMED_VIDEOS = {"clip-b32": 32, "siglip-b16": 6, "clip-l14": 2}  # enough that loading counts for little


def read(file):
    return [json.loads(line) for line in file.read_text(encoding="utf-8").splitlines()]


def saved(name, labels):
    return write_labels(WORK / f"labels-{name}.jsonl", labels)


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
    """Return each set's index and labels, by its name."""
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
        "stitched, `siglip-b16`": (indexed("stitched-siglip", videos, model="siglip-b16"), stitched),
        "mixed": (indexed("mixed", long_videos), [moved.get(label["query_id"], label) for label in plain]),
    }


def sum_r_cell(row):
    """Return the row's SumR, in bold if it differs from the default's by more than chance."""
    low, high = row.difference_95["SumR"]
    text = f"{row.metrics['SumR']:.1f}"
    return text if low <= 0 <= high else f"**{text}**"


def write_rankings(ablations):
    cells = {}
    for rows in zip(*(ablation.rows for ablation in ablations.values()), strict=True):
        mixed = dict(zip(ablations, rows, strict=True))["mixed"].by_length
        by_length = [f"{part.metrics['SumR']:.1f}" for part in (mixed.short, mixed.long)]
        cells[rows[0].name] = [*map(sum_r_cell, rows), *by_length]
    columns = *ablations, "mixed: short", "mixed: long"
    with Table("ranking", "method", *columns) as table:
        for name in METHODS:
            table.row(f"`{name}`", *cells.pop(name))
    with Table("ablations", "the default with", *columns) as table:
        for name, values in cells.items():
            table.row(name, *values)


def write_spans(ablations):
    spans = {name: ablation.span_rows for name, ablation in ablations.items() if ablation.span_rows}
    with Table("spans", "span", *spans) as table:
        for rows in zip(*spans.values(), strict=True):
            table.row(rows[0].name, *(f"{r.metrics['R@1,IoU=0.5']:.1f} / {r.metrics['mIoU']:.1f}" for r in rows))


def write_headlines(ablations):
    sets = {"part of Charades-STA": "Charades", "MSR-VTT clips joined into longer videos": "stitched"}
    with Table("headline-accuracy", "job", "videos", "Reelseek", "the paper's authors") as table:
        for videos, name in sets.items():
            sums = {row.name: row.metrics["SumR"] for row in ablations[name].rows}
            best = max(sums[method] for method in AUTHORS)
            table.row("finding the video (SumR)", videos, f"**{sums['default']:.1f}**", f"{best:.1f}")
        for videos, name in sets.items():
            ours, paper = (row.metrics["mIoU"] for row in ablations[name].span_rows[:2])
            table.row("finding the seconds (mean IoU)", videos, f"**{ours:.1f}**", f"{paper:.1f}")


def methods(sets):
    ablations = {
        name: index.ablate(saved("ablate", labels), methods=AUTHORS, split_s=LONG_FROM_S)
        for name, (index, labels) in sets.items()
    }
    write_rankings(ablations)
    write_spans(ablations)
    write_headlines(ablations)


def weak_shares(index, labels, other_labels):
    """Return how often a search says that nothing matches well, for each column of `weak_hits`."""
    own, foreign = (index.retrieve([q["query"] for q in qs], top_k=11)["results"] for qs in (labels, other_labels))
    pairs = [(hits.as_py(), label["video_ids"]) for hits, label in zip(own, labels, strict=True)]
    groups = [
        [hits for hits, right in pairs if hits[0]["video_id"] in right],
        [hits for hits, _ in pairs],
        [[hit for hit in hits if hit["video_id"] not in right] for hits, right in pairs],
        foreign.to_pylist(),
    ]
    return [np.mean([all(hit["weak"] for hit in hits[:10]) for hits in group]) for group in groups]


def weak_hits(sets):
    columns = "the first hit is right", "all queries", "the query's video is left out", "queries of another collection"
    with Table("weak-hits", "index", *columns) as table:
        for name, (index, labels) in sets.items():
            _, other_labels = sets["stitched" if name == "Charades" else "Charades"]
            table.row(name, *(f"{share:.0%}" for share in weak_shares(index, labels, other_labels)))


def frames_per_second(model, videos):
    shutil.rmtree(scratch := WORK / "index-timed", ignore_errors=True)
    timed(*REELSEEK, "index", *videos, "--index", scratch, "--model", model, "--json")
    (run,) = reelseek.Index(scratch).status().runs
    return run.counts["frames_encoded"] / run.stages_s["encode"]


def models(labels):
    """Compare the models on the stitched videos of one half only, since the largest model is slow."""
    videos = sorted({WORK / "stitched" / "videos" / f"{label['video_ids'][0]}.mp4" for label in labels})
    with Table("models-accuracy", "model", "right video first", "SumR", "span's mean IoU") as table:
        for model in TIMED_VIDEOS:
            index = indexed(f"model-{model}", videos, model=model)
            found = index.evaluate(saved("models", labels), labelled_only=True).metrics
            table.row(f"`{model}`", f"{found['R@1']:.1f}%", f"{found['SumR']:.1f}", f"{found['mIoU']:.1f}")
    speeds = {model: frames_per_second(model, videos[:count]) for model, count in TIMED_VIDEOS.items()}
    with Table("models-speed", "model", "frames per second", "indexing time") as table:
        for model, speed in speeds.items():
            table.row(f"`{model}`", f"{speed:.1f}", f"{speeds['clip-b32'] / speed:.0f}x")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--half", choices=["even", "odd"], default="odd", help="the values were chosen on the even")
    parser.add_argument(
        "--parts", nargs="+", choices=["methods", "weak", "models"], default=["methods", "weak", "models"]
    )
    arguments = parser.parse_args()
    if arguments.half == "even":
        print_only()
    sets = make_sets(int(arguments.half == "odd"))
    if "methods" in arguments.parts:
        methods(sets)
    if "weak" in arguments.parts:
        weak_hits(sets)
    if "models" in arguments.parts:
        models(sets["stitched"][1])


if __name__ == "__main__":
    main()
