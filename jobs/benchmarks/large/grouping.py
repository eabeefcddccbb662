"""`group` on unlabelled codes: 200,000 against FAISS's search alone, and a million on 3 GB workers."""

import numpy as np
import zarr

import faceindex
from faceindex.curation.grouping.linkage import NEIGHBOURS
from jobs.benchmarks.common import command, faiss_flat, fastest_search, made, scratch, versus
from jobs.benchmarks.large.millions import CLUSTER
from jobs.benchmarks.libraries import SHOTS, stored_codes

WIDTH = 64


def unlabelled(count):
    def make(url):

        random = np.random.default_rng(count)
        vectors = random.standard_normal((count // SHOTS, WIDTH), np.float32)[
            random.permutation(count) // SHOTS
        ]
        vectors += 0.35 * random.standard_normal(vectors.shape, np.float32)
        with scratch() as source:
            zarr.create_group(source).create_array(
                "vectors", data=vectors, chunks=(8192, WIDTH), compressors=None
            )
            faceindex.build(source, url)

    return made(f"unlabelled-{count}", make)


def run():
    with scratch() as folder:
        with unlabelled(200_000) as url:
            ours = min(
                command("group", url, "--output", folder / "groups.parquet", "--json") for _ in range(2)
            )
            peer = fastest_search(
                faiss_flat(codes := stored_codes(url)), codes.astype(np.float32), NEIGHBOURS + 1, 1
            )[0]
        versus(
            f"200,000 × {WIDTH}, a whole process",
            ours.seconds,
            "FAISS",
            peer,
            2,
            f"{ours.json()['groups']:,} groups",
        )
        with unlabelled(1_000_000) as url:
            done = command("group", url, "--output", folder / "groups.parquet", *CLUSTER)
        worker = done.child_bytes / 1e9
        groups = done.json()["groups"]
        print(f"  1,000,000: {done.seconds:.0f} s; a worker {worker:.2f} GB; {groups:,} groups")
