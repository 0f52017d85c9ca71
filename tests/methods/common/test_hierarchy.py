"""Nested regions, their matrices, and the merging that makes them."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage import data, measure

from cosegd.methods.common.hierarchy import Hierarchy, label_means, shared_borders
from cosegd.methods.common.superpixels import superpixels
from cosegd.methods.semantic.merging import ward_layers
from cosegd.methods.semantic.patches import patch_shares

LEAVES = np.array([[0, 0, 1, 2], [0, 3, 1, 2]])
SMALL = Hierarchy(LEAVES, np.array([[0, 1, 2, 3], [0, 1, 1, 0]]))


def merged(lab, leaves, counts):
    labels = superpixels(lab, leaves)
    areas, borders = np.bincount(labels.ravel()), shared_borders(labels)
    return Hierarchy(labels, ward_layers(label_means(labels, lab), areas, borders, counts))


def test_areas_borders_and_constraints_worked_by_hand():
    assert SMALL.areas.tolist() == [3, 2, 2, 1, 4, 4]
    borders = SMALL.borders(shared_borders(LEAVES)).toarray()
    assert borders[0].tolist() == [0, 1, 0, 2, 0, 0]
    assert borders[4].tolist() == [0, 0, 0, 0, 0, 2]
    expected = [[-0.75, 0, 0, -0.25, 1, 0], [0, -0.5, -0.5, 0, 0, 1]]
    assert SMALL.constraints().toarray().tolist() == expected


def test_a_leaf_is_shared_out_over_the_patches_that_it_covers():
    assert patch_shares(LEAVES, (2, 2))[:2] == pytest.approx(
        np.array([[2 / 3, 0, 1 / 3, 0], [0, 0.5, 0, 0.5]])
    )


@given(st.integers(1, 70), st.integers(1, 70), st.booleans())
def test_layers_are_nested_and_connected_at_any_size(rows, columns, flat):
    lab = np.random.default_rng(rows).normal(50, 0 if flat else 20, (rows, columns, 3))
    hierarchy = merged(lab.astype(np.float32), 60, (20, 5))
    sizes = np.diff(hierarchy.starts).tolist()
    assert sizes[1:] == [count for count in (20, 5) if count < sizes[0]]
    for finer, layer, size in zip(hierarchy.layers, hierarchy.layers[1:], sizes[1:], strict=False):
        assert len(set(zip(finer, layer, strict=True))) == finer.max() + 1
        assert measure.label(layer[hierarchy.leaves] + 1).max() == size
    assert hierarchy.constraints() @ hierarchy.means(lab[..., 0]) == pytest.approx(0, abs=1e-9)


def test_the_last_two_regions_are_the_figure_and_its_ground():
    figure = cv2.circle(np.zeros((90, 120), np.uint8), (40, 40), 25, 1, -1)
    lab = np.dstack([data.grass()[:90, :120] / 20, 60.0 * figure, 0 * figure]).astype(np.float32)
    hierarchy = merged(lab, 150, (2,))
    assert abs(np.mean(hierarchy.layers[1][hierarchy.leaves] == figure) - 0.5) > 0.49
