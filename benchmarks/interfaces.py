"""Time each command, and the same through Python, on a small index and on one of ten times its size."""

import shutil
import subprocess

import reelseek
from accuracy import queries_for
from measure import DATA, REELSEEK, WORK, describe_machine, heading, median_s, row, shown, timed
from mixtures import repeated_charades

FILES = 10_000
TEXT = "a dog catches a ball"


def both(label, index, arguments, call):
    """The command starts cold each time; the Python call is warm."""
    call()
    row(
        label,
        shown(median_s(lambda: timed(*REELSEEK, *arguments, "--index", index.path, "--json"))),
        shown(median_s(call)),
    )


def time_reading(size, index, queries):
    where, output = "duration_s > 30", index.path.parent / "results.jsonl"
    both(f"status, {size}", index, ["status"], index.status)
    both(f"search, {size}", index, ["search", TEXT], lambda: index.search(TEXT))
    both(f"search --where, {size}", index, ["search", TEXT, "--where", where], lambda: index.search(TEXT, where=where))
    arguments = ["retrieve", queries, "--output", output]
    both(f"retrieve 542 sentences, {size}", index, arguments, lambda: index.retrieve_to(queries, output))


def time_large_jobs(size, index, features, queries):
    """Each once, as a command."""
    retrieve, ray = ["retrieve", queries, "--output", index.path.parent / "results.jsonl"], ["--ray", "local"]
    labels = [DATA / "charades" / "queries.jsonl", "--query-features", DATA / "charades" / "queries.h5"]
    jobs = {
        "evaluate retrieval": ["evaluate", "retrieval", *labels],
        "ablate": ["ablate", *labels],
        "explain": ["explain", TEXT, "--output", index.path.parent / "why.png"],
        "retrieve --ray local": [*retrieve, *ray],
        "retrieve --propagate": [*retrieve, "--propagate"],
        "reprocess": ["reprocess"],
        "reprocess --method": ["reprocess", "--method", "authors-charades"],
        "reprocess --method --ray local": ["reprocess", "--method", "default", *ray],
    }
    for label, arguments in jobs.items():
        row(f"{label}, {size}", f"{timed(*REELSEEK, *arguments, '--index', index.path, '--json')[0]:.3g} s", "")
    seconds, _ = timed(*REELSEEK, "index", "--features", features, "--index", f"{index.path}-ray", *ray, "--json")
    row(f"index --features --ray local, {size}", f"{seconds:.3g} s", "")


def main():
    describe_machine()
    shutil.rmtree(work := WORK / "interfaces", ignore_errors=True)
    (videos := work / "videos").mkdir(parents=True)
    (queries := work / "queries.txt").write_text("\n".join(text for text, _ in queries_for("msrvtt")), encoding="utf-8")
    heading("job", "command", "Python, warm")
    row("--help", shown(median_s(lambda: subprocess.run([*REELSEEK, "--help"], capture_output=True, check=True))), "")

    index, clip = reelseek.Index(work / "files"), shutil.copy(DATA / "formats" / "old_phone.3gp", videos / "0.3gp")
    index.add(videos)
    for number in range(1, FILES):
        (folder := videos / str(number // 100)).mkdir(exist_ok=True)
        shutil.copy(clip, folder / f"{number}.3gp")
    index.add(videos)
    both(f"index again, {FILES:,} unchanged files", index, ["index", videos], lambda: index.add(videos))

    for copies in (1, 10):
        index, features = reelseek.Index(work / f"index-{copies}"), repeated_charades(work / f"{copies}.h5", copies)
        seconds, report = timed(*REELSEEK, "index", "--features", features, "--index", index.path, "--json")
        size = f"{report['indexed']:,} videos"
        row(f"index --features, {size}", f"{seconds:.3g} s", "")
        time_reading(size, index, queries)
        time_large_jobs(size, index, features, queries)
    shutil.rmtree(work)


if __name__ == "__main__":
    main()
