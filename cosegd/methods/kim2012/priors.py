"""Where one image's object is likely to be, from its colours and its frame alone."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from cosegd.methods.common.hierarchy import Hierarchy, label_means, shared_borders
from cosegd.methods.kim2012.affinities import frame_lengths
from cosegd.methods.kim2012.histograms import Regions
from cosegd.methods.kim2012.settings import Prior


def object_prior(image: Regions, lab: np.ndarray, settings: Prior) -> np.ndarray:
    """A standardised score for each leaf."""
    hierarchy = image.hierarchy
    depth = depth_from_frame(hierarchy, lab, settings)
    cues = colour_centrality(image, depth, settings), np.sqrt(depth), enclosure(hierarchy, settings)
    mixed = np.dot(settings.cue_weights, [standardised(cue, hierarchy) for cue in cues])
    return standardised(mixed, hierarchy)


def depth_from_frame(hierarchy: Hierarchy, lab: np.ndarray, settings: Prior) -> np.ndarray:
    """The least change of colour on any path from the frame to each leaf (Wei et al. 2012)."""
    pairs = shared_borders(hierarchy.leaves).tocoo()
    if not pairs.nnz:
        return np.zeros(1)
    colours = label_means(hierarchy.leaves, lab)
    steps = np.linalg.norm(colours[pairs.row] - colours[pairs.col], axis=1)
    free = min(np.quantile(steps, settings.free_steps), settings.largest_free_step)
    steps = np.maximum(steps - free, 0)
    graph = sparse.csr_array((steps, pairs.coords), pairs.shape)
    on_frame = np.flatnonzero(frame_lengths(hierarchy)[: hierarchy.leaf_count])
    return dijkstra(graph, indices=on_frame, min_only=True)


def colour_centrality(image: Regions, depth: np.ndarray, settings: Prior) -> np.ndarray:
    """For each leaf, how near all the leaves of like colour lie to the centre."""
    count = image.hierarchy.leaf_count
    areas, places = image.hierarchy.areas[:count], image.geometry[:count, :2]
    deepest = np.average(places, axis=0, weights=areas * (depth**settings.depth_power + 1e-9))
    centre = 0.5 + settings.centre_shift * (deepest - 0.5)
    # Pixel by pixel, since the centroid of a plain background is at the centre too.
    leaves = image.hierarchy.leaves
    across, down = (
        np.exp(-0.5 * (((np.arange(side) + 0.5) / side - middle) / settings.centre_width) ** 2)
        for side, middle in zip(leaves.shape[::-1], centre, strict=True)
    )
    nearness = label_means(leaves, np.outer(down, across))
    channels = np.split(np.sqrt(3 * image.colour[:count]), 3, axis=1)
    alike = np.prod([roots @ roots.T for roots in channels], axis=0) ** settings.colour_sharpness
    return alike @ (areas * nearness) / (alike @ areas)


def enclosure(hierarchy: Hierarchy, settings: Prior) -> np.ndarray:
    """How little the regions that hold each leaf lie along the frame (Zhu et al. 2014)."""
    full = settings.full_contact * np.sqrt(hierarchy.areas)
    contact = np.minimum(frame_lengths(hierarchy) / full, 1)
    return -(hierarchy.members.T @ contact**2)


def standardised(values: np.ndarray, hierarchy: Hierarchy) -> np.ndarray:
    """Values of the leaves, at a mean of 0 and a deviation of 1 over the pixels, or else all 0."""
    areas = hierarchy.areas[: hierarchy.leaf_count]
    values = values - np.average(values, weights=areas)
    return values / np.sqrt(np.average(values**2, weights=areas) + 1e-12)
