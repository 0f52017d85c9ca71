"""The sparse code against the paper's equations, written out densely on a tiny image."""

from itertools import combinations

import numpy as np
import pytest
from scipy import linalg
from skimage import data

from cosegd.methods.kim2010.affinities import FullAffinities
from cosegd.methods.kim2010.graph import atoms_of, build_graph, lab_of
from cosegd.methods.kim2010.settings import Weighting

LAB = lab_of(data.coffee()[::40, ::50])
ROWS, COLUMNS = np.indices(LAB.shape[:2])
LAYERS = np.stack([ROWS // 4, COLUMNS // 3, (ROWS + COLUMNS) // 7])
PIXELS = np.arange(ROWS.size).reshape(ROWS.shape)
ATOMS = atoms_of(LAYERS)


def dense_weights():
    """Equation 4."""
    touching = [
        (a, b)
        for a, b in combinations(np.ndindex(ROWS.shape), 2)
        if abs(a[0] - b[0]) + abs(a[1] - b[1]) == 1
    ]
    blocks, members = [], []
    for regions in (PIXELS, *LAYERS):
        theta, channels = (20, (0.25, 1, 1)) if blocks else (90, 1)
        inside = regions.ravel()[:, None] == np.arange(regions.max() + 1)
        colours = inside.T @ LAB.reshape(-1, 3).astype(float) / inside.sum(0)[:, None] * channels
        edges = {(regions[a], regions[b]) for a, b in touching if regions[a] != regions[b]}
        gaps = {(i, j): np.linalg.norm(colours[i] - colours[j]) for i, j in edges}
        blocks.append(np.zeros((len(colours),) * 2))
        for (i, j), gap in gaps.items():
            blocks[-1][i, j] = blocks[-1][j, i] = np.exp(-theta * gap / max(gaps.values())) + 1e-5
        members.append(inside)
    W, count = linalg.block_diag(*blocks), PIXELS.size
    W[:count, count:] = 1e-3 * np.hstack(members[1:])
    W[count:, :count] = W[:count, count:].T
    return W


W = dense_weights()
A = np.diag(W.sum(1)) - (1 - 1e-5) * W
PI = 1e-5 * np.linalg.inv(A)


def graph_of(cells):
    return build_graph(LAB, LAYERS, ATOMS, cells, None, Weighting())


def assert_same_directions(found, expected):
    cosines = (found * expected).sum(0) / linalg.norm(found, axis=0) / linalg.norm(expected, axis=0)
    assert np.abs(cosines) == pytest.approx(1, abs=1e-5)


def test_the_weights_and_the_affinities():
    graph = graph_of(PIXELS)
    assert graph.weights.toarray() == pytest.approx(W, rel=1e-4)
    assert FullAffinities(graph, 1e-5).of_node(17) == pytest.approx(PI[17], rel=1e-4)


@pytest.mark.parametrize("count", [6, 40])  # by Lanczos, and densely
def test_the_exact_solver_maximises_the_normalized_cut_of_the_full_affinities(count):
    values, Q = FullAffinities(graph_of(PIXELS), 1e-5).eigenvectors(count, 1e-5)
    true_values, true_Q = linalg.eigh(PI, np.diag(PI.sum(1)))
    assert values == pytest.approx(true_values[::-1][:count], rel=1e-4)
    assert_same_directions(Q[:, :6], true_Q[:, ::-1][:, :6])


def test_the_reduced_solver_is_the_projection_onto_atoms():
    regions = len(W) - PIXELS.size
    P = linalg.block_diag(np.eye(ATOMS.max() + 1)[ATOMS.ravel()], np.eye(regions))
    reduced_pi = 1e-5 * P @ np.linalg.inv(P.T @ A @ P) @ P.T
    true_values, true_Q = linalg.eigh(reduced_pi, np.diag(reduced_pi.sum(1)))
    values, Q = FullAffinities(graph_of(ATOMS), 1e-5).eigenvectors(6, 1e-5)
    assert values == pytest.approx(true_values[::-1][:6], rel=1e-4)
    assert_same_directions(P @ Q, true_Q[:, ::-1][:, :6])


def test_atoms_are_connected_intersections():
    layers = np.array([[[0, 0, 0, 0]], [[0, 1, 0, 0]], [[0, 0, 0, 1]]])
    assert atoms_of(layers).tolist() == [[0, 1, 2, 3]]
