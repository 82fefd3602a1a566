"""Search millions of moments, against FAISS and LanceDB. `mixtures.py` says how the videos are made.

Queries are given as vectors. Reelseek's times include reading the index and finding each hit's spans; the peers only
rank. Recall is the share of the exact top 10 videos that is found.
"""

import itertools
import shutil
import statistics
import sys

import faiss
import lancedb
import numpy as np
import pyarrow as pa
from lancedb.index import IvfPq, IvfRq

import mixtures
import reelseek
from measure import REELSEEK, WORK, clocked, figure, folder_bytes, heading, median_s, row, run_parts, shown, timed
from mixtures import snapshot
from reelseek.tracks.picture import vector_index
from reelseek.tracks.picture.tables import to_shard
from reelseek.tracks.ranking import Candidates, rank_videos, read_ranks

BATCH, SINGLES = 1000, 100
FILTERS = {
    "half": "video_id::INT % 2 = 0",
    "a tenth": "video_id::INT % 10 = 0",
    "a hundredth": "video_id::INT % 100 = 0",
}


def ids(table):
    return [[hit["video_id"] for hit in hits] for hits in table["results"].to_pylist()]


def recall(found, exact):
    return np.mean([len(set(ours) & set(theirs)) / 10 for ours, theirs in zip(found, exact, strict=True)])


def first_ten(videos):
    return list(dict.fromkeys(videos))[:10]


def time_batch():
    """FAISS has the vectors in memory, and gets the least k that reaches a recall of 0.999."""
    path, queries = mixtures.index_of(1_000_000).path, mixtures.query_vectors()[:BATCH]
    stored, flat, owners = snapshot(path), faiss.IndexFlatIP(512), []
    names = dict(zip(*stored.videos.select(["video_key", "video_id"]).to_pydict().values(), strict=True))
    for shard in stored.moments.shards():
        flat.add(shard.moments.astype(np.float32))
        owners.append(np.repeat([names[key] for key in shard.keys], np.diff(shard.bounds)))
    owners, exact = np.concatenate(owners), ids(reelseek.Index(path).retrieve(queries, exact=True))
    ranked = owners[flat.search(queries, 2048)[1]].tolist()
    k = next((k for k in range(64, 2048, 64) if recall([first_ten(r[:k]) for r in ranked], exact) >= 0.999), 2048)
    runs = {
        f"FAISS IndexFlatIP, k = {k}": lambda: list(map(first_ten, owners[flat.search(queries, k)[1]].tolist())),
        "retrieve": lambda: ids(reelseek.Index(path).retrieve(queries)),
        "retrieve --exact": lambda: ids(reelseek.Index(path).retrieve(queries, exact=True)),
    }
    rounds = [[clocked(run) for run in runs.values()] for _ in range(3)]
    times = [statistics.median(seconds for seconds, _ in each) for each in zip(*rounds, strict=True)]
    heading(f"{BATCH:,} queries, {len(owners):,} moments of {len(names):,} videos", "time", "recall")
    for name, seconds, (_, found) in zip(runs, times, rounds[0], strict=True):
        row(name, shown(seconds), f"{recall(found, exact):.4f}")
    figure("1,000 queries, 1 million moments", times[1], "FAISS `IndexFlatIP`", times[0])
    figure("the same with `--exact`", times[2], "FAISS `IndexFlatIP`", times[0])


def time_propagate():
    index, queries = mixtures.index_of(1_000_000), mixtures.query_vectors()[:BATCH]
    index.retrieve(queries)
    ours, theirs = (clocked(reelseek.Index(index.path).retrieve, queries, propagate=slow)[0] for slow in (False, True))
    heading("retrieve", "retrieve --propagate")
    row(shown(ours), shown(theirs))
    figure("1,000 queries, folded", ours, "`--propagate`", theirs)


def one_by_one(search, queries):
    """The median time and the results, once the caches are warm."""
    for query in queries[-10:]:
        search(query)
    times, found = zip(*(clocked(search, query) for query in queries), strict=True)
    return statistics.median(times), found


def searching(index, **options):
    return lambda query: [hit.video_id for hit in index.search(query, **options)]


def time_single():
    heading("moments", "videos that the filter leaves", "search", "recall", "search --exact", "ratio")
    for moments, (name, where) in itertools.product((1_000_000, 5_000_000), {"all": None, **FILTERS}.items()):
        index, queries = mixtures.index_of(moments), mixtures.query_vectors()[:SINGLES]
        ours, found = one_by_one(searching(index, where=where), queries)
        scan, _ = one_by_one(searching(index, where=where, exact=True), queries[:3])
        share = recall(found, ids(index.retrieve(queries, where=where, exact=True)))
        row(f"{moments:,}", name, shown(ours), f"{share:.3f}", shown(scan), f"{scan / ours:.1f}x")
        if (moments, where) == (5_000_000, None):
            figure("one search, 5 million moments", ours, "`--exact`", scan)
    hours, stored = index.status().duration_s / 3600, {}
    for role, table in snapshot(index.path).tables.items():
        stored[role] = sum(file.file_size_bytes for part in table.get_fragments() for file in part.metadata.files)
    stored["vector index"] = folder_bytes(index.path / "moments.lance" / "_indices")
    heading("MB per hour", *stored, "all", "with the versions that upkeep superseded")
    sizes = [*stored.values(), sum(stored.values()), folder_bytes(index.path)]
    row("", *(f"{size / hours / 1e6:.2f}" for size in sizes))


def time_lancedb():
    """A table of frames, judged against its own exact scan. It gets the quickest settings that match our recall."""
    index, queries = mixtures.index_of(5_000_000), mixtures.query_vectors()[:SINGLES]
    ours, found = one_by_one(searching(index), queries)
    wanted, stored = recall(found, ids(index.retrieve(queries, exact=True))), snapshot(index.path)
    keys, database = np.sort(stored.videos["video_key"].to_numpy()), lancedb.connect(WORK / "lancedb")

    def frames():
        for batch in stored.tables["frames"].to_batches(batch_size=256):
            owners = np.repeat(batch["video_key"].to_numpy(), batch["vectors"].value_lengths())
            yield pa.table({"video_key": owners, "vector": batch["vectors"].flatten()})

    exact = keys[read_ranks(rank_videos(queries, map(to_shard, frames()), Candidates(keys), 1, 10))[0]]
    heading("5 million moments", "settings", "search", "recall")
    row("Reelseek", "", shown(ours), f"{wanted:.3f}")
    table = database.create_table("frames", frames(), schema=next(frames()).schema, mode="overwrite")
    for name, config in {"default": IvfPq, "IVF_RQ": IvfRq}.items():
        table.create_index("vector", config=config(distance_type="dot"), replace=True)
        seconds, share, settings = tuned(table, queries, exact, wanted)
        row(
            f"LanceDB, {name}",
            "nprobes {}, limit {}, refine_factor {}".format(*settings),
            shown(seconds),
            f"{share:.3f}",
        )
        figure(f"the same, against LanceDB's {name} index", ours, f"a table of frames, recall {share:.3f}", seconds)
    shutil.rmtree(WORK / "lancedb")


def tuned(table, queries, exact, wanted):
    """The time, recall and settings of the quickest search that reaches the recall, or else of the nearest to it."""

    def trial(probes, limit, refine):
        def search(query):
            asked = table.search(query).distance_type("dot").nprobes(probes).limit(limit).select(["video_key"])
            return first_ten((asked.refine_factor(refine) if refine else asked).to_arrow()["video_key"].to_pylist())

        seconds, found = one_by_one(search, queries)
        print(f"tried {probes, limit, refine}: {shown(seconds)}, {recall(found, exact):.3f}", file=sys.stderr)
        return seconds, recall(found, exact), (probes, limit, refine)

    trials = []
    for limit, refine in ((1000, None), (1000, 1), (1000, 5), (1000, 25)):
        for probes in (512, 384, 256, 192, 128, 64):
            trials.append(trial(probes, limit, refine))
            if trials[-1][1] < wanted:
                break
        if any(share >= wanted for _, share, _ in trials):
            break
    return min(trials, key=lambda each: (max(wanted - each[1], 0), each[0]))


def time_threshold():
    """Where the vector index starts to pay."""
    heading("moments", "scan", "vector index", "scan, cold command", "vector index, cold command")
    queries, vector_index.INDEX_FROM = mixtures.query_vectors()[:20], 1
    for moments in (50_000, 200_000):
        index, how = mixtures.index_of(moments), (["--exact"], [])
        warm = [one_by_one(searching(index, exact=bool(exact)), queries)[0] for exact in how]
        command = [*REELSEEK, "search", "a dog catches a ball", "--index", index.path, "--json"]
        cold = [median_s(lambda exact=exact, command=command: timed(*command, *exact)) for exact in how]
        row(f"{moments:,}", *map(shown, warm + cold))
        shutil.rmtree(index.path)


if __name__ == "__main__":
    run_parts(__doc__, time_batch, time_propagate, time_single, time_lancedb, time_threshold)
