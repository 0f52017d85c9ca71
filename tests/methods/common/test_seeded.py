"""Groups, the links R and the constrained solve."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, sparse

from cosegd.methods.common.grouping import balanced_groups
from cosegd.methods.common.hierarchy import Hierarchy, shared_borders
from cosegd.methods.common.seeded import Block, solve_seeded
from cosegd.methods.semantic.links import mutual_links
from cosegd.methods.semantic.merging import ward_layers
from cosegd.methods.semantic.patches import unit


def random_block(random):
    leaves = np.arange(24).reshape(4, 6)
    borders = shared_borders(leaves)
    layers = ward_layers(random.random((24, 2)), np.ones(24), borders, (7, 3))
    hierarchy = Hierarchy(leaves, layers)
    W = sparse.triu(hierarchy.borders(borders)).tocsr()
    W.data *= np.exp(-10 * random.random(W.nnz))
    block = Block(W + W.T, hierarchy.averaging, 0.1 * hierarchy.areas, random.uniform(-1, 1, 34))
    return block, hierarchy.constraints().toarray()


@given(st.integers(0, 1000), st.integers(1, 3))
def test_the_sparse_solution_keeps_the_constraints_and_is_the_dense_one(seed, images):
    random = np.random.default_rng(seed)
    blocks, constraints = zip(*(random_block(random) for _ in range(images)), strict=True)
    descriptors = unit(random.normal(size=(images, 7, 3)))
    R = mutual_links(descriptors, np.ones((images, 7)), 24 + 34 * np.arange(images), 34 * images)
    x = np.concatenate(solve_seeded(blocks, R))

    C = linalg.block_diag(*constraints)
    assert np.abs(C @ x).max() < 1e-7
    W = linalg.block_diag(*(block.affinity.toarray() for block in blocks)) + R.toarray()
    unary, y = (np.concatenate([getattr(b, name) for b in blocks]) for name in ("unary", "seed"))
    free = linalg.null_space(C)
    A = np.diag(W.sum(axis=1) + unary) - W
    assert x == pytest.approx(
        free @ linalg.solve(free.T @ A @ free, free.T @ (unary * y)), abs=1e-4
    )


def test_links_join_only_regions_that_choose_each_other():
    first, second = unit(np.array([[1, 0], [1, 0.3], [0, 1]])), np.array([[0.0, 1], [1, 0]])
    R = mutual_links([first, second], [np.full(3, 2), np.array([1, 5])], [0, 4], 6).todok()
    assert dict(R.items()) == pytest.approx({(0, 5): 2, (5, 0): 2, (2, 4): 1, (4, 2): 1})


@given(st.integers(1, 300), st.integers(1, 20), st.booleans())
def test_groups_are_the_fewest_and_of_one_size(count, largest, identical):
    vectors = np.random.default_rng(count).normal(size=(count, 4)) * (not identical)
    groups = balanced_groups(vectors, largest)
    assert sorted(np.concatenate(groups)) == list(range(count))
    sizes = [len(group) for group in groups]
    assert len(groups) == -(-count // largest) and max(sizes) - min(sizes) <= 1


def test_groups_keep_like_images_together():
    kinds = np.arange(40) % 4
    vectors = kinds[:, None] + np.random.default_rng(0).normal(0, 0.05, (40, 8))
    assert all(len(set(kinds[group])) == 1 for group in balanced_groups(vectors, 10))
