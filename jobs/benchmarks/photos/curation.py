"""`group` on LFW with its labels hidden, and `audit` with mistakes planted in them."""

import csv
import logging
import time
from unittest import mock

import cv2
import numpy as np
import pyarrow.parquet as pq
from sklearn.cluster import DBSCAN, AgglomerativeClustering

import faceindex
from faceindex.curation.graph import cells, regions
from jobs.benchmarks.common import LFW_CROP, scratch
from jobs.benchmarks.libraries import bcubed
from jobs.benchmarks.networks import NETWORKS
from jobs.benchmarks.photos.judging import embed_once

PRESETS = {"deep": NETWORKS, "default": {"crop": LFW_CROP}}


def people_and_groups(url, **options):
    output = url.with_name("groups.parquet")
    summary = faceindex.group(url, output=output, **options)
    table = pq.read_table(output)
    people = np.array([path.split("/")[0] for path in table["id"].to_pylist()])
    groups = table["group"].fill_null(0).to_numpy().copy()
    is_left_out = groups == 0
    groups[is_left_out] = groups.max() + 1 + np.arange(is_left_out.sum())  # Each is alone.
    return people, groups, summary


def in_cells(url):
    """As they come, LFW makes three cells. The small ones are as many as three million faces make."""
    for cell_rows, region_rows in ((cells.CELL_ROWS, regions.REGION_ROWS), (4, 64)):
        with (
            mock.patch.object(cells, "CELL_ROWS", cell_rows),
            mock.patch.object(regions, "REGION_ROWS", region_rows),
        ):
            people, groups, summary = people_and_groups(url, search="cells")
        scores = "precision {:.3f}, recall {:.3f}, F {:.3f}".format(*bcubed(people, groups))
        print(f"    in cells of {cell_rows}: {scores}; its own recall {summary['recall']}", flush=True)


def grouping(data, folder, name):
    index = faceindex.build(data / "lfw", folder / name, unlabelled="*", **PRESETS[name])
    start = time.perf_counter()
    people, groups, _ = people_and_groups(folder / name)
    seconds = time.perf_counter() - start
    grouped = np.bincount(groups)[groups] > 1
    commonest = sum(np.unique(people[groups == g], return_counts=True)[1].max() for g in set(groups[grouped]))
    print(
        "  {}: precision {:.3f}, recall {:.3f}, F {:.3f}; ".format(name, *bcubed(people, groups))
        + f"{grouped.sum():,} faces in groups, {commonest / grouped.sum():.1%} pure; {seconds:.1f} s"
    )
    in_cells(folder / name)
    if name == "deep":
        features = index.descriptors.compute()
        people = [path.split("/")[0] for path in index.catalog["id"].to_pylist()]
        apart = np.maximum(1 - features @ features.T, 0)
        for peer, cut in {
            "DBSCAN": lambda at: DBSCAN(at, min_samples=1, metric="precomputed"),
            "average linkage": lambda at: AgglomerativeClustering(
                None, metric="precomputed", linkage="average", distance_threshold=at
            ),
        }.items():
            best = max(bcubed(people, cut(at).fit_predict(apart))[2] for at in np.arange(0.35, 0.66, 0.025))
            print(f"    {peer} at its best cut: F {best:.3f}", flush=True)


def planted(paths, folder, seed, swaps, splits, copies):
    """A manifest with mistakes, and what each kind of finding should name."""
    random = np.random.default_rng(seed)
    names = np.array([path.parent.name for path in paths], object)
    _, labels, sizes = np.unique(names, return_inverse=True, return_counts=True)
    filed = names.copy()
    divided = random.choice(np.flatnonzero(sizes >= 4), splits, replace=False)
    for person in divided:
        filed[np.flatnonzero(labels == person)[::2]] += " 2"
    free = random.permutation(np.flatnonzero((sizes[labels] >= 2) & ~np.isin(labels, divided)))
    swapped = free[:swaps]
    copied = free[swaps : swaps + copies]
    filed[swapped] = [
        random.choice(names[(labels != labels[row]) & ~np.isin(labels, divided)]) for row in swapped
    ]
    rows = list(zip(map(str, paths), filed, strict=True))
    for row in copied:
        smaller = cv2.resize(cv2.imread(str(paths[row])), None, fx=0.8, fy=0.8, interpolation=cv2.INTER_AREA)
        rows.append((copy := str(folder / f"copy-{row}.jpg"), filed[row]))
        cv2.imwrite(copy, cv2.resize(smaller, (250, 250)), [cv2.IMWRITE_JPEG_QUALITY, 50])
    with open(folder / "planted.csv", "w", newline="") as file:
        csv.writer(file).writerows([("path", "subject"), *rows])
    aliases = [f"{names[labels == person][0]} 2" for person in divided]
    return {
        "misfiled": [rows[row][0] for row in swapped],
        "alias": aliases,
        "duplicate": [row[0] for row in rows[len(paths) :]],
    }


def caught(findings, wanted):
    """Of each kind: how many are among twice as many findings of that kind."""
    counts = {}
    for kind, names in wanted.items():
        first = [finding for finding in findings if finding["kind"] == kind][: 2 * len(names)]
        counts[kind] = len(
            set(names) & {name for f in first for name in f["subjects" if kind == "alias" else "ids"]}
        )
    return counts


def auditing(data, folder, name):
    paths = sorted(data.glob("lfw/*/*.jpg"))
    wanted = planted(paths, folder, 100, len(paths) // 100, 5, 10)
    faceindex.build(folder / "planted.csv", url := folder / f"planted-{name}", **PRESETS[name])
    start = time.perf_counter()
    findings = faceindex.audit(url)["findings"]
    counts = ", ".join(f"{kind} {n} of {len(wanted[kind])}" for kind, n in caught(findings, wanted).items())
    print(
        f"  {name}: {counts}; {len(findings)} findings in all; {time.perf_counter() - start:.1f} s",
        flush=True,
    )


def run(data):
    logging.getLogger("faceindex").setLevel(logging.ERROR)
    with scratch() as folder, mock.patch("faceindex.faces.descriptors.network.embed", embed_once):
        for measure in (grouping, auditing):
            for name in PRESETS:
                measure(data, folder, name)
