"""Very many videos, very long ones, and an index in S3. No peer is involved."""

import json
import os
import shutil
import sys
from unittest.mock import patch

import numpy as np

import mixtures
import reelseek
from accuracy import queries_for
from measure import HERE, REELSEEK, WORK, clocked, folder_bytes, heading, median_s, row, run_parts, shown, timed, usage
from reelseek.execution import outcome
from reelseek.indexing import rebuild
from reelseek.parallel import usable_cores

TEXT = "a dog catches a ball"
SHORT_VIDEOS, SHORT_FRAMES, VIDEOS_PER_FILE = 1_000_000, 3, 100_000
PLANTED = 100


def fresh(name):
    shutil.rmtree(work := WORK / name, ignore_errors=True)
    work.mkdir(parents=True)
    return work


def add(features, folder):
    """In a process of its own, for the sake of its peak memory."""
    with mixtures.as_from_video():
        assert not reelseek.Index(folder).add(features=features).failed
    print(json.dumps(usage()))


def indexed(features, folder):
    seconds, used = timed(sys.executable, __file__, "--add", features, folder)
    return shown(seconds), f"{used['megabytes']:,.0f} MB"


def time_reading(folder):
    index, where = reelseek.Index(folder), "video_id LIKE '%7'"
    for name, command in {"status": ["status"], "search": ["search", TEXT]}.items():
        row(f"`{name}`", shown(median_s(lambda c=command: timed(*REELSEEK, *c, "--index", folder, "--json"))), "")
    vector = mixtures.query_vectors()[0]
    row("opening, and a first search by vector", shown(clocked(index.search, vector)[0]), "")
    row("a warm search", shown(median_s(lambda: index.search(TEXT), 5)), "")
    row("a warm search with a filter", shown(median_s(lambda: index.search(TEXT, where=where), 5)), "")


def time_many():
    (features := (work := fresh("many")) / "features").mkdir()
    for first in range(0, SHORT_VIDEOS, VIDEOS_PER_FILE):
        videos = ((n, mixtures.video(n, SHORT_FRAMES)) for n in range(first, first + VIDEOS_PER_FILE))
        mixtures.write_features(features / f"{first}.h5", videos)
    heading(f"{SHORT_VIDEOS:,} videos of {SHORT_FRAMES} s", "time", "the driver's memory")
    row("`index --features`", *indexed(features, work / "index"))
    row("the same again, with nothing changed", *indexed(features, work / "index"))
    time_reading(work / "index")
    shutil.rmtree(work)


def time_s3():
    """SeaweedFS shares the machine, and has next to no latency."""
    sys.path.append(str(HERE.parent / "tests"))
    from s3server import S3Server

    work, videos = fresh("s3"), ((n, mixtures.video(n, length)) for n, length in enumerate(mixtures.lengths(250_000)))
    features, server = mixtures.write_features(work / "features.h5", videos), S3Server(work)
    server.start()
    try:
        with patch.dict(os.environ, server.environment):
            for name, folder in {"on a disk": str(work / "index"), "in S3": "s3://bucket/index"}.items():
                heading(f"250,000 moments {name}", "time", "the driver's memory")
                row("`index --features`", *indexed(features, folder))
                time_reading(folder)
    finally:
        server.stop()
    shutil.rmtree(work)


def time_long():
    """Five seconds each of a hundred captioned clips, planted in a recording of Charades-STA's homes."""
    work, clips = fresh("long-videos"), mixtures.real_clips()
    homes = np.concatenate(mixtures.real_videos()[len(clips) :])
    captions = [(text, name) for text, name in queries_for("msrvtt") if len(clips[name]) >= 5][:PLANTED]
    heading("hours", "index --features", "memory", "MB per hour", "warm search", "IoU of 0.5 or more", "mean IoU")
    for hours in (1, 10):
        frames = np.resize(homes, (hours * 3600, homes.shape[1])).astype(np.float16)
        starts = np.linspace(10, len(frames) - 20, PLANTED).astype(int)
        for start, (_, name) in zip(starts, captions, strict=True):
            frames[start : start + 5] = clips[name][(len(clips[name]) - 5) // 2 :][:5]
        spent = indexed(mixtures.write_features(work / f"{hours}.h5", [("long", frames)]), work / str(hours))
        index = reelseek.Index(work / str(hours))
        found = [hits[0]["moments"][0] for hits in index.retrieve(dict(captions).keys())["results"].to_pylist()]
        spans = (
            np.array([(moment["start_s"], moment["end_s"]) for moment in found]) + 0.5
        )  # a frame is a second's middle
        shared = (np.minimum(spans[:, 1], starts + 5) - np.maximum(spans[:, 0], starts)).clip(0)
        ious, size = shared / (np.diff(spans)[:, 0] + 5 - shared), folder_bytes(index.path) / hours / 1e6
        searching = shown(median_s(lambda index=index: index.search(TEXT)))
        row(hours, *spent, f"{size:.1f}", searching, f"{np.mean(ious >= 0.5):.0%}", f"{ious.mean():.2f}")
    shutil.rmtree(work)


def timed_folding(snapshot, recipe, videos, fold=rebuild.fold_again):
    """`fold_again`, which also notes how long its process spent in `embed_video`."""
    embed, spent = outcome.embed_video, []

    def timed_embed(*arguments):
        seconds, video = clocked(embed, *arguments)
        spent.append(seconds)
        return video

    with patch.object(outcome, "embed_video", timed_embed):
        yield from fold(snapshot, recipe, videos)
    with open(f"{snapshot.folder}/arithmetic.txt", "a") as file:
        print(sum(spent), file=file)


def time_reprocess():
    """The share is of the cores' whole time: a core that waits for the driver counts as outside the arithmetic."""
    work = fresh("reprocess")
    index = reelseek.Index(work / "index")
    videos = index.add(features=mixtures.repeated_charades(work / "features.h5", 155), method="mean-pool").indexed
    with patch.object(rebuild, "fold_again", timed_folding):
        seconds, _ = clocked(index.reprocess, method="default")
    arithmetic, stages = (
        np.loadtxt(index.path / "arithmetic.txt").sum() / usable_cores(),
        index.status().runs[0].stages_s,
    )
    heading("videos", "reprocess --method default", "in the arithmetic", "outside it", *stages)
    row(
        f"{videos:,}",
        shown(seconds),
        shown(arithmetic),
        f"{1 - arithmetic / seconds:.0%}",
        *map(shown, stages.values()),
    )
    shutil.rmtree(work)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--add"]:
        add(*sys.argv[2:])
    else:
        run_parts(__doc__, time_many, time_s3, time_long, time_reprocess)
