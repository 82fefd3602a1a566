"""Time `reelseek index` against its peers: whole commands, the same weights, frames and cores.

Each peer gets an environment of its own, made on first use. Run it with nothing else running.
"""

import argparse
import os
import shutil
import signal
import statistics
import subprocess
import sys
import time

from accuracy import compare, queries_for
from footage import STYLES, make_footage
from measure import DATA, HERE, REELSEEK, WORK, gpu_name, has_bf16, shown, timed
from report import Table, headline, print_only, ratio

PEERS = {
    "plain-loop": ["open_clip_torch", "av"],
    "pixeltable": ["pixeltable", "torch", "torchvision", "transformers"],
}
SETS = ["msrvtt", *STYLES]
# Holds every library to AVX2. It stands in for a CPU without bf16, whose caches and clocks would differ as well.
AVX2 = {
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
}
REELSEEK_ON_AVX2 = [
    sys.executable,
    "-c",
    "import torch, reelseek.cli.main as cli; torch.cpu.get_capabilities = lambda: {'avx2': True}; cli.run()",
]


def peer_command(peer):
    environment = WORK / f"env-{peer}"
    python = environment / "bin" / "python"
    if not (environment / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *PEERS[peer]], check=True)
        if peer == "pixeltable":
            subprocess.run([python, HERE / "peers" / "convert_weights.py", environment / "model"], check=True)
        (environment / "ready").touch()
    return [python, HERE / "peers" / f"run_{peer.replace('-', '_')}.py"]


def fresh(name):
    shutil.rmtree(folder := WORK / f"out-{name}", ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


def clips(every):
    folder = fresh("clips")
    for clip in sorted((DATA / "msrvtt" / "videos").iterdir())[::every]:
        shutil.copy(clip, folder)
    return folder


def run_peer(peer, videos):
    command, output = peer_command(peer), fresh(peer)
    if peer == "plain-loop":
        return timed(*command, videos, output)
    try:
        return timed(*command, videos, output, WORK / f"env-{peer}" / "model")
    finally:  # pixeltable leaves its PostgreSQL running
        for file in output.glob("home/pgdata/postmaster.pid"):
            os.kill(int(file.read_text().split()[0]), signal.SIGINT)
            while file.exists():
                time.sleep(0.1)


def run_reelseek(command, videos):
    seconds, report = timed(*command, "index", videos, "--index", fresh("reelseek"), "--json")
    return seconds, report["frames_encoded"]


def write_headline(name, frames, *result):
    job = f"indexing {frames:,} frames of {'MSR-VTT' if name == 'msrvtt' else '1080p'}"
    if name == "msrvtt":
        headline("headline-indexing-bf16" if has_bf16() else "headline-indexing-no-bf16", job, *result)
    elif name == "1080p-web" and has_bf16():
        headline("headline-indexing-1080p", job, *result)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--peers", nargs="+", choices=list(PEERS), default=list(PEERS))
    parser.add_argument("--repeats", type=int, default=1, help="rounds of every command; the median is shown")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take every Nth clip of msrvtt")
    parser.add_argument("--avx2", action="store_true", help="use no instructions beyond AVX2 in the models")
    arguments = parser.parse_args()
    if arguments.avx2 or arguments.sets != SETS or gpu_name():
        print_only()
    os.environ.update(AVX2 if arguments.avx2 else {})
    command = REELSEEK_ON_AVX2 if arguments.avx2 else REELSEEK
    runners = {peer: lambda videos, peer=peer: run_peer(peer, videos) for peer in arguments.peers}
    runners["Reelseek"] = lambda videos: run_reelseek(command, videos)

    shutil.copy(DATA / "open" / "flower.mp4", warm_up := fresh("warm-up"))
    for run in runners.values():  # downloads, byte code and the page cache
        run(warm_up)

    accuracy, columns = {}, ("videos", "frames", "Reelseek", "fastest peer", "its time", "ratio")
    with Table("indexing-bf16" if has_bf16() else "indexing-no-bf16", *columns) as table:
        for name in arguments.sets:
            videos = clips(arguments.every) if name == "msrvtt" else make_footage(name, DATA / "open", WORK)
            rounds = [[run(videos) for run in runners.values()] for _ in range(arguments.repeats)]
            print(f"seconds and frames of {', '.join(runners)}: {rounds}", file=sys.stderr)
            *peers_s, ours_s = (statistics.median(s for s, _ in runs) for runs in zip(*rounds, strict=True))
            peer_s, peer = min(zip(peers_s, arguments.peers, strict=True))
            peer = peer.replace("-", " ") + (" (the only one run)" if len(peers_s) == 1 else "")
            _, frames = rounds[0][-1]
            table.row(f"`{name}`", f"{frames:,}", shown(ours_s), peer, shown(peer_s), ratio(peer_s, ours_s))
            write_headline(name, frames, ours_s, peer, peer_s)
            if "plain-loop" in arguments.peers:
                accuracy[name] = compare(WORK / "out-reelseek", WORK / "out-plain-loop", queries_for(name))
    if accuracy:
        columns = "videos", "mean cosine", "lowest cosine", "SumR", "SumR from the plain loop's frames"
        with Table("frames-bf16" if has_bf16() else "frames-no-bf16", *columns) as table:
            for name, (mean, lowest, ours, theirs) in accuracy.items():
                table.row(f"`{name}`", f"{mean:.4f}", f"{lowest:.4f}", f"{ours:.1f}", f"{theirs:.1f}")


if __name__ == "__main__":
    main()
