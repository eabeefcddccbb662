"""An index of a network's embeddings is as good as their cosine, however few people it was fitted on."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist

import faceindex
from jobs.benchmarks import datasets
from jobs.benchmarks.real_data import embeddings
from tests.support import clusters, group


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


LIBRARIES = [(2, True), (10, True), (10, False), (300, False)]


@pytest.mark.parametrize(
    ("width", "count", "labelled"),
    [(width, *each) for width in (64, 128) for each in LIBRARIES]
    + [pytest.param(512, *each, marks=pytest.mark.slow) for each in LIBRARIES[1::2]],
)
def test_codes_keep_the_cosines_of_people_that_the_fit_never_saw(tmp_path, width, count, labelled):
    labels = np.arange(400) // 2
    vectors = clusters(labels, width)
    index = faceindex.build(
        group(tmp_path / "v", labels[:count] if labelled else None, vectors=vectors[:count]), tmp_path / "i"
    )
    codes = index.contents.model.encode(vectors[300:]).codes
    assert codes.shape[1] == width and np.corrcoef(pdist(codes), pdist(unit(vectors[300:])))[0, 1] > 0.96


def test_raw_and_normed_probes_get_the_same_matches(tmp_path):
    labels = np.arange(200) // 4
    vectors = clusters(labels, 64)
    probes = clusters(np.arange(50), 64) + 0.1
    index = faceindex.build(group(tmp_path / "v", labels, vectors=22 * unit(vectors)), tmp_path / "index")
    assert (
        index.search_vectors(probes)
        == index.search_vectors(unit(probes))
        == index.search_vectors(1e6 * probes)
    )


@pytest.mark.slow
def test_many_people_can_show_that_128_axes_are_enough(tmp_path):
    labels = np.arange(1200) // 2
    vectors = clusters(labels, 100) @ np.random.default_rng(1).normal(size=(100, 256))
    for count, length in ((200, 256), (1200, 128)):
        source = group(tmp_path / f"v{count}", labels[:count], vectors=vectors[:count])
        assert faceindex.build(source, tmp_path / str(count)).info()["code_length"] == length
    assert faceindex.evaluate(tmp_path / "1200")["probes"] == 1200
    compared = faceindex.compare(tmp_path / "v200", train_per_subject=1, splits=1)
    assert compared["methods"]["accurate"]["code_length"] == 256


@pytest.fixture(scope="module")
def yale(data):
    if not (data.parent / "models").is_dir():
        pytest.skip("there is no folder `models` beside the data")
    return embeddings.embed(data, "yaleb", step=2)


@pytest.mark.parametrize(
    ("people", "labelled", "gain"), [(5, True, -0.003), (5, False, -0.003), (19, True, 0.005)]
)
def test_real_embeddings_beside_raw_cosine(yale, tmp_path, people, labelled, gain):
    build = datasets.Builder(tmp_path)
    ours, cosine = np.mean(
        [embeddings.measure(build, *yale, people, labelled, seed) for seed in range(4)], axis=0
    )
    assert ours >= cosine + gain
