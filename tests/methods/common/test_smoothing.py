"""The fast global smoother, against its equations."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage import data

from cosegd.methods.common.smoothing import smooth_along_edges


def solved_by_rows(score, rgb, strength, colour_scale):
    """Each row's (I + strength L) u = f, with L the Laplacian of a chain, as a dense system."""
    solved = []
    for values, colours in zip(score, rgb.astype(float), strict=True):
        steps = np.diff(np.eye(len(values)), axis=0)
        weights = np.exp(-np.linalg.norm(steps @ colours, axis=1) / colour_scale)
        system = np.eye(len(values)) + strength * steps.T @ (weights[:, None] * steps)
        solved.append(np.linalg.solve(system, values))
    return np.array(solved)


@given(st.integers(1, 20), st.integers(1, 20), st.sampled_from([0, 30, 3000]), st.integers(1, 256))
def test_it_solves_the_papers_systems(rows, columns, strength, contrast):
    random = np.random.default_rng([rows, columns])
    rgb = random.integers(0, contrast, (rows, columns, 3)).astype(np.uint8)
    expected = score = random.normal(size=(rows, columns)).astype(np.float32)
    for share in (1, 1 / 4, 1 / 16):
        expected = solved_by_rows(expected, rgb, share * strength, 4)
        expected = solved_by_rows(expected.T, rgb.swapaxes(0, 1), share * strength, 4).T
    before = score.copy()
    assert smooth_along_edges(score, rgb, strength, 4) == pytest.approx(expected, abs=1e-4)
    assert np.array_equal(score, before)


def test_a_blurred_outline_snaps_to_the_edge_in_the_image():
    disc = cv2.circle(np.zeros((80, 100), np.uint8), (45, 40), 25, 1, -1)
    rgb = np.dstack([100 * disc, data.grass()[:80, :100] // 40, 0 * disc])
    rough = cv2.blur(np.roll(2.0 * disc - 1, 5, axis=1), (15, 15))
    assert np.sum((rough > 0) != disc) > 400
    assert np.sum((smooth_along_edges(rough, rgb) > 0) != disc) == 0
