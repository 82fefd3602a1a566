"""Time very many videos, very long ones, and an index in S3. No peer is involved."""

import json
import os
import shutil
import sys
from unittest.mock import patch

import numpy as np

import mixtures
import reelseek
from accuracy import queries_for
from measure import HERE, REELSEEK, WORK, clocked, median_s, run_parts, shown, timed, usage
from report import Table

TEXT = "a dog catches a ball"
SHORT_VIDEOS, SHORT_FRAMES, VIDEOS_PER_FILE = 1_000_000, 3, 100_000
PLANTED = 100


def fresh(name):
    shutil.rmtree(work := WORK / name, ignore_errors=True)
    work.mkdir(parents=True)
    return work


def add(features, folder):
    """Index the features and print the peak memory, for which this runs in a process of its own."""
    with mixtures.as_from_video():
        assert not reelseek.Index(folder).add(features=features).failed
    print(json.dumps(usage()))


def indexed(features, folder):
    seconds, used = timed(sys.executable, __file__, "--add", features, folder)
    return shown(seconds), f"{used['megabytes']:,.0f} MB"


def reading_times(folder):
    """Return the time of each job that only reads the index."""
    index, where, times = reelseek.Index(folder), "video_id LIKE '%7'", {}
    for name, command in {"`status`": ["status"], "`search`, a cold command": ["search", TEXT]}.items():
        times[name] = median_s(lambda command=command: timed(*REELSEEK, *command, "--index", folder, "--json"))
    times["opening, and a first search by vector"] = clocked(index.search, mixtures.query_vectors()[0])[0]
    times["a warm search"] = median_s(lambda: index.search(TEXT), 5)
    times["with a filter that leaves a tenth"] = median_s(lambda: index.search(TEXT, where=where), 5)
    return {name: shown(seconds) for name, seconds in times.items()}


def time_many():
    (features := (work := fresh("many")) / "features").mkdir()
    for first in range(0, SHORT_VIDEOS, VIDEOS_PER_FILE):
        videos = ((n, mixtures.video(n, SHORT_FRAMES)) for n in range(first, first + VIDEOS_PER_FILE))
        mixtures.write_features(features / f"{first}.h5", videos)
    with Table("growth-many", "a million videos of 3 s", "time") as table:
        for job in ("`index --features`", "the same again, with nothing changed"):
            table.row(job, "{}, {} in the driver".format(*indexed(features, work / "index")))
        for job, time in reading_times(work / "index").items():
            table.row(job, time)
    shutil.rmtree(work)


def time_s3():
    """Time the same index on a disk and in S3. SeaweedFS shares the machine, and has next to no latency."""
    sys.path.append(str(HERE.parent / "tests"))
    from s3server import S3Server

    work, videos = fresh("s3"), ((n, mixtures.video(n, length)) for n, length in enumerate(mixtures.lengths(250_000)))
    features, server = mixtures.write_features(work / "features.h5", videos), S3Server(work)
    server.start()
    try:
        with patch.dict(os.environ, server.environment):
            disk, s3 = (
                {"`index --features`": indexed(features, folder)[0], **reading_times(folder)}
                for folder in (str(work / "index"), "s3://bucket/index")
            )
    finally:
        server.stop()
    with Table("growth-s3", "250,000 moments", "on a disk", "in S3") as table:
        for job in disk:
            table.row(job, disk[job], s3[job])
    shutil.rmtree(work)


def best_span_ious(index, captions, starts):
    """Return the IoU of each caption's best span with the five seconds from its start."""
    found = [hits[0]["moments"][0] for hits in index.retrieve(dict(captions).keys())["results"].to_pylist()]
    spans = np.array([(moment["start_s"], moment["end_s"]) for moment in found]) + 0.5  # a frame is a second's middle
    shared = (np.minimum(spans[:, 1], starts + 5) - np.maximum(spans[:, 0], starts)).clip(0)
    return shared / (np.diff(spans)[:, 0] + 5 - shared)


def time_long():
    """Plant five seconds each of a hundred captioned clips in a recording of Charades-STA's homes, and find them."""
    work, clips = fresh("long-videos"), mixtures.real_clips()
    homes = np.concatenate(mixtures.real_videos()[len(clips) :])
    captions = [(text, name) for text, name in queries_for("msrvtt") if len(clips[name]) >= 5][:PLANTED]
    with Table("growth-long", "hours", "`index --features`", "memory", "a warm search", "clips found") as table:
        for hours in (1, 10):
            frames = np.resize(homes, (hours * 3600, homes.shape[1])).astype(np.float16)
            starts = np.linspace(10, len(frames) - 20, PLANTED).astype(int)
            for start, (_, name) in zip(starts, captions, strict=True):
                frames[start : start + 5] = clips[name][(len(clips[name]) - 5) // 2 :][:5]
            spent = indexed(mixtures.write_features(work / f"{hours}.h5", [("long", frames)]), work / str(hours))
            index = reelseek.Index(work / str(hours))
            ious = best_span_ious(index, captions, starts)
            searching = shown(median_s(lambda index=index: index.search(TEXT)))
            table.row(hours, *spent, searching, f"{np.mean(ious >= 0.5):.0%}")
    shutil.rmtree(work)


def time_reprocess():
    work = fresh("reprocess")
    index = reelseek.Index(work / "index")
    videos = index.add(features=mixtures.repeated_charades(work / "features.h5", 155), method="mean-pool").indexed
    seconds, _ = clocked(index.reprocess, method="default")
    with Table("growth-reprocess", "videos", "`reprocess --method default`", "of which upkeep") as table:
        table.row(f"{videos:,}", shown(seconds), shown(index.status().runs[0].stages_s["upkeep"]))
    shutil.rmtree(work)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--add"]:
        add(*sys.argv[2:])
    else:
        run_parts(__doc__, time_many, time_s3, time_long, time_reprocess)
