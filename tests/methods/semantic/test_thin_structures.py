"""The paths along which thin structures are traced."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import dijkstra

from cosegd.methods.semantic.thin_structures import _cheapest_paths, _gathered


@given(st.integers(0, 1000), st.sampled_from([1, 3, 1000]), st.floats(0.3, 1))
def test_paths_are_as_cheap_as_scipys(seed, spread, passable):
    random = np.random.default_rng(seed)
    y, x = np.nonzero(np.pad(random.random((12, 15)) <= passable, 1))
    numbers = np.full((14, 17), -1, np.int32)
    numbers[y, x] = np.arange(len(y))
    costs, starts = spread ** random.random(len(y)), random.permutation(len(y)) < 3
    lengths = np.hypot(y - y[:, None], x - x[:, None])
    steps = costs[:, None] * lengths * (lengths < 1.5)
    expected = dijkstra(steps, indices=np.flatnonzero(starts), min_only=True)

    parents, order = _cheapest_paths(numbers, y, x, costs, starts)
    assert sorted(order) == list(np.flatnonzero(expected < np.inf))
    found = _gathered(steps[parents, np.arange(len(y))], parents, order)
    assert found[order] == pytest.approx(expected[order])
