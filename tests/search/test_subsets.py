import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from faceindex.search.subsets import GONE, Subset


@given(st.integers(0, 999), st.sampled_from([0.001, 0.02, 0.5]), st.sampled_from([0, 1, 5, 2000]))
def test_a_subset_that_follows_changes_finds_what_brute_force_does(seed, change, k):
    random = np.random.default_rng(seed)
    everything = random.integers(-2, 3, (1000, 4), np.int8)  # With many ties.
    probes = everything[:5]
    is_there = random.random(1000) < 0.9
    is_member = random.random(1000) < random.choice([0, 0.5, 1])
    subset = Subset.of(everything[is_there], is_member[is_there])
    for turn in range(3):
        was_there = is_there
        is_there = was_there ^ (random.random(1000) < change)
        is_member = is_member ^ (random.random(1000) < change)
        if turn == 1:  # All of a probe's nearest leave.
            is_member[np.argsort(np.square(everything - probes[0]).sum(axis=1), kind="stable")[:40]] = False
        moves = np.where(is_there, is_there.cumsum() - 1, GONE)[was_there]
        codes = everything[is_there]
        subset = subset.updated(codes, is_member[is_there], moves)

        rows = np.flatnonzero(is_member[is_there])
        squared = np.square(probes[:, None].astype(int) - codes[rows]).sum(axis=2)
        order = np.argsort(squared, axis=1, kind="stable")[:, :k]
        found = subset.nearest(probes, k)
        assert np.array_equal(found.rows, rows[order])
        assert np.array_equal(found.squared, np.take_along_axis(squared, order, axis=1))
