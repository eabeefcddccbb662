"""`serve` on 100,000 synthetic faces, half of them named: views, decisions, queries, and many clients.

Then on a million vectors: how soon it has caught up with a change.
"""

import contextlib
import http.client
import json
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode, urlsplit

import cv2
import numpy as np
import psutil
import zarr

import faceindex
from faceindex.imaging.synthetic import draw_faces
from jobs.benchmarks.common import duration, made, scratch
from jobs.benchmarks.libraries import SHOTS, jpeg_folder

FACES = 100_000
SIZE = (64, 96)
# A few people have many unnamed faces, strewn over every segment. Those are the dearest to name.
LARGE_GROUPS = 20
LARGE_GROUP_FACES = 170
VECTORS = 1_000_000
CLIENTS = 16
LOAD_SECONDS = 60
# Each takes up to a few minutes, so this names the parts to run.
PARTS = os.environ.get("FACEINDEX_BENCHMARK_PARTS", "timings audit load million").split()
# Whether the first screen has all its pictures, or says that there is nothing to show yet.
IS_DRAWN = """() => {
    const images = [...document.querySelectorAll("main img")];
    const onScreen = images.filter(each => each.checkVisibility() && each.y < innerHeight - 80);
    const notices = [...document.querySelectorAll(".empty h2, .progress")];
    const isEmpty = notices.some(each => each.checkVisibility());
    return onScreen.length ? onScreen.every(each => each.naturalWidth) : isEmpty;
}"""


def make(url):
    people, shots = np.divmod(np.arange(FACES), SHOTS)
    strewn = np.random.default_rng(0).choice(FACES, LARGE_GROUPS * LARGE_GROUP_FACES, replace=False)
    people[strewn], shots[strewn] = np.divmod(np.arange(len(strewn)), LARGE_GROUP_FACES)
    people[strewn] += FACES
    names = np.where(people < FACES // SHOTS // 2, np.char.add("Person ", people.astype(str)), "")
    with scratch() as source:
        group = zarr.create_group(source, attributes={"synthetic": True})
        group.create_array("subjects", shape=(FACES,), dtype=str)[:] = names
        images = group.create_array("images", shape=(FACES, 96, 64), chunks=(1024, 96, 64), dtype="u1")
        for start in range(0, FACES, 1024):
            rows = slice(start, start + 1024)
            images[rows] = draw_faces(people[rows], shots[rows], SIZE)
        faceindex.build(source, url)


def make_million(url):
    """Ten vectors for each person, of whom one in twenty has a name."""
    people = np.arange(VECTORS) // 10
    random = np.random.default_rng(0)
    vectors = random.standard_normal((people[-1] + 1, 128), np.float32)[people]
    vectors += 0.5 * random.standard_normal(vectors.shape, np.float32)
    names = np.where(people < VECTORS // 200, np.char.add("Person ", people.astype(str)), "")
    faceindex.build({"vectors": vectors, "subjects": names}, url)


class Client:
    """One connection. Any answer but 200 raises."""

    def __init__(self, server):
        self._connection = http.client.HTTPConnection(urlsplit(server["url"]).netloc)
        self._headers = {"Authorization": f"Bearer {server['token']}", "Content-Type": "application/json"}

    def __call__(self, route, body=None, **parameters):
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        target = f"/api/{route}?{urlencode(parameters)}"
        self._connection.request("POST" if body else "GET", target, data, self._headers)
        response = self._connection.getresponse()
        answer = response.read()
        if response.status != 200:
            raise RuntimeError(f"{target}: {response.status} {answer}")
        return answer if route.endswith(".jpg") else json.loads(answer)


@contextlib.contextmanager
def serving(url):
    arguments = [sys.executable, "-m", "faceindex", "serve", url, "--port", "0", "--json"]
    start = time.perf_counter()
    with psutil.Popen(arguments, stdout=subprocess.PIPE) as process:
        try:
            server = json.loads(process.stdout.readline())
            print(f"  ready in {duration(time.perf_counter() - start)}")
            yield server, process
        finally:
            process.kill()


def seconds_of(job, *arguments, **keywords):
    start = time.perf_counter()
    job(*arguments, **keywords)
    return time.perf_counter() - start


def report(work, seconds, target):
    verdict = "met" if np.median(seconds) < target else "MISSED"
    spread = f", at worst {duration(max(seconds))}" if len(seconds) > 1 else ""
    print(f"  {work}: {duration(np.median(seconds))}{spread} ({duration(target)} {verdict})", flush=True)


def photos():
    return [
        cv2.imencode(".jpg", face)[1].tobytes() for face in draw_faces(np.arange(100), np.full(100, 9), SIZE)
    ]


def wait_for(call, route, start):
    while call(route, count=0)["working"]:
        pass
    print(f"  the first {route} were whole after {duration(time.perf_counter() - start)}", flush=True)


def time_views(server, views):
    """Time each view in a new page, until its first screen has all its pictures."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        browser.new_page().goto(f"{server['url']}/?token={server['token']}#search")
        for view in views:
            page = browser.new_page(viewport={"width": 1280, "height": 800})
            start = time.perf_counter()
            page.goto(f"{server['url']}/?token={server['token']}#{view}")
            while not page.evaluate(IS_DRAWN):
                time.sleep(0.02)
            report(f"the view {view.partition('?')[0]}", [time.perf_counter() - start], 1)
            page.close()


def time_decisions(call):
    groups = call("groups", count=LARGE_GROUPS + 200)["groups"]
    for label, chosen in (("small", groups[-10:]), ("strewn", groups[:10])):
        seconds = []
        for group in chosen:
            faces = call("group", id=group["cover"])["faces"]
            seconds.append(seconds_of(call, "name", {"faces": faces, "person": f"New {group['cover']}"}))
        report(f"naming a {label} group of {len(faces)}", seconds, 0.3)
    ignoring = []
    renaming = []
    for group, person in zip(groups[10:20], call("people", matching="Person 12")["people"], strict=False):
        ignoring.append(seconds_of(call, "ignore", {"faces": call("group", id=group["cover"])["faces"]}))
        renaming.append(seconds_of(call, "rename", {"person": person, "name": f"Renamed {person['name']}"}))
    report("ignoring a strewn group", ignoring, 0.3)
    report("renaming a person", renaming, 0.3)


def load(server, process, url, folder):
    """Query and look from many clients, while another process adds photos again and again."""
    end = time.monotonic() + LOAD_SECONDS
    uploads = photos()

    def ask(number):
        call = Client(server)
        count = 0
        while time.monotonic() < end:
            answer = call("query", uploads[(number + count) % len(uploads)])
            call("face.jpg", id=answer["matches"][0]["id"])
            count += 2
        return count

    def add():
        adds = 0
        while time.monotonic() < end:
            source = jpeg_folder(
                folder / f"more-{adds}", range(10**6 + 100 * adds, 10**6 + 100 * adds + 100), SIZE
            )
            subprocess.run(
                [sys.executable, "-m", "faceindex", "add", source, url], check=True, capture_output=True
            )
            adds += 1
        return adds

    megabytes = []
    with ThreadPoolExecutor(CLIENTS + 1) as pool:
        adding = pool.submit(add)
        counts = pool.map(ask, range(CLIENTS))
        while time.monotonic() < end:
            megabytes.append(process.memory_info().rss / 1e6)
            time.sleep(0.25)
        print(f"  {CLIENTS} clients beside {adding.result()} adds: {sum(counts):,} answers, and no error")
    quarters = ", ".join(f"{part.max():.0f}" for part in np.array_split(megabytes, 4))
    print(f"  the most memory in each quarter: {quarters} MB")


def time_catching_up(url):
    """Time each change, and then the first query and the first list of people that show it."""
    review = faceindex.Review(url, defer_upkeep=True)
    review.warm_up()
    random = np.random.default_rng(1)
    probe = random.standard_normal(128)

    def look():
        review.refresh()
        next(review.index.identify(probe))
        review.people(count=100)

    def name(rows):
        review.name([str(row) for row in rows], f"New {rows[0]}")

    def add(turn):
        new = {"vectors": random.standard_normal((100, 128)), "ids": [f"{row}+{turn}" for row in range(100)]}
        faceindex.add(new, url)

    changes = {
        "naming 10 vectors of one segment": lambda turn: name(VECTORS - 1 - 10 * turn - np.arange(10)),
        "naming 160 strewn ones": lambda turn: name(random.choice(VECTORS, 160, replace=False)),
        "an add of 100": add,
    }
    look()
    print(f"  a query and a list of people, of {VECTORS:,} vectors: {duration(seconds_of(look))}")
    for label, change in changes.items():
        changing, looking = np.median(
            [(seconds_of(change, turn), seconds_of(look)) for turn in range(3)], axis=0
        )
        report(f"the same after {label}, which took {duration(changing)}", [looking], 1)


def time_serving(url, folder):
    with serving(url) as (server, process):
        start = time.perf_counter()
        call = Client(server)
        if "timings" in PARTS:
            report(
                "a query, beside the first grouping",
                [seconds_of(call, "query", each) for each in photos()],
                0.02,
            )
            wait_for(call, "groups", start)
            report("a query", [seconds_of(call, "query", photo) for photo in photos()], 0.02)
            time_decisions(call)
            # The first page starts the audit, so these are timed beside that.
            person = call("person", name="Person 7")["person"]
            time_views(server, ["people", f"person?key={person['key']}", "groups", "singles", "audit"])
        if "audit" in PARTS:
            wait_for(call, "findings", start)
            time_views(server, ["audit"])
        if "load" in PARTS:
            load(server, process, url, folder)


def run():
    if {"timings", "audit", "load"}.intersection(PARTS):
        with made(f"serving-{FACES}", make) as pristine, scratch() as folder:
            time_serving(shutil.copytree(pristine, folder / "index", copy_function=os.link), folder)
    if "million" in PARTS:
        with made(f"serving-{VECTORS}", make_million) as pristine, scratch() as folder:
            time_catching_up(shutil.copytree(pristine, folder / "index", copy_function=os.link))
