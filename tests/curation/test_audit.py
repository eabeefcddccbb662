"""`audit`'s searches against brute force, and its findings by either search."""

import cv2
import numpy as np
import pyarrow.parquet as pq
import pytest
from scipy.spatial.distance import cdist

import faceindex
from faceindex.curation.auditing import audit, duplicates, mistakes, overlay
from faceindex.curation.filing import impostors, shelf
from faceindex.curation.filing.impostors import Screen, exact_impostors
from faceindex.curation.filing.shelf import Shelf
from faceindex.curation.graph import approximate
from faceindex.curation.graph.steps import NOT_KEPT
from faceindex.execution.rows import Rows
from faceindex.execution.runner import on_threads
from faceindex.imaging.synthetic import draw_faces
from tests.judging.people import build, shots


@pytest.fixture
def runner():
    with on_threads(2, 1e9) as runner:
        yield runner


@pytest.fixture
def small_blocks(monkeypatch):
    """A few hundred faces then fill several blocks, and a subject of a hundred is large."""
    monkeypatch.setattr(shelf, "PIECE_ROWS", 64)
    monkeypatch.setattr(shelf, "_LEAST_BLOCK_ROWS", 200)
    monkeypatch.setattr(impostors, "_PROBE_ROWS", 300)
    monkeypatch.setattr(impostors, "BLOCK_ROWS", 100)
    monkeypatch.setattr(duplicates, "_ROWS_AT_ONCE", 300)


def shelved(runner, codes, subjects, copies):
    """Return a shelf, and the squared distances between its positions. Those of copies are infinite."""
    stored = Rows(
        np.array_split(codes, 2), [len(each) for each in np.array_split(codes, 2)], codes.shape[1], True
    )
    held = Shelf.of(runner, stored, np.arange(len(codes), dtype=np.int32), subjects, copies)
    squared = cdist(codes[held.rows], codes[held.rows], "sqeuclidean")
    squared[copies[held.rows, None] == copies[held.rows]] = np.inf
    return held, squared


def nearest_in(squared):
    return np.where(np.isfinite(squared).any(axis=1), squared.argmin(axis=1), -1)


@pytest.mark.parametrize("seed", range(3))
def test_mates_and_impostors_are_those_of_brute_force(runner, monkeypatch, seed):
    monkeypatch.setattr(shelf, "_LEAST_BLOCK_ROWS", 700)
    monkeypatch.setattr(impostors, "_PROBE_ROWS", 500)
    random = np.random.default_rng(seed)
    subjects = random.permutation(np.r_[np.full(600, 7), np.full(250, 90), random.integers(200, size=500)])
    copies = random.integers(1200, size=len(subjects), dtype=np.int32)
    codes = random.integers(-4, 5, (1200, 12), np.int8)[copies]  # So short that many distances tie.
    held, squared = shelved(runner, codes, subjects.astype(np.int32), copies)
    are_mates = held.subjects[:, None] == held.subjects
    assert np.array_equal(held.subjects, subjects[held.rows]) and held.impostor_pairs == (~are_mates).sum()
    assert np.array_equal(held.mates().positions, nearest_in(np.where(are_mates, squared, np.inf)))

    hidden = random.random(len(held)) < 0.3 * seed
    probes = np.flatnonzero(random.random(len(held)) < 0.9)
    expected = nearest_in(np.where(are_mates | hidden | (squared > 35), np.inf, squared))[probes]
    assert np.array_equal(exact_impostors(held, 35, probes, hidden).positions, expected)
    assert 0.1 < np.mean(expected < 0) < 0.9


def test_the_looks_lead_to_the_impostors_that_brute_force_finds(runner, small_blocks):
    random = np.random.default_rng(0)
    people = np.arange(900) % 90
    subjects = np.where(random.random(900) < 0.08, random.integers(95, size=900), people).astype(np.int32)
    codes = np.rint(200 * shots(people)).astype(np.int8)
    held, squared = shelved(runner, codes, subjects, np.arange(900, dtype=np.int32))
    reach = 200**2  # A cosine of a half.
    screen = Screen.of(held, reach, 4 * 200**2, NOT_KEPT)
    squared[(held.subjects[:, None] == held.subjects) | (squared > reach)] = np.inf
    for hidden in (np.zeros(900, bool), random.random(900) < 0.5):
        expected = nearest_in(np.where(hidden, np.inf, squared))
        assert np.array_equal(screen.impostors(np.arange(900), hidden).positions, expected)
        assert np.mean(expected >= 0) > 0.2


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    """Three people have 200 faces each, and 100 have six. Each kind of mistake involves a large subject."""
    people = np.r_[np.arange(600) % 3, 10 + np.arange(600) // 6, np.full(100, 500)]
    filed = people.astype(str).astype(object)
    filed[[0, 300, 600, 606]] = "20", "1", "0", "30"
    filed[1:600:6] = "1 again"
    filed[1200:] = "2"
    vectors = shots(people)
    vectors[1199] = vectors[1198] + 0.001
    url = tmp_path_factory.mktemp("crowded") / "index"
    build(url, vectors, filed)
    return url


@pytest.mark.parametrize("search", ["exact", "cells"])
def test_mistakes_are_found_in_subjects_of_several_pieces(crowded, small_blocks, search, tmp_path):
    audit = faceindex.audit(crowded, search=search, output=tmp_path / "audit.parquet")
    found = {(each["kind"], *each["subjects"]): list(map(int, each["ids"])) for each in audit["findings"]}
    assert found.pop(("misfiled", "1", "0")) == [300] and found.pop(("misfiled", "20", "0")) == [0]
    assert found.pop(("misfiled", "0", "10")) == [600] and found.pop(("misfiled", "30", "11")) == [606]
    assert found.pop(("alias", "1 again", "1")) == list(range(1, 600, 6))
    assert found.pop(("mixed", "2")) == [*range(2, 600, 3), *range(1200, 1300)]
    assert found == {("duplicate", "109"): [1198, 1199]}
    assert audit["search"] == search and audit["recall"] > 0.95
    listed = pq.read_table(tmp_path / "audit.parquet")["id"].to_pylist()
    assert listed == [face for each in audit["findings"] for face in each["ids"]]


def test_the_recall_falls_when_the_looks_miss_impostors(crowded, monkeypatch):
    monkeypatch.setattr(impostors, "_SEARCHED_LOOKS", 0)
    assert faceindex.audit(crowded, search="cells")["recall"] == 0


@pytest.mark.slow
def test_findings_are_the_same_on_threads_and_on_a_cluster(crowded, client):
    assert faceindex.audit(crowded, search="cells") == faceindex.audit(crowded, search="cells", client=client)


def test_suggestions_in_cells_are_the_exact_ones(tmp_path, small_blocks):
    people = np.r_[np.arange(240) % 60, np.zeros(150, int), np.arange(400) % 80, np.zeros(100, int)]
    filed = [*people[:390].tolist(), *[None] * 500]
    filed[5] = filed[65] = 900  # So that a face which its mates doubt is someone's nearest.
    filed[7] = 8
    build(tmp_path / "index", shots(people), filed)
    for search in ("exact", "cells"):
        faceindex.group(tmp_path / "index", search=search, output=tmp_path / f"{search}.parquet")
    exact, cells = (
        pq.read_table(tmp_path / f"{search}.parquet").sort_by("id") for search in ("exact", "cells")
    )
    assert exact["suggestion"] == cells["suggestion"]
    suggested = zip(
        people[list(map(int, cells["id"].to_pylist()))], cells["suggestion"].to_pylist(), strict=True
    )
    assert all(name == (str(person) if person < 60 else None) for person, name in suggested if person != 5)


def test_ruling_pairs_out_early_loses_no_copy(monkeypatch):
    random = np.random.default_rng(0)
    faces = draw_faces(np.arange(60) // 2, np.arange(60) % 2, (64, 96))
    moved = []
    for face, amount in zip(faces, np.linspace(0, 0.04, 60), strict=True):
        warp = np.eye(2, 3) + amount * random.normal(size=(2, 3)) * [0.5, 0.5, 50]
        moved.append(cv2.warpAffine(face, warp, (64, 96), borderMode=cv2.BORDER_REFLECT))
    faces = np.array([*faces, *moved, np.zeros_like(faces[0])])
    pairs = np.r_[np.arange(120).reshape(2, 60).T, np.arange(60).reshape(30, 2), [[0, 120], [120, 120]]]
    alike = overlay.are_one_picture(faces, pairs)
    monkeypatch.setattr(overlay, "_STEP_SLACK", 2)
    assert np.array_equal(alike, overlay.are_one_picture(faces, pairs))
    assert alike[:60].sum() > 45 and not alike[60:].any()


@pytest.mark.parametrize("search", ["exact", "cells"])
@pytest.mark.parametrize("named", [0, 1, 300])
def test_a_library_of_one_person_has_no_findings(tmp_path, small_blocks, named, search):
    build(
        tmp_path / "index", shots(np.r_[np.zeros(300, int), 1:100]), ["Ada"] * named + [None] * (399 - named)
    )
    assert faceindex.audit(tmp_path / "index", search=search)["findings"] == []


def test_a_killed_audit_resumes_its_search_in_cells(crowded, monkeypatch):
    monkeypatch.setattr(audit, "LONG_JOB_FACES", 100)
    whole = faceindex.audit(crowded, search="cells")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(mistakes, "wrong_names", lambda *_: 1 / 0)
        faceindex.audit(crowded, search="cells")
    monkeypatch.setattr(approximate, "keys_in_cells", None)  # So that to search again would fail.
    assert faceindex.audit(crowded, search="cells") == whole
