"""Time each command, and the same through Python, on a small index and on one of ten times its size."""

import shutil
import subprocess

import reelseek
from accuracy import queries_for
from measure import DATA, REELSEEK, WORK, median_s, shown, timed
from mixtures import repeated_charades
from report import Table

FILES = 10_000
TEXT = "a dog catches a ball"
LABELS = [DATA / "charades" / "queries.jsonl", "--query-features", DATA / "charades" / "queries.h5"]


def command_s(index, *arguments):
    return timed(*REELSEEK, *arguments, "--index", index.path, "--json")[0]


def both(job, index, arguments, call):
    """Return the job's time as a command, which starts cold each time, and as a warm Python call."""
    call()
    return {job: median_s(lambda: command_s(index, *arguments)), f"{job}, in Python": median_s(call)}


def everyday_times(index, features, queries):
    """Build the index, and return the time of that and of each job that reads it."""
    where, output = "duration_s > 30", index.path.parent / "results.jsonl"
    filtered, retrieve = ["search", TEXT, "--where", where], ["retrieve", queries, "--output", output]
    return {
        "`index --features`": command_s(index, "index", "--features", features),
        "`status`": median_s(lambda: command_s(index, "status")),
        **both("`search`", index, ["search", TEXT], lambda: index.search(TEXT)),
        **both("`search --where`", index, filtered, lambda: index.search(TEXT, where=where)),
        **both("`retrieve` of 542 sentences", index, retrieve, lambda: index.retrieve_to(queries, output)),
        "`evaluate retrieval` of 1,837 query vectors": command_s(index, "evaluate", "retrieval", *LABELS),
    }


def other_times(index, features, queries):
    """Return the time of each of the other commands, from one run."""
    retrieve, ray = ["retrieve", queries, "--output", index.path.parent / "results.jsonl"], ["--ray", "local"]
    jobs = {
        "`ablate` of 1,837 query vectors": ["ablate", *LABELS],
        "`explain`, with its figure": ["explain", TEXT, "--output", index.path.parent / "why.png"],
        "`retrieve --ray local`": [*retrieve, *ray],
        "`retrieve --propagate`": [*retrieve, "--propagate"],
        "`reprocess`, with nothing changed": ["reprocess"],
        "`reprocess --method`": ["reprocess", "--method", "authors-charades"],
        "`reprocess --method --ray local`": ["reprocess", "--method", "default", *ray],
    }
    times = {job: command_s(index, *arguments) for job, arguments in jobs.items()}
    on_ray = reelseek.Index(f"{index.path}-ray")
    return times | {"`index --features --ray local`": command_s(on_ray, "index", "--features", features, *ray)}


def rerun_times(work):
    (videos := work / "videos").mkdir()
    index, clip = reelseek.Index(work / "files"), shutil.copy(DATA / "formats" / "old_phone.3gp", videos / "0.3gp")
    index.add(videos)
    for number in range(1, FILES):
        (folder := videos / str(number // 100)).mkdir(exist_ok=True)
        shutil.copy(clip, folder / f"{number}.3gp")
    index.add(videos)
    return both(f"`index` of {FILES:,} unchanged files", index, ["index", videos], lambda: index.add(videos))


def main():
    shutil.rmtree(work := WORK / "interfaces", ignore_errors=True)
    work.mkdir(parents=True)
    (queries := work / "queries.txt").write_text("\n".join(text for text, _ in queries_for("msrvtt")), encoding="utf-8")
    small, large = ((reelseek.Index(work / f"index-{n}"), repeated_charades(work / f"{n}.h5", n)) for n in (1, 10))
    small_s, large_s = everyday_times(*small, queries), everyday_times(*large, queries)
    with Table("commands-by-size", "job", "648 videos", "6,480 videos") as table:
        for job in small_s:
            table.row(job, shown(small_s[job]), shown(large_s[job]))

    times = other_times(*small, queries) | rerun_times(work)
    times["`--help`"] = median_s(lambda: subprocess.run([*REELSEEK, "--help"], capture_output=True, check=True))
    with Table("commands-other", "job", "time") as table:
        for job, seconds in times.items():
            table.row(job, shown(seconds))
    shutil.rmtree(work)


if __name__ == "__main__":
    main()
