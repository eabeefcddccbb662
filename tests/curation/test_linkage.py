import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cluster import AgglomerativeClustering
from sklearn.metrics import adjusted_rand_score

from faceindex.curation.grouping.along_edges import link
from faceindex.curation.grouping.linkage import LEFT_OUT, Linkage, Rule, Sightings, Totals
from faceindex.judging.blur import POOR
from tests.support import clusters


def squared(codes):
    return ((codes[:, None].astype(int) - codes) ** 2).sum(axis=2)


def linked(codes, reach, photos=None, blur=None):
    """Groups by a rule under which two sharp faces join within `reach`."""
    codes = np.asarray(codes, np.int8)
    photos = np.arange(len(codes)) if photos is None else np.asarray(photos)
    blur = np.zeros(len(codes)) if blur is None else np.asarray(blur, float)
    alone = np.arange(len(codes))
    totals = Totals.empty(*codes.shape)
    totals.add(codes, blur, alone)
    apart = squared(codes)
    left, right = np.nonzero((apart <= reach) & ~np.eye(len(codes), dtype=bool) & (blur <= POOR))
    order = np.argsort(apart[left, right], kind="stable")
    rule = Rule(middle=-0.5 * np.log(reach) - 0.4, spread=0.1, diameter=0.0, nearness=4.0, lasting_share=1.0)
    linkage = Linkage(totals, Sightings.of(alone, photos), rule)
    return link(linkage, left[order].astype(np.int32), right[order].astype(np.int32))


def test_distinct_people_are_grouped_as_average_linkage_groups_them():
    codes = np.rint(20 * clusters(np.arange(120) % 30, 32, 0.3)).astype(np.int8)
    oracle = AgglomerativeClustering(None, metric="precomputed", linkage="average", distance_threshold=6000)
    assert adjusted_rand_score(oracle.fit_predict(squared(codes)), linked(codes, 6000)) == 1


def test_a_face_between_two_people_does_not_chain_them():
    groups = linked([[0, 0], [0, 1], [1, 0], [10, 0], [20, 0], [20, 1], [19, 0]], 110)
    assert len(set(groups[:3])) == len(set(groups[4:])) == 1 and groups[0] != groups[6]


@given(st.integers(0, 10_000))
def test_no_group_has_two_faces_of_one_photo_on_middling_evidence(seed):
    photos = np.random.default_rng(seed).integers(0, 12, 40)
    groups = linked(7 * np.eye(40), 99, photos)
    assert len(set(zip(groups, photos, strict=True))) == 40 > len(set(groups))


def test_strong_evidence_joins_the_faces_of_a_collage():
    assert len(set(linked([[0, 0], [0, 2], [2, 0]], 100, photos=[0, 0, 0]))) == 1


def test_poor_faces_join_a_group_but_found_none_and_merge_none():
    codes = [[0, 0], [0, 1], [1, 1], [60, 60], [60, 60], [14, 0], [14, 1], [7, 0]]
    groups = linked(codes, 100, blur=[0, 0, 0.5, 0.5, 0.5, 0, 0, 0.5])
    assert groups[0] == groups[1] == groups[2]
    assert groups[3] == groups[4] == LEFT_OUT
    assert groups[5] == groups[6] != groups[0]
