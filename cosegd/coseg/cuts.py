"""A group's graph and its cut: as the 2012 paper prints it, and mended.

Both take images of two leaves or more. Both give each image a (leaves, count) array of the leading
eigenvectors, on the scale at which the constant one, which is left out, is 1.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import laplacian

from cosegd.coseg.region_links import group_links, mean_square
from cosegd.coseg.spectral import leading_eigenvectors, normalised_affinity
from cosegd.regions.affinities import frame_ties, layer_constraints, with_floor
from cosegd.regions.histograms import Regions

_FRAME_TIES = 0.1  # as a share of the sum of W
_OWN_COST = 0.01  # how far below 1 each image's own leading eigenvalue is put
_LINK_STRENGTH = 100  # the sum of an image's W, for eq. 10, in units of _OWN_COST


def literal_cut(images: Sequence[Regions], count: int) -> list[np.ndarray]:
    """Eq. 7 and section 3.3."""
    R = group_links(images, [image.affinity.sum() for image in images], np.var)
    W = sparse.block_diag([image.affinity for image in images], format="csr") + R
    C = sparse.block_diag([layer_constraints(image.hierarchy) for image in images], format="csr")
    degrees = W.sum(axis=1)
    vectors = leading_eigenvectors(normalised_affinity(W), C, degrees, count)
    return _by_image(images, vectors * np.sqrt(degrees.sum()))


def mended_cut(images: Sequence[Regions], count: int) -> list[np.ndarray]:
    """The same solve, on a graph whose best cut runs through every image.

    Links are added to P and not to D. They then reward regions that agree, where in D they would
    charge every region that takes a side, and leave all images but one uncut.
    """
    blocks, constraints, areas = zip(*map(_mended_block, images), strict=True)
    total = _LINK_STRENGTH * _OWN_COST / max(1, len(images) - 1)
    R = group_links(images, [total] * len(images), mean_square)
    P = sparse.block_diag(blocks, format="csr") + R
    C = sparse.block_diag(constraints, format="csr")
    ceiling = 1 - _OWN_COST + R.sum(axis=1).max()
    vectors = _by_image(images, leading_eigenvectors(P, C, np.concatenate(areas), count, ceiling))
    return [_at_unit_size(x, image) for x, image in zip(vectors, images, strict=True)]


def _mended_block(image: Regions) -> tuple[sparse.csr_array, sparse.csr_array, np.ndarray]:
    """One image's P, its C, and the diagonal of its D."""
    hierarchy = image.hierarchy
    W = with_floor(image.affinity, hierarchy)
    W = W / W.sum() + _FRAME_TIES * frame_ties(hierarchy)
    # A cut is balanced by area. Eq. 2's degrees would count a speck as much as the sky.
    areas = hierarchy.areas / hierarchy.areas.sum()
    scale, identity = sparse.diags_array(areas**-0.5), sparse.eye_array(len(areas))
    cost = scale @ laplacian(W) @ scale
    # One more constraint, a mean of 0, rules out the cut that runs between images.
    mean = np.where(np.arange(len(areas)) >= hierarchy.starts[-2], areas, 0)
    C = sparse.vstack([layer_constraints(hierarchy), sparse.csr_array(mean[None])], format="csr")
    # Each image's best cut is made to cost the same, or the easiest would take the eigenvector.
    own = leading_eigenvectors(identity - cost, C, areas, 1)[:, 0] * np.sqrt(areas)
    return identity - cost * (_OWN_COST / (own @ (cost @ own))), C, areas


def _by_image(images: Sequence[Regions], vectors: np.ndarray) -> list[np.ndarray]:
    pieces = np.split(vectors, np.cumsum([len(image.colour) for image in images])[:-1])
    return [x[: image.hierarchy.leaf_count] for x, image in zip(pieces, images, strict=True)]


def _at_unit_size(vectors: np.ndarray, image: Regions) -> np.ndarray:
    areas = image.hierarchy.areas[: len(vectors)]
    return vectors / max(np.sqrt(np.average(vectors**2, axis=0, weights=areas).mean()), 1e-12)
