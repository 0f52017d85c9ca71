"""One image's graph in the 2012 paper: W inside each layer, and C between layers."""

import numpy as np
from scipy import sparse

from cosegd.methods.common.hierarchy import Hierarchy, shared_borders


def chi_square(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Section 3.2.1's distance between histograms, along the last axis. It is 1 at most."""
    return 0.5 * ((first - second) ** 2 / np.maximum(first + second, 1e-12)).sum(axis=-1)


def border_lengths(hierarchy: Hierarchy) -> sparse.csr_array:
    """Eq. 3: alpha, the border that two regions of one layer share. It has the blocks of eq. 4."""
    return hierarchy.borders(shared_borders(hierarchy.leaves))


def frame_lengths(hierarchy: Hierarchy) -> np.ndarray:
    """The border that each region shares with the image's frame."""
    leaves = hierarchy.leaves
    frame = np.concatenate([leaves[0], leaves[-1], leaves[:, 0], leaves[:, -1]])
    return hierarchy.members @ np.bincount(frame, minlength=hierarchy.leaf_count)


def border_shares(borders: sparse.csr_array, similarity: np.ndarray | float) -> sparse.csr_array:
    """alpha(i, j) / sum_k alpha(i, k) x each pair's similarity, averaged with its transpose."""
    alpha = borders.tocoo()
    weights = similarity * alpha.data / borders.sum(axis=1)[alpha.row]
    W = sparse.csr_array((weights, alpha.coords), alpha.shape)
    return (W + W.T) / 2


def layer_affinity(borders: sparse.csr_array, colour: np.ndarray, least: float) -> sparse.csr_array:
    """Eq. 2: W(i, j) = alpha(i, j) / sum_k alpha(i, k) x exp(-chi2(H_i, H_j)^2 / sigma_H).

    sigma_H is the variance of chi2 over the neighbours. The exponential is at least `least`.
    """
    if not borders.nnz:
        return borders
    first, second = borders.tocoo().coords
    distances = chi_square(colour[first], colour[second])
    similarity = np.exp(-(distances**2) / max(distances.var(), 1e-12))
    return border_shares(borders, np.maximum(similarity, least))


def with_floor(W: sparse.csr_array, hierarchy: Hierarchy, floor: float) -> sparse.csr_array:
    """Eq. 2 with every border costing something, so that a speck is no longer the cheapest cut."""
    return W + border_shares(border_lengths(hierarchy), floor)


def frame_ties(hierarchy: Hierarchy) -> sparse.csr_array:
    """Makes neighbours of all the second layer's regions on the frame. The weights sum to 1."""
    layer = hierarchy.layer(1)
    lengths = np.zeros((1, hierarchy.starts[-1]))
    lengths[0, layer] = frame_lengths(hierarchy)[layer]
    shares = sparse.csr_array(lengths / lengths.sum())
    return sparse.csr_array(shares.T @ shares)


def layer_constraints(hierarchy: Hierarchy) -> sparse.csr_array:
    """Eqs. 5 and 6: C x = 0 makes each region the mean of its children, weighted by their areas."""
    total, leaves, areas = hierarchy.starts[-1], hierarchy.leaf_count, hierarchy.areas
    regions = hierarchy.layers + hierarchy.starts[:-1, None]
    children, first_seen = np.unique(regions[:-1], return_index=True)
    parents = regions[1:].ravel()[first_seen]
    shares = areas[children] / areas[parents], (parents - leaves, children)
    return sparse.csr_array(shares, (total - leaves, total)) - sparse.eye_array(
        total - leaves, total, k=leaves
    )
