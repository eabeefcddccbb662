"""`audit` on 10,000,000 labelled codes of 128 bytes with planted mistakes, on two workers of 3 GB."""

import os
from typing import NamedTuple

import numpy as np
import zarr

import faceindex
from jobs.benchmarks.common import command, made, scratch
from jobs.benchmarks.large.grouping import NOISE, WIDTH, people_of
from jobs.benchmarks.large.millions import CLUSTER, STEP

SIZES = os.environ.get("FACEINDEX_BENCHMARK_FACES", "10000000")
FAMOUS_SHARE = 0.1  # Of the faces, which are all one person's.
MISFILED_SHARE = 0.01
FACES_A_MISTAKE = 10_000  # Of each other kind.
LEAST_FACES = 8  # Of a person who is given a mistake.


class Planted(NamedTuple):
    people: np.ndarray  # Whom each face shows.
    filed: np.ndarray
    misfiled: np.ndarray  # Rows.
    aliases: np.ndarray  # Second names.
    mixed: np.ndarray  # Names of two people.
    copies: np.ndarray  # Rows that all but repeat the one before.


def planted(count):
    """Each kind of mistake is made with people of its own."""
    random = np.random.default_rng(2)
    people = people_of(count)
    people[random.random(count, np.float32) < FAMOUS_SHARE] = 0
    each = max(count // FACES_A_MISTAKE, 1)
    copies = random.choice(np.arange(1, count, 2), each, replace=False)
    people[copies] = people[copies - 1]

    sizes = np.bincount(people)
    usable = random.permutation(np.flatnonzero(sizes >= LEAST_FACES)[1:])
    divided, hosts, guests, others = np.split(usable, [each, 2 * each, 3 * each])
    others = np.append(others, 0)
    name_of = np.arange(len(sizes))
    name_of[guests] = hosts
    filed = name_of[people]
    filed[np.isin(people, divided) & (random.random(count, np.float32) < 0.5)] += len(sizes)
    misfiled = random.choice(
        np.flatnonzero(np.isin(people, others)), int(MISFILED_SHARE * count), replace=False
    )
    filed[misfiled] = random.choice(others, len(misfiled))
    misfiled = misfiled[filed[misfiled] != people[misfiled]]
    return Planted(people, filed, misfiled, divided + len(sizes), hosts, copies)


def write_faces(path, truth):
    random = np.random.default_rng(1)
    centres = random.standard_normal((truth.people.max() + 1, WIDTH), np.float32)
    group = zarr.create_group(path, attributes={"synthetic": True})
    group.create_array("subjects", data=truth.filed, chunks=(STEP,))
    shape = (len(truth.people), WIDTH)
    vectors = group.create_array("vectors", shape=shape, dtype="f4", chunks=(STEP, WIDTH), compressors=None)
    for start in range(0, len(truth.people), STEP):
        own = centres[truth.people[start : start + STEP]]
        own += NOISE * random.standard_normal(own.shape, np.float32)
        copies = truth.copies[truth.copies // STEP == start // STEP] - start
        own[copies] = own[copies - 1] + 0.01 * random.standard_normal((len(copies), WIDTH), np.float32)
        vectors[start : start + STEP] = own
    return path


def report(findings, truth):
    for kind, key, wanted in (
        ("misfiled", "ids", truth.misfiled),
        ("alias", "subjects", truth.aliases),
        ("mixed", "subjects", truth.mixed),
        ("duplicate", "ids", truth.copies),
    ):
        wanted = set(map(str, wanted))
        named = [wanted.intersection(finding[key]) for finding in findings if finding["kind"] == kind]
        found = len(set().union(*named))
        print(f"    {kind}: {found:,} of {len(wanted):,}; {named.count(set()):,} findings of none planted")


def run():
    for count in map(int, SIZES.split()):
        truth = planted(count)

        def make(url, truth=truth):
            with scratch() as source:
                faceindex.build(write_faces(source / "vectors", truth), url)

        with made(f"mislabelled-{count}x{WIDTH}", make) as url, scratch() as folder:
            done = command("audit", url, "--output", folder / "audit.parquet", *CLUSTER)
        audit = done.json()
        print(
            f"  {count:,}, {audit['search']}: {done.seconds:.0f} s; recall {audit['recall']}; "
            f"the client {done.client_bytes / 1e9:.2f} GB, a worker {done.child_bytes / 1e9:.2f} GB",
            flush=True,
        )
        report(audit["findings"], truth)
