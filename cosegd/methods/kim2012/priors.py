"""Where one image's object is likely to be, from its colours and its frame alone."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from cosegd.methods.common.hierarchy import Hierarchy, label_means, shared_borders
from cosegd.methods.kim2012.affinities import frame_lengths
from cosegd.methods.kim2012.histograms import Regions

_WEIGHTS = (0.2, 0.13, 0.05)  # of the three cues, in the order of `object_prior`
_FREE_STEPS = 0.3  # this share of the steps between leaves, the smallest, are taken for noise
_LARGEST_FREE_STEP = 5  # in Lab. Between flat colours even the smallest steps are real
_CENTRE_WIDTH = 0.25  # as a share of each side
_CENTRE_SHIFT = 0.65  # of the way to the deepest leaves, so that an object aside is found too


def object_prior(image: Regions, lab: np.ndarray) -> np.ndarray:
    """A standardised score for each leaf."""
    hierarchy = image.hierarchy
    depth = depth_from_frame(hierarchy, lab)
    cues = colour_centrality(image, depth), np.sqrt(depth), enclosure(hierarchy)
    return standardised(np.dot(_WEIGHTS, [standardised(cue, hierarchy) for cue in cues]), hierarchy)


def depth_from_frame(hierarchy: Hierarchy, lab: np.ndarray) -> np.ndarray:
    """The least change of colour on any path from the frame to each leaf (Wei et al. 2012)."""
    pairs = shared_borders(hierarchy.leaves).tocoo()
    if not pairs.nnz:
        return np.zeros(1)
    colours = label_means(hierarchy.leaves, lab)
    steps = np.linalg.norm(colours[pairs.row] - colours[pairs.col], axis=1)
    steps = np.maximum(steps - min(np.quantile(steps, _FREE_STEPS), _LARGEST_FREE_STEP), 0)
    graph = sparse.csr_array((steps, pairs.coords), pairs.shape)
    on_frame = np.flatnonzero(frame_lengths(hierarchy)[: hierarchy.leaf_count])
    return dijkstra(graph, indices=on_frame, min_only=True)


def colour_centrality(image: Regions, depth: np.ndarray) -> np.ndarray:
    """For each leaf, how near all the leaves of like colour lie to the centre."""
    count = image.hierarchy.leaf_count
    areas, places = image.hierarchy.areas[:count], image.geometry[:count, :2]
    deepest = np.average(places, axis=0, weights=areas * (depth**3 + 1e-9))
    centre = 0.5 + _CENTRE_SHIFT * (deepest - 0.5)
    # Pixel by pixel, since the centroid of a plain background is at the centre too.
    leaves = image.hierarchy.leaves
    across, down = (
        np.exp(-0.5 * (((np.arange(side) + 0.5) / side - middle) / _CENTRE_WIDTH) ** 2)
        for side, middle in zip(leaves.shape[::-1], centre, strict=True)
    )
    nearness = label_means(leaves, np.outer(down, across))
    channels = np.split(np.sqrt(3 * image.colour[:count]), 3, axis=1)
    alike = np.prod([roots @ roots.T for roots in channels], axis=0) ** 3
    return alike @ (areas * nearness) / (alike @ areas)


def enclosure(hierarchy: Hierarchy) -> np.ndarray:
    """How little the regions that hold each leaf lie along the frame (Zhu et al. 2014)."""
    contact = np.minimum(frame_lengths(hierarchy) / (2 * np.sqrt(hierarchy.areas)), 1)
    return -(hierarchy.members.T @ contact**2)


def standardised(values: np.ndarray, hierarchy: Hierarchy) -> np.ndarray:
    """Values of the leaves, at a mean of 0 and a deviation of 1 over the pixels, or else all 0."""
    areas = hierarchy.areas[: hierarchy.leaf_count]
    values = values - np.average(values, weights=areas)
    return values / np.sqrt(np.average(values**2, weights=areas) + 1e-12)
