"""Run every benchmark. Each writes its tables into the docs. It takes hours, and wants an idle machine."""

import argparse
import subprocess
import sys

from measure import HERE

SCRIPTS = [
    "indexing",
    "cluster",
    "search",
    "queries",
    "grounding",
    "web",
    "interfaces",
    "growth",
    "scale",
    "retrieval",
    "commits",
]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SCRIPTS, default=SCRIPTS, help="run only these")
    for script in parser.parse_args().only:
        print(f"\n## {script}\n", flush=True)
        subprocess.run([sys.executable, HERE / f"{script}.py"], check=True)


if __name__ == "__main__":
    main()
