"""Search millions of moments, against FAISS and LanceDB. `mixtures.py` says how the videos are made.

Queries are given as vectors. Reelseek's times include reading the index and finding each hit's spans; the peers only
rank. Recall is the share of the exact top 10 videos that is found.
"""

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
from measure import REELSEEK, WORK, clocked, folder_bytes, heading, median_s, row, run_parts, shown, timed
from reelseek.database import vector_index
from report import Table, headline, ratio
from stored import matrix, open_tables, read_moments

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
    """Time a batch of queries. FAISS has the vectors in memory, and gets the least k that reaches a recall of 0.999."""
    path, queries = mixtures.index_of(1_000_000).path, mixtures.query_vectors()[:BATCH]
    owners, moments = read_moments(path)
    flat = faiss.IndexFlatIP(moments.shape[1])
    flat.add(moments)
    exact = ids(reelseek.Index(path).retrieve(queries, exact=True))
    ranked = owners[flat.search(queries, 2048)[1]].tolist()
    k = next((k for k in range(64, 2048, 64) if recall([first_ten(r[:k]) for r in ranked], exact) >= 0.999), 2048)
    runs = {
        f"FAISS `IndexFlatIP`, k = {k}": lambda: list(map(first_ten, owners[flat.search(queries, k)[1]].tolist())),
        "`retrieve`": lambda: ids(reelseek.Index(path).retrieve(queries)),
        "`retrieve --exact`": lambda: ids(reelseek.Index(path).retrieve(queries, exact=True)),
    }
    rounds = [[clocked(run) for run in runs.values()] for _ in range(3)]
    times = [statistics.median(seconds for seconds, _ in each) for each in zip(*rounds, strict=True)]
    with Table("search-batch", "search", "time", "recall", "ratio") as table:
        for name, seconds, (_, found) in zip(runs, times, rounds[0], strict=True):
            table.row(name, shown(seconds), f"{recall(found, exact):.4f}", ratio(times[0], seconds))
    headline("headline-batch", "1,000 queries over 1 million moments", times[1], "FAISS", times[0])


def time_propagate():
    index, queries = mixtures.index_of(1_000_000), mixtures.query_vectors()[:BATCH]
    index.retrieve(queries)
    ours, theirs = (clocked(reelseek.Index(index.path).retrieve, queries, propagate=slow)[0] for slow in (False, True))
    with Table("search-propagate", "`retrieve`", "`retrieve --propagate`", "ratio") as table:
        table.row(shown(ours), shown(theirs), ratio(theirs, ours))


def one_by_one(search, queries):
    """Return the median time and the results, once the caches are warm."""
    for query in queries[-10:]:
        search(query)
    times, found = zip(*(clocked(search, query) for query in queries), strict=True)
    return statistics.median(times), found


def searching(index, **options):
    return lambda query: [hit.video_id for hit in index.search(query, **options)]


def time_and_recall(index, queries, where=None):
    seconds, found = one_by_one(searching(index, where=where), queries)
    return seconds, recall(found, ids(index.retrieve(queries, where=where, exact=True)))


def time_single():
    queries = mixtures.query_vectors()[:SINGLES]
    with Table("search-single", "moments", "`search`", "recall", "`search --exact`", "ratio") as table:
        for millions in (1, 5):
            index = mixtures.index_of(millions * 1_000_000)
            ours, share = time_and_recall(index, queries)
            scan, _ = one_by_one(searching(index, exact=True), queries[:3])
            table.row(f"{millions} million", shown(ours), f"{share:.3f}", shown(scan), ratio(scan, ours))


def time_filters():
    index, queries = mixtures.index_of(5_000_000), mixtures.query_vectors()[:SINGLES]
    with Table("search-filters", "videos that the filter leaves", "`search --where`", "recall") as table:
        for name, where in FILTERS.items():
            seconds, share = time_and_recall(index, queries, where)
            table.row(name, shown(seconds), f"{share:.3f}")


def size():
    """Measure the files of the newest version, without those that upkeep has superseded."""
    index, sizes = mixtures.index_of(5_000_000), {}
    for role, dataset in open_tables(index.path).items():
        sizes[role] = sum(file.file_size_bytes for part in dataset.get_fragments() for file in part.metadata.files)
    sizes["vector index"] = folder_bytes(index.path / "moments.lance" / "_indices")
    sizes["in all"] = sum(sizes.values())
    hours, columns = index.status().duration_s / 3600, ("frames", "moments", "vector index", "graphs", "in all")
    with Table("size", *columns) as table:
        table.row(*(f"{sizes[name] / hours / 1e6:.1f} MB" for name in columns))


def frame_rows(dataset):
    """Yield the frames with a row for each, where the index has a row for each video."""
    for batch in dataset.to_batches(batch_size=256):
        owners = np.repeat(batch["video_key"].to_numpy(), batch["vectors"].value_lengths())
        yield pa.table({"video_key": owners, "vector": batch["vectors"].flatten()})


def best_by_frame(dataset, queries):
    """Return the keys of each query's ten videos with the best frames."""
    keys, scores = [], []
    for batch in dataset.to_batches(batch_size=256):
        keys.extend(batch["video_key"].to_pylist())
        scores.extend((matrix(video.values) @ queries.T).max(axis=0) for video in batch["vectors"])
    return np.array(keys)[np.argsort(scores, axis=0)[-10:].T]


def time_lancedb():
    """Time a table of frames, judged by its own exact scan. It gets the quickest settings that match our recall."""
    index, queries = mixtures.index_of(5_000_000), mixtures.query_vectors()[:SINGLES]
    ours, wanted = time_and_recall(index, queries)
    frames, database = open_tables(index.path)["frames"], lancedb.connect(WORK / "lancedb")
    exact = best_by_frame(frames, queries)
    peer = database.create_table("frames", frame_rows(frames), schema=next(frame_rows(frames)).schema, mode="overwrite")
    columns = "LanceDB's index", "settings", "its time", "its recall", "Reelseek", "ratio"
    with Table("search-lancedb", *columns) as table:
        for name, config in {"`IVF_PQ`, its default": IvfPq, "`IVF_RQ`": IvfRq}.items():
            peer.create_index("vector", config=config(distance_type="dot"), replace=True)
            seconds, share, chosen = tuned(peer, queries, exact, wanted)
            settings = "nprobes {}, limit {}, refine_factor {}".format(*chosen)
            table.row(name, settings, shown(seconds), f"{share:.3f}", shown(ours), ratio(seconds, ours))
            if config is IvfPq:
                job = "one search of 5 million moments (1,400 hours)"
                headline("headline-search", job, ours, "LanceDB's default index", seconds)
    shutil.rmtree(WORK / "lancedb")


def tuned(table, queries, exact, wanted):
    """Return the time, recall and settings of the quickest search that reaches the recall, or else of the nearest."""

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
    """Print where the vector index starts to pay."""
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
    run_parts(__doc__, time_batch, time_propagate, time_single, time_filters, size, time_lancedb, time_threshold)
