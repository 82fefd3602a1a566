"""Time the server against the Python call, clips and image queries, and load the server while an index grows.

`python benchmarks/web.py [--load-s SECONDS] [--quick] [PART ...]`. No peer is involved.
"""

import argparse
import http.client
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from itertools import count, islice
from urllib.parse import urlencode, urlsplit

import av
import psutil
from PIL import Image

import reelseek
from footage import STYLES, enlarge
from measure import DATA, REELSEEK, WORK, clocked, timed
from reelseek.export.results import Hit, Moment
from report import Table, print_only

FOLDER = WORK / "web"
CLIENTS = 32
SUBJECTS = ("a dog", "a red car", "two people", "a child", "a singer", "a cartoon rabbit", "a chef", "a football team")
PLACES = ("in a kitchen", "on a stage", "in a forest", "on a road", "at night", "seen from above")
NUMBERS = count(10_000)


def new_queries(how_many):
    """Return sentences that never come twice, since the server caches their vectors and Python does not."""
    return [f"{SUBJECTS[n % len(SUBJECTS)]} {PLACES[n % len(PLACES)]} {n}" for n in islice(NUMBERS, how_many)]


class Client:
    """Make requests over one kept-alive connection, with the standard library's client, whose own cost is small."""

    def __init__(self, link):
        self._connection = http.client.HTTPConnection(urlsplit(link).netloc, timeout=120)
        self._headers = {"Authorization": f"Bearer {urlsplit(link).fragment.removeprefix('token=')}"}

    def ask(self, path, body=None, **parameters):
        address = f"/api/{path}?{urlencode(parameters, doseq=True)}"
        self._connection.request("GET" if body is None else "POST", address, body, self._headers)
        response = self._connection.getresponse()
        content = response.read()
        if response.status != 200:
            raise http.client.HTTPException(f"{response.status} {content[:200].decode(errors='replace')}")
        return json.loads(content) if response.getheader("content-type") == "application/json" else content


@contextmanager
def serving(index):
    command = [*REELSEEK, "serve", "--index", str(index.path), "--port", "0", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | {"REELSEEK_TOKEN": ""}) as server:
        try:
            url = json.loads(server.stdout.readline())["link"]
            Client(url).ask("search", q="a dog")
            yield url, psutil.Process(server.pid)
        finally:
            server.terminate()


def seconds_of(call, *given, **options):
    return clocked(call, *given, **options)[0]


def median_ms(seconds):
    return f"{statistics.median(seconds) * 1000:.1f} ms"


def indexed(name, sources):
    index = reelseek.Index(FOLDER / name)
    timed(*REELSEEK, "index", *sources, "--index", index.path, "--json")
    return index


def search_times(index, url, top_k):
    """Return the median time of a search in Python and over HTTP. The two take turns, in blocks."""
    python, served = [], []
    for _ in range(6):
        python += [seconds_of(index.search, query, top_k=top_k) for query in new_queries(20)][4:]
        client = Client(url)
        served += [seconds_of(client.ask, "search", q=query, top_k=top_k) for query in new_queries(20)][4:]
    return median_ms(python), median_ms(served)


def time_overhead(indexes):
    with Table("web-search", "warm search", "videos", "Python", "HTTP") as table:
        for index in indexes:
            with serving(index) as (url, _):
                index.search("a dog")
                for top_k in (10, 100):
                    table.row(f"top {top_k}", f"{index.status().videos:,}", *search_times(index, url, top_k))


def time_images(index):
    with av.open(DATA / "open" / "big_buck_bunny.mp4") as video:
        picture = next(frame for frame in video.decode(video=0) if frame.time > 10).to_image()
    with serving(index) as (url, _), Table("web-images", "image query", "a cold command", "Python", "upload") as table:
        for size in ((640, 360), (8000, 6000)):
            picture.resize(size, Image.Resampling.BICUBIC).save(file := FOLDER / "query.jpg", quality=92)
            cold, _ = timed(*REELSEEK, "search", "--image", file, "--index", index.path, "--json")
            python = [seconds_of(index.search, image=file) for _ in range(6)][1:]
            upload = partial(Client(url).ask, "search", file.read_bytes())
            uploads = [seconds_of(upload) for _ in range(6)][1:]
            table.row("{}x{} JPEG".format(*size), f"{cold:.1f} s", median_ms(python), median_ms(uploads))


def export_time(index, video, length_s):
    """Return the time to export the video's last seconds. Each export starts a decoder process, as a command does."""
    moment = Moment(max(video["duration_s"] - length_s, 0), video["duration_s"], 0)
    hit = Hit(os.path.basename(video["uri"]), video["uri"], 0, None, [moment])
    seconds, (clip,) = clocked(index.export_clips, [hit], FOLDER / "clips")
    if clip.error:
        sys.exit(f"{video['uri']}: {clip.error}")
    return f"{seconds:.2f} s"


def time_clips(quick):
    sources = {
        DATA / "open" / "cars.mp4": "H.264, 768x432",
        DATA / "formats" / "mpeg2_pal.mxf": "MPEG-2 in MXF, PAL",
        DATA / "formats" / "hevc_hlg_edit_list.mp4": "HDR HEVC, 1080x1920",
    }
    if not quick:
        if not (large := FOLDER / "bunny_1080p.mp4").exists():
            enlarge(DATA / "open" / "big_buck_bunny.mp4", FOLDER / "unfinished.mp4", STYLES["1080p-recorder"])
            (FOLDER / "unfinished.mp4").rename(large)
        sources[large] = "H.264, 1080p"
        sources[DATA / "formats" / "six_minutes_1080p.mp4"] = "1080p, six minutes long"
    index = indexed("index-quick-clips" if quick else "index-clips", sources)
    labels = {file.name: label for file, label in sources.items()}
    with serving(index) as (url, _), Table("clips", "video", "a clip of 2 s", "a 3.2 s part for the page") as table:
        listed = Client(url).ask("videos")["videos"]
        Client(url).ask(f"videos/{listed[0]['id']}/playing")
        videos = {labels[os.path.basename(video["uri"])]: video for video in listed}
        for label, video in videos.items():
            part_s = seconds_of(Client(url).ask, f"videos/{video['id']}/parts/{int(video['duration_s'] / 2 / 3.2)}")
            table.row(label, export_time(index, video, 2), f"{part_s:.2f} s")
    with Table("long-clips", "video", "a clip of 30 s") as table:
        for label, video in videos.items():
            if video["duration_s"] >= 29.9 and not quick:
                table.row(label, export_time(index, video, 30))
    shutil.rmtree(FOLDER / "clips")


def time_thumbnails(index):
    with serving(index) as (url, _), ThreadPoolExecutor(6) as pool, Table("thumbnails", "request", "time") as table:
        ids, stop = [video["id"] for video in Client(url).ask("videos", limit=40)["videos"]], threading.Event()

        def measure(label, calls):
            client = Client(url)
            seconds = [seconds_of(client.ask, path, **parameters) for path, parameters in calls]
            table.row(label, median_ms(seconds))

        def pester(seed):
            client, rng = Client(url), random.Random(seed)
            while not stop.is_set():
                client.ask(f"videos/{rng.choice(ids)}/thumbnail", at=rng.uniform(0, 10))

        searches = [("search", {"q": query}) for query in new_queries(80)]
        for label in ("a new thumbnail", "a thumbnail from the cache"):
            measure(label, [(f"videos/{id}/thumbnail", {"at": 5}) for id in ids])
        measure("a search, alone", searches[:40])
        jobs = [pool.submit(pester, seed) for seed in range(6)]
        try:
            time.sleep(1)
            measure("a search, while six clients ask for new thumbnails", searches[40:])
        finally:
            stop.set()
        for job in jobs:
            job.result()


def load(original, spare, seconds):
    """Let each client do what the page does, while a job adds and removes videos so that commits never stop."""
    shutil.rmtree(FOLDER / "index-load", ignore_errors=True)
    index = reelseek.Index(shutil.copytree(original.path, FOLDER / "index-load"))
    stop, errors, commits, latencies, answered = threading.Event(), [], set(), [], []
    spare_uris = {os.path.realpath(file) for file in spare}

    def write():
        for turn in count():
            if stop.is_set():
                return
            index.add(video := spare[turn % len(spare)])
            if turn % 2:
                index.remove(video)
                index.remove(video, undo=True)

    def browse(seed):
        rng = random.Random(seed)
        while not stop.is_set():
            try:
                client, query, began = Client(url), new_queries(1)[0], time.perf_counter()
                answer = client.ask("search", q=query, top_k=24)
                latencies.append(time.perf_counter() - began)
                commits.add(answer["commit"])
                client.ask("timelines", q=query, video=[hit["id"] for hit in answer["results"]])
                lasting = [hit for hit in answer["results"] if hit["uri"] not in spare_uris]
                for hit in rng.sample(lasting, 2):
                    client.ask(f"videos/{hit['id']}/thumbnail", at=hit["moments"][0]["start_s"])
                answered.append(4)
            except (OSError, http.client.HTTPException) as error:
                errors.append(repr(error))

    index.add(spare[0])  # loads the model, before the clock starts
    with serving(index) as (url, server), ThreadPoolExecutor(CLIENTS + 1) as pool:
        jobs, memory = [pool.submit(write), *(pool.submit(browse, seed) for seed in range(CLIENTS))], []
        try:
            for _ in range(6):
                time.sleep(seconds / 6)
                memory.append(sum(process.memory_info().rss for process in [server, *server.children()]))
        finally:
            stop.set()
        for job in jobs:
            job.result()
    if errors or len(commits) < 2:
        sys.exit(f"the load test failed: {Counter(errors).most_common(5) or 'no commit came during it'}")
    first, *later = (size / 1e6 for size in memory)
    sizes = f"{first:,.0f} MB", f"{min(later):,.0f} to {max(later):,.0f} MB"
    with Table("web-load", "requests", "commits seen", "a search", "memory after 10 s", "memory after that") as table:
        table.row(f"{sum(answered):,}", len(commits), f"{statistics.median(latencies):.1f} s", *sizes)


def main():
    names = ["overhead", "images", "clips", "thumbnails", "load"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"some of {', '.join(names)}; by default all")
    parser.add_argument("--load-s", type=float, default=60, metavar="SECONDS", help="the load test's length")
    parser.add_argument("--quick", action="store_true", help="use little video, to check that the benchmark runs")
    parser.add_argument("--index", action="append", default=[], metavar="DIR", help="also time searches of this index")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(names):
        parser.error(f"no such part: {', '.join(unknown)}")
    FOLDER.mkdir(parents=True, exist_ok=True)
    if arguments.quick or arguments.index or arguments.load_s != parser.get_default("load_s"):
        print_only()
    clips = sorted((DATA / "msrvtt" / "videos").glob("*.mp4"))
    small = cache(partial(indexed, "index-small", clips[:12]))
    large = small if arguments.quick else cache(partial(indexed, "index-large", clips[:-40]))
    others = [reelseek.Index(folder) for folder in arguments.index]
    parts = {
        "overhead": lambda: time_overhead([*dict.fromkeys([small(), large()]), *others]),
        "images": lambda: time_images(large()),
        "clips": lambda: time_clips(arguments.quick),
        "thumbnails": lambda: time_thumbnails(large()),
        "load": lambda: load(large(), clips[-40:], arguments.load_s),
    }
    for name in arguments.parts or names:
        parts[name]()


if __name__ == "__main__":
    main()
