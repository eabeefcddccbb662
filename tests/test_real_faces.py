"""The promised rates, on public research data."""

import csv
from functools import cache

import numpy as np
import pytest

import faceindex
from faceindex.kernels.choice import available
from jobs.benchmarks import datasets
from jobs.benchmarks.real_data import crops, growth, honesty, naming, strangers
from jobs.benchmarks.real_data.scenes import hits
from tests.remembering import remember_descriptors
from tests.support import files

read_set = cache(datasets.read)  # Several tests use each set, and none changes it.


@pytest.fixture(scope="module")
def known_descriptors():
    return {}


@pytest.fixture
def described_once(known_descriptors, monkeypatch):
    remember_descriptors(monkeypatch, known_descriptors)


def rank1_by_method(data, name, **options):
    methods = faceindex.compare(data / name, **datasets.SETS[name], **options)["methods"]
    return {method: result["rank1"] for method, result in methods.items()}


@pytest.mark.parametrize(("name", "least"), [("orl", 0.92), ("yaleb", 0.90)])
def test_the_default_on_two_images_a_subject(data, name, least):
    assert rank1_by_method(data, name)["accurate"] >= least


def test_lfw_shows_the_papers_two_findings(data):
    found = rank1_by_method(data, "lfw")
    assert min(found["prm1"], found["prm2"]) > found["eigenfaces"] + 0.04
    assert min(found["efm1"], found["efm2"]) > found["fisherfaces"] + 0.08
    assert found["accurate"] >= 0.42


@pytest.mark.parametrize(
    ("name", "enrolled", "least"), [("orl", 25, 0.85), ("yaleb", 12, 0.75), ("orl", 3, 0.75)]
)
def test_strangers_stay_unknown(data, tmp_path, described_once, name, enrolled, least):
    strangers_named, rightly_named, non_faces_named = strangers.measure(
        datasets.Builder(tmp_path), *read_set(data, name), enrolled, 8
    )
    assert strangers_named <= 0.03
    assert rightly_named >= least
    assert non_faces_named == 0


def test_evaluate_foretells_the_rate_of_new_probes(data, tmp_path, described_once):
    estimate, as_indexed, held_out = honesty.measure(
        datasets.Builder(tmp_path), *read_set(data, "orl"), 40, 2, 6
    )
    assert abs(estimate - held_out) < 0.04 and as_indexed > estimate


def test_yale_b_builds_as_it_is(data, tmp_path):
    index = faceindex.build(data / "yaleb", tmp_path / "index")
    assert (index.info()["subjects"], index.info()["rejected"], index.changes["skipped"]) == (19, 0, 19)


def test_an_index_of_lfw_crops_finds_the_heads(data, tmp_path):
    index = faceindex.build(data / "lfw", tmp_path / "index", preset="paper", **datasets.SETS["lfw"])
    with open(data / "scenes" / "heads.csv", newline="") as file:
        heads = {
            row["path"]: [float(row[key]) for key in ("x", "y", "width", "height")]
            for row in csv.DictReader(file)
        }
    scenes = faceindex.scan(index, data / "scenes")
    empty = faceindex.scan(index, data / "backgrounds")
    found = sum(any(hits(face["box"], heads[scene["scene"]]) for face in scene["faces"]) for scene in scenes)
    assert len(scenes) == len(heads) and found >= 0.95 * len(heads)
    assert sum(len(scene["faces"]) for scene in scenes) - found <= 0.1 * len(scenes)
    assert sum(len(scene["faces"]) for scene in empty) <= 0.1 * len(empty)


def test_people_enrolled_by_detection_are_named_in_their_other_scenes(data, tmp_path):
    right, wrong = zip(*(naming.measure(data, tmp_path / str(seed), seed) for seed in range(3)), strict=True)
    assert np.concatenate(right).mean() >= 0.8 and np.concatenate(wrong).mean() <= 0.05


def test_every_kernel_gives_the_same_index_and_answers(data, tmp_path, monkeypatch):
    results = []
    for name in available():
        monkeypatch.setenv("FACEINDEX_KERNEL", name)
        options = {"include": "[A-D]*", **datasets.SETS["lfw"]}
        index = faceindex.build(data / "lfw", tmp_path / name, **options)
        assert index.info()["kernel"] == name
        rates = faceindex.evaluate(tmp_path / name) | {"index": None}
        results.append((files(tmp_path / name), rates, list(index.identify(data / "lfw", include="E*"))))
    assert all(result == results[-1] for result in results)


def test_strangers_stay_near_one_percent_through_add_and_remove(data, tmp_path, described_once):
    build = datasets.Builder(tmp_path)
    faces = read_set(data, "lfw")
    rates = np.mean([list(growth.measure(build, *faces, seed).values()) for seed in (200, 201)], axis=0)
    assert rates.max() < 0.025 and rates[2:5].min() > 0.004


def test_scan_names_no_more_strangers_than_asked(data, tmp_path):
    faces = read_set(data, "lfw")
    by_query, by_scan, *_ = crops.measure(datasets.Builder(tmp_path), data, *faces, 200, 800, fpir=0.1)
    assert 0.04 < by_scan < min(0.1, 1.4 * by_query)


@pytest.mark.parametrize(
    ("people", "labelled", "unlabelled"), [(8, 4, 2), (25, 2, 4), (27, 5, 0), (30, 3, 3)]
)
def test_unlabelled_photos_of_enrolled_people_are_named_and_strangers_are_not(
    data, tmp_path, described_once, people, labelled, unlabelled
):
    faces, labels = read_set(data, "orl")
    build = datasets.Builder(tmp_path)
    right_rates = []
    stranger_rates = []
    for random in map(np.random.default_rng, range(200, 204)):
        is_member = np.isin(labels, random.permutation(40)[:people])
        shot = datasets.places(labels, random)
        is_enrolled = is_member & (shot < labelled + unlabelled)
        subjects = np.where(shot < labelled, labels.astype(str), "")
        index = build(faces[is_enrolled], subjects[is_enrolled])
        is_probe = is_member & (shot >= labelled)
        if unlabelled:
            is_probe &= is_enrolled
        right_rates.append((names_given(index, faces[is_probe]) == labels[is_probe].astype(str)).mean())
        stranger_rates.append(names_given(index, faces[~is_member]).astype(bool).mean())
    assert np.mean(right_rates) > 0.7
    assert np.mean(stranger_rates) < 0.04


def names_given(index, faces):
    return np.array([answer["subject"] for answer in index.identify(faces, k=1)])
