"""The search in cells, against brute force and the exact graph. Cells and regions are made tiny."""

from functools import partial

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from faceindex.curation.graph import cells, regions
from faceindex.curation.graph.edges import Edges
from faceindex.curation.graph.neighbours import neighbours
from faceindex.curation.graph.steps import NOT_KEPT
from faceindex.curation.grouping.along_edges import link_exactly
from faceindex.curation.grouping.faces import Faces
from faceindex.curation.grouping.in_cells import link_in_cells
from faceindex.curation.grouping.linkage import LEFT_OUT, Rule
from faceindex.execution.graphs import task
from faceindex.execution.rows import Rows
from faceindex.execution.runner import on_threads

WIDTH = 64
LENGTH = 200
RULE = Rule(middle=0.0, spread=WIDTH**-0.5, diameter=4.0 * LENGTH**2, nearness=5.0, lasting_share=0.8)


@pytest.fixture(autouse=True)
def tiny_cells(monkeypatch):
    monkeypatch.setattr(cells, "CELL_ROWS", 64)
    monkeypatch.setattr(regions, "REGION_ROWS", 700)


@pytest.fixture
def runner():
    with on_threads(1, 1e9) as runner:
        yield runner


def codes_of(people, noise=0.45, seed=0):
    random = np.random.default_rng(seed)
    vectors = random.normal(size=(people.max() + 1, WIDTH))[people]
    vectors += noise * random.normal(size=vectors.shape)
    return np.rint(LENGTH * vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.int8)


def as_rows(codes):
    parts = np.array_split(codes, 9)
    return Rows([partial(np.copy, part) for part in parts], list(map(len, parts)), WIDTH, is_bytes=True)


def faces_of(runner, codes, blur=None, photos=None, rule=RULE):
    rows = np.arange(len(codes), dtype=np.int32)
    blur = np.zeros(len(codes), np.float32) if blur is None else blur
    sighted = (rows[:0], rows[:0]) if photos is None else (rows, photos)
    return Faces(runner, rule, NOT_KEPT, rows, as_rows(codes), blur, *sighted)


def pairs_of(runner, graph):
    edges = runner.run(task(Edges.join, graph.parts))
    return set(zip(edges.probes.tolist(), edges.neighbours.tolist(), edges.squared.tolist(), strict=True))


def test_exact_edges_are_brute_forces_and_cells_find_as_many_as_they_say(runner):
    codes = codes_of(np.arange(1500) % 300)
    probes = np.arange(0, 1500, 2, dtype=np.int32)
    gallery = np.flatnonzero(np.arange(1500) % 7).astype(np.int32)
    wide = codes.astype(np.int64)
    squared = (
        (wide[probes] ** 2).sum(1)[:, None] + (wide[gallery] ** 2).sum(1) - 2 * wide[probes] @ wide[gallery].T
    )
    nearest = np.argsort(squared, axis=1, kind="stable")[:, :3]
    expected = {
        (probes[probe], gallery[other], squared[probe, other])
        for probe in range(len(probes))
        for other in nearest[probe]
        if squared[probe, other] <= RULE.reach and probes[probe] != gallery[other]
    }
    search = partial(neighbours, runner, as_rows(codes), probes, gallery, 3, RULE.reach)
    assert pairs_of(runner, search("exact")) == expected
    in_cells = search("cells")
    found = len(pairs_of(runner, in_cells) & expected) / len(expected)
    assert in_cells.search == "cells" and found > 0.99 and in_cells.recall == pytest.approx(found, abs=0.005)


@pytest.mark.parametrize(
    "sizes", [[5] * 400, [1500] + [2] * 150 + [1] * 200], ids=["even", "one person in most photos"]
)
def test_cells_give_the_groups_of_the_exact_graph(runner, sizes):
    people = np.random.default_rng(1).permutation(np.repeat(np.arange(len(sizes)), sizes))
    faces = faces_of(runner, codes_of(people))
    linked = link_in_cells(faces)
    assert adjusted_rand_score(link_exactly(faces).leaders, linked.leaders) > 0.99 and linked.recall > 0.99


def test_identical_codes_overflow_a_region_and_are_one_group(runner):
    codes = codes_of(np.arange(2400) % 2, noise=0)
    leaders = link_in_cells(faces_of(runner, codes)).leaders
    assert adjusted_rand_score(np.arange(2400) % 2, leaders) == 1


def test_in_cells_poor_faces_join_a_group_and_found_none(runner):
    people = np.arange(1200) % 200
    is_poor = (people < 20) | (np.arange(1200) >= 1000)
    blur = np.where(is_poor, 0.32, 0).astype(np.float32)
    leaders = link_in_cells(faces_of(runner, codes_of(people, noise=0.25), blur)).leaders
    assert (leaders[people < 20] == LEFT_OUT).all()
    assert adjusted_rand_score(people[people >= 20], leaders[people >= 20]) > 0.99


def test_in_cells_look_alikes_who_share_photos_stay_apart(runner):
    twins = np.arange(1200) % 150  # Each number is two people, who are in four photos together.
    photos = np.arange(1200, dtype=np.int32) % 600
    strict = RULE._replace(spread=0.2, middle=-0.15)
    leaders = link_in_cells(faces_of(runner, codes_of(twins), photos=photos, rule=strict)).leaders
    shares_a_group = leaders[:600] == leaders[600:]
    without_photos = link_in_cells(faces_of(runner, codes_of(twins), rule=strict)).leaders
    assert shares_a_group.mean() < 0.5 < 0.9 < (without_photos[:600] == without_photos[600:]).mean()
