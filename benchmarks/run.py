"""Run every benchmark, and print each figure beside its peer's. It takes hours, and wants an idle machine."""

import argparse
import subprocess
import sys

from measure import HERE, heading, read_figures, row

SCRIPTS = ["indexing", "cluster", "search", "queries", "grounding", "web", "interfaces", "growth", "scale", "retrieval"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", nargs="*", choices=SCRIPTS, default=SCRIPTS, help="the others' last figures are shown"
    )
    for script in parser.parse_args().only:
        print(f"\n## {script}\n", flush=True)
        subprocess.run([sys.executable, HERE / f"{script}.py"], check=True)
    heading("job", "Reelseek", "peer", "its time", "ratio", "machine")
    for job, cells in read_figures().items():
        row(job, *cells)


if __name__ == "__main__":
    main()
