import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cluster import AgglomerativeClustering
from sklearn.metrics import adjusted_rand_score

from faceindex.curation.linkage import link
from tests.support import clusters


def squared(codes):
    return ((codes[:, None].astype(int) - codes) ** 2).sum(axis=2)


def linked(codes, reach, photos=None):
    codes = np.asarray(codes, np.int8)
    apart = squared(codes)
    left, right = np.nonzero(np.triu(apart <= reach, 1))
    order = np.argsort(apart[left, right], kind="stable")
    photos = np.arange(len(codes)) if photos is None else photos
    return link(codes, photos, left[order].astype(np.int32), right[order].astype(np.int32), reach)[0]


def test_distinct_people_are_grouped_as_average_linkage_groups_them():
    codes = np.rint(20 * clusters(np.arange(120) % 30, 32, 0.3)).astype(np.int8)
    oracle = AgglomerativeClustering(None, metric="precomputed", linkage="average", distance_threshold=6000)
    assert adjusted_rand_score(oracle.fit_predict(squared(codes)), linked(codes, 6000)) == 1


def test_a_face_between_two_people_does_not_chain_them():
    groups = linked([[0, 0], [0, 1], [1, 0], [10, 0], [20, 0], [20, 1], [19, 0]], 110)
    assert len(set(groups[:3])) == len(set(groups[4:])) == 1 and groups[0] != groups[6]


@given(st.integers(0, 10_000))
def test_no_group_has_two_faces_of_one_photo(seed):
    random = np.random.default_rng(seed)
    photos = random.integers(0, 12, 40)
    groups = linked(random.integers(-5, 5, (40, 4)), 80, photos)
    assert len(set(zip(groups, photos, strict=True))) == 40 > len(set(groups))
