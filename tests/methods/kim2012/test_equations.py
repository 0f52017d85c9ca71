"""Each equation of the 2012 paper on a case worked by hand, and its solver beside a dense one."""

from itertools import product
from math import exp

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, sparse

from cosegd.methods.common.hierarchy import Hierarchy
from cosegd.methods.kim2012 import affinities, cuts
from cosegd.methods.kim2012.histograms import Regions, geometry, pooled
from cosegd.methods.kim2012.labels import foreground, full_size_labels
from cosegd.methods.kim2012.region_links import (
    group_links,
    mean_square,
    pair_links,
    region_similarity,
)
from cosegd.methods.kim2012.settings import Cutting, Merging
from cosegd.methods.kim2012.spectral import (
    discretise,
    leading_eigenvectors,
    normalised_affinity,
    projector,
)
from cosegd.methods.kim2012.ultrametric import contour_hierarchy

# Three leaves of 2, 1 and 3 pixels. The layer above has region 3 = {0, 1} and region 4 = {2}.
SMALL = Hierarchy(np.array([[0, 0, 1], [2, 2, 2]]), np.array([[0, 1, 2], [0, 0, 1]]))


def random_image(seed, counts=(14, 7, 4, 3)):
    rng = np.random.default_rng(seed)
    hierarchy = contour_hierarchy(rng.random((12, 12)), Merging(counts))
    colour, texture = (pooled(hierarchy, rng.random((counts[0], 4)) ** 3) for _ in range(2))
    W = affinities.layer_affinity(affinities.border_lengths(hierarchy), colour, 1e-6)
    return Regions(hierarchy, W, colour, texture, geometry(hierarchy))


def dense_solution(P, C, degrees, count):
    """Eq. 11 and section 3.3 with dense matrices, keeping what lies in the range of Q."""
    B = C.toarray() / np.sqrt(degrees)
    Q = np.eye(len(degrees)) - B.T @ np.linalg.inv(B @ B.T) @ B
    _, V = np.linalg.eigh(Q @ P.toarray() @ Q - 1e4 * (np.eye(len(Q)) - Q))
    return V[:, ::-1][:, :count] / np.sqrt(degrees)[:, None]


def test_eq_1_the_labels_are_the_best_of_all_normalized_cuts():
    W = linalg.block_diag(1 - np.eye(3), 1 - np.eye(3))
    W[2, 3] = W[3, 2] = 0.5
    degrees = W.sum(axis=1)

    def epsilon(labels):
        return sum(x @ W @ x / (x @ degrees) for x in np.eye(2)[list(labels)].T) / 2

    P, free = normalised_affinity(sparse.csr_array(W)), sparse.csr_array((0, 6))
    x = leading_eigenvectors(P, free, degrees, 1) * degrees.sum() ** 0.5
    labels = discretise(np.column_stack([np.ones(6), x])).argmax(axis=1)
    assert epsilon(labels) == pytest.approx(6 / 6.5)
    assert max(map(epsilon, list(product((0, 1), repeat=6))[1:-1])) == pytest.approx(6 / 6.5)


def test_chi_square():
    first, second = np.array([0.5, 0.5, 0]), np.array([1, 0, 0])
    assert affinities.chi_square(first, second) == pytest.approx((0.25 / 1.5 + 0.25 / 0.5) / 2)


def test_eq_2_weights_colour_by_the_share_of_the_border():
    borders = sparse.csr_array(np.array([[0, 1, 0], [1, 0, 3], [0, 3, 0]], float))
    W = affinities.layer_affinity(borders, np.array([[1, 0], [1, 0], [0, 1]]), 0).toarray()
    # The distances are 0 and 1, so their variance is 1/4.
    like, unlike = (1 + 1 / 4) / 2, (3 / 4 + 1) / 2 * exp(-4)
    assert pytest.approx(np.array([[0, like, 0], [like, 0, unlike], [0, unlike, 0]])) == W


def test_eqs_3_and_4_count_borders_inside_each_layer():
    expected = linalg.block_diag([[0, 1, 2], [1, 0, 1], [2, 1, 0]], [[0, 3], [3, 0]])
    assert np.array_equal(affinities.border_lengths(SMALL).toarray(), expected)


def test_eqs_5_and_6_tie_each_region_to_its_children():
    hierarchy = Hierarchy(SMALL.leaves, np.vstack([SMALL.layers, [0, 0, 0]]))
    expected = [[2 / 3, 1 / 3, 0, -1, 0, 0], [0, 0, 1, 0, -1, 0], [0, 0, 0, 1 / 2, 1 / 2, -1]]
    assert affinities.layer_constraints(hierarchy).toarray() == pytest.approx(np.array(expected))


def test_eq_7_links_only_the_top_layers_of_different_images():
    colour = np.array([[1, 0], [1, 0], [0, 1], [1, 0], [0, 1]])
    image = Regions(SMALL, sparse.csr_array((5, 5)), colour, colour, np.zeros((5, 3)))
    expected = np.zeros((10, 10))
    expected[[3, 4, 8, 9], [8, 9, 3, 4]] = (5 + 7) / (2 * 2)
    assert np.array_equal(group_links([image, image], [5, 7], np.var, 0.4).toarray(), expected)
    assert group_links([image], [5], np.var, 0.4).nnz == 0


def test_eqs_8_and_9_add_colour_texture_and_geometry():
    colour, texture = np.array([[1, 0], [1, 0], [0, 1]]), np.array([[1, 0], [0, 1], [1, 0]])
    places, owners = np.array([[0, 0, 0], [0, 0, 1], [3, 4, 0]]), np.array([0, 1, 1])
    # From the first image to the second: colour 0 and 1, texture 1 and 0, geometry 1 and 5.
    found = region_similarity(colour, texture, places, owners, np.var)
    assert found[0, 1:] == pytest.approx([exp(-4 - 1 / 4), exp(-4 - 25 / 4)])
    found = region_similarity(colour, texture, places, owners, mean_square)
    assert found[0, 1:] == pytest.approx([exp(-2 - 1 / 13), exp(-2 - 25 / 13)])


def test_eq_10_keeps_the_strongest_40_percent():
    links = pair_links(np.array([[1, 9, 3, 7, 5], [10, 2, 8, 4, 6]]) / 10, 30, 0.4)
    assert links == pytest.approx(np.array([[0, 2.7, 0, 2.1, 0], [3, 0, 2.4, 0, 0]]))


def test_eq_11_projects_onto_the_constraints():
    # x0 = x1 with degrees 1 and 4 leaves the direction (1, 2).
    Q = projector(sparse.csr_array([[1.0, -1.0]]), np.array([1.0, 4.0]))(np.eye(2))
    assert pytest.approx(np.array([[1, 2], [2, 4]]) / 5) == Q


@given(st.integers(0, 999), st.integers(1, 3), st.integers(1, 4))
def test_the_literal_cut_agrees_with_a_dense_solve(seed, size, count):
    images = [random_image(seed + index) for index in range(size)]
    R = group_links(images, [image.affinity.sum() for image in images], np.var, 0.4)
    W = sparse.block_diag([image.affinity for image in images]) + R
    C = sparse.block_diag([affinities.layer_constraints(image.hierarchy) for image in images])
    degrees = W.sum(axis=1)
    P = sparse.csr_array(W / np.sqrt(np.outer(degrees, degrees)))
    dense = dense_solution(P, C, degrees, count + 1)[np.arange(len(degrees)) % 28 < 14]
    ours = np.concatenate(cuts.literal_cut(images, count, Cutting()))
    assert linalg.subspace_angles(np.column_stack([np.ones(len(ours)), ours]), dense).max() < 1e-3


@pytest.mark.parametrize("size", [1, 2, 4])
def test_the_modified_cut_agrees_with_a_dense_solve(size, monkeypatch):
    calls = []

    def recording(*arguments):
        calls.append((arguments, leading_eigenvectors(*arguments)))
        return calls[-1][1]

    monkeypatch.setattr(cuts, "leading_eigenvectors", recording)
    images = [random_image(seed) for seed in range(size)]
    found = cuts.modified_cut(images, 3, Cutting())
    assert len(calls) == 3 * (size + 1)
    for (P, C, degrees, *_), ours in calls:
        assert np.abs(ours) == pytest.approx(np.abs(dense_solution(P, C, degrees, 1)), abs=1e-3)
    for x, image in zip(found, images, strict=True):
        basis, areas = np.column_stack([np.ones(14), x]), image.hierarchy.areas[:14] / 144
        assert basis.T * areas @ basis == pytest.approx(np.eye(4), abs=1e-6)


@given(st.integers(0, 999), st.integers(2, 6))
def test_the_rotation_recovers_turned_labels(seed, count):
    rng = np.random.default_rng(seed)
    labels = np.arange(60) % count
    turn = np.linalg.qr(rng.normal(size=(count, count))).Q
    rows = (np.eye(count)[labels] + rng.normal(0, 0.08, (60, count))) @ turn
    found = discretise(rows * rng.uniform(0.1, 9, (60, 1))).argmax(axis=1)
    assert len(set(found)) == len(set(zip(found, labels, strict=True))) == count


def test_the_foreground_has_less_of_the_frame():
    hierarchy = Hierarchy(np.pad(np.ones((8, 8), int), 1), np.array([[0, 1]]))
    assert foreground(np.array([0, 1]), hierarchy) == 1
    assert foreground(np.array([1, 0]), hierarchy) == 0
    assert foreground(np.array([1, 1]), hierarchy) == 0  # an uncut image has no object


def test_enlarging_labels_invents_none():
    assert full_size_labels(np.array([[0, 7]]), (1, 8)).tolist() == [[0] * 4 + [7] * 4]
