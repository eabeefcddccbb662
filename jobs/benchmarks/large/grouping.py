"""`group` on 400,000 to 10,000,000 codes of 128 bytes, and beside FAISS at 200,000 and 4,000,000."""

import os
import shutil
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import zarr

import faceindex
from faceindex.curation.grouping.linkage import NEIGHBOURS
from faceindex.search.gallery import Gallery
from jobs.benchmarks.common import command, faiss_flat, fastest_search, made, scratch, versus
from jobs.benchmarks.large.inverted_files import best_inverted_file, recall_of
from jobs.benchmarks.large.millions import CLUSTER, STEP
from jobs.benchmarks.libraries import bcubed, stored_codes

WIDTH = 128
MEAN_FACES = 20  # A person, as in WebFace42M. The numbers are geometric, so one person in 20 has one face.
NOISE = 0.7  # Two faces of one person then have a cosine of 0.67, as under a real network.
SAMPLE = 8192
SIZES = os.environ.get("FACEINDEX_BENCHMARK_FACES", "200000 400000 4000000 10000000")


def people_of(count):
    """Each face's person. They come in no order, which is the hardest case."""
    random = np.random.default_rng(count)
    sizes = random.geometric(1 / MEAN_FACES, count // MEAN_FACES * 2)
    return random.permutation(np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)[:count])


def write_faces(path, count, faces=None):
    """Write a library of so many faces, or some more `faces` of its people."""
    people = people_of(count)
    centres = np.random.default_rng(0).standard_normal((people.max() + 1, WIDTH), np.float32)
    people = people[:faces]
    random = np.random.default_rng([1, len(people)])
    shape = (len(people), WIDTH)
    vectors = zarr.create_group(path).create_array(
        "vectors", shape=shape, dtype=np.float32, chunks=(STEP, WIDTH), compressors=None
    )
    for start in range(0, len(people), STEP):
        own = centres[people[start : start + STEP]]
        vectors[start : start + STEP] = own + NOISE * random.standard_normal(own.shape, np.float32)
    return path


def unlabelled(count):
    def make(url):
        with scratch() as folder:
            faceindex.build(write_faces(folder / "vectors", count), url)

    return made(f"unlabelled-{count}x{WIDTH}", make)


def grouped(url, folder, *options):
    """Run `group` afresh as a whole process. Return that, and each row's group."""
    done = command("group", url, "--afresh", "--output", folder / "groups.parquet", *options)
    table = pq.read_table(folder / "groups.parquet")
    groups = np.empty(len(table), np.int32)
    groups[table["id"].cast(pa.int32()).to_numpy()] = table["group"].to_numpy()
    summary = done.json()
    print(
        f"  {len(groups):,}, {summary['search']}: {done.seconds:.1f} s; recall {summary['recall']}; "
        "BCubed precision {:.4f} and recall {:.4f}; ".format(*bcubed(people_of(len(groups)), groups))
        + f"the client {done.client_bytes / 1e9:.2f} GB, a worker {done.child_bytes / 1e9:.2f} GB",
        flush=True,
    )
    return done, groups


def beside_flat(url, folder):
    ours, _ = grouped(url, folder, "--json")
    codes = stored_codes(url)
    probes = codes[:SAMPLE].astype(np.float32)
    peer = fastest_search(faiss_flat(codes), probes, NEIGHBOURS + 1, 1)[0] * len(codes) / SAMPLE
    versus("exact, a whole process", ours.seconds, "FAISS's flat search alone", peer, 2)


def beside_inverted_files(url, done, groups):
    """Both sides are judged on the same exact edges: those of a sample that join one person's faces."""
    ids = pq.read_table(url / "codes", columns=["id"])["id"].cast(pa.int32())
    codes = stored_codes(url)[np.argsort(ids.to_numpy())]
    people = people_of(len(codes))
    nearest = Gallery(codes).nearest(codes[:SAMPLE], NEIGHBOURS + 1).rows[:, 1:]
    counts = people[nearest] == people[:SAMPLE, None]
    recall = recall_of(groups[nearest] == groups[:SAMPLE, None], counts)
    print(f"    on {SAMPLE:,} other faces, our recall is {recall:.4f}", flush=True)
    name, seconds = best_inverted_file(codes, nearest, counts, recall)
    versus("in cells, a whole process", done.seconds, f"FAISS's {name}", seconds, 2)


def after_adds(url, folder, count):
    copy = shutil.copytree(url, folder / "copy", copy_function=os.link)
    for faces in (100, 10_000):
        source = write_faces(folder / f"new-{faces}", count, faces)
        faceindex.add(source, copy, id_prefix=f"{faces}/")
        done = command("group", copy, *CLUSTER)
        print(f"    after an add of {faces:,}: {done.seconds:.1f} s, for {done.json()['searched']:,} faces")


def run():
    seconds = {}
    for count in map(int, SIZES.split()):
        with unlabelled(count) as url, scratch() as folder:
            if count == 200_000:
                beside_flat(url, folder)
                continue
            run_group = partial(grouped, url, folder, *CLUSTER)
            done, groups = run_group()
            seconds[count] = done.seconds
            if count == 400_000:
                seconds["cells"] = run_group("--search", "cells")[0].seconds
            if count == 4_000_000:
                after_adds(url, folder, count)
                beside_inverted_files(url, done, groups)
    if {400_000, 4_000_000} <= seconds.keys():
        growth = seconds[4_000_000] / seconds[400_000]
        in_cells = seconds[4_000_000] / seconds["cells"]
        print(f"  400,000 to 4,000,000: {growth:.1f} times as long, or {in_cells:.1f} both in cells (25)")
