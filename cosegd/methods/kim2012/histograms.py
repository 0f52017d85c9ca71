"""The 2012 paper's descriptors: of a whole image (section 3.1), and of its regions (3.2)."""

from collections.abc import Mapping
from dataclasses import dataclass

import cv2
import numpy as np
from mahotas.features import surf
from scipy import sparse

from cosegd.methods.common.hierarchy import Hierarchy
from cosegd.methods.kim2012.codebooks import nearest_words

COLOUR_BINS = 32  # a channel
_LOW, _HIGH = np.array([0, -64, -64], np.float32), np.array([100, 64, 64], np.float32)
_MOST_KEYPOINTS = 400
_GRID_SPACING = 8
_GRID_SCALE = 1.2  # SURF's smallest
_GRID_MARGIN = 24  # mahotas drops a point whose window may leave the image


@dataclass(frozen=True)
class Regions:
    """One image's regions in every layer, a row each."""

    hierarchy: Hierarchy
    affinity: sparse.csr_array  # W
    colour: np.ndarray  # H: the histograms of L, a and b side by side, summing to 1 together
    texture: np.ndarray  # S: the histogram of SURF words
    geometry: np.ndarray  # F: the centroid's x and y as shares of the sides, and the eccentricity

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], words: np.ndarray) -> "Regions":
        hierarchy = Hierarchy.from_arrays(arrays)
        upper = arrays["affinity_weights"].astype(float), tuple(arrays["affinity_pairs"])
        W = sparse.csr_array(upper, (hierarchy.starts[-1],) * 2)
        colour = pooled(hierarchy, arrays["leaf_colours"])
        texture = word_histograms(hierarchy, nearest_words(arrays["grid_surf"], words), len(words))
        return cls(hierarchy, W + W.T, colour, texture, geometry(hierarchy))


def colour_pyramid(lab: np.ndarray) -> np.ndarray:
    """PLAB: 16 bins a channel in 1, 4 and 16 cells, 1008 in all."""
    bins = _colour_bins(lab, 16)
    return np.concatenate([_pyramid(bins[..., channel], 16, levels=3) for channel in range(3)]) / 3


def gradient_pyramid(brightness: np.ndarray) -> np.ndarray:
    """PHOG: 8 orientations, weighted by the gradient, in 1, 4, 16 and 64 cells, 680 in all."""
    across, down = cv2.Sobel(brightness, -1, 1, 0), cv2.Sobel(brightness, -1, 0, 1)
    bins = np.rint(np.arctan2(down, across) * (8 / np.pi)).astype(np.intp) % 8
    return _pyramid(bins, 8, levels=4, weights=np.hypot(across, down).round(2).ravel())


def keypoint_surf(brightness: np.ndarray) -> np.ndarray:
    """(points, 64) int8: SURF at the strongest interest points. A flat image has none."""
    found = surf.surf(brightness * 2.55, max_points=_MOST_KEYPOINTS, descriptor_only=True)
    return _quantised(found)


def grid_surf(brightness: np.ndarray) -> np.ndarray:
    """(points, 64) int8: SURF on a grid, row by row, so that every region has a texture."""
    rows, columns = np.meshgrid(*map(_grid, brightness.shape), indexing="ij")
    points = np.ones((rows.size, 5))
    points[:, 0], points[:, 1] = rows.ravel() + _GRID_MARGIN, columns.ravel() + _GRID_MARGIN
    points[:, 2] = _GRID_SCALE
    # Whole numbers keep the integral image exact, so a flat area has no response at all.
    padded = np.pad(np.rint(brightness * 2.55), _GRID_MARGIN, "symmetric")
    return _quantised(surf.descriptors(padded, points, descriptor_only=True))


def leaf_colours(leaves: np.ndarray, lab: np.ndarray) -> np.ndarray:
    """(leaves, 96): the count of each leaf's pixels in each bin of L, a and b."""
    bins = _colour_bins(lab, COLOUR_BINS) + COLOUR_BINS * np.arange(3)
    return _counts(leaves[..., None], bins, 3 * COLOUR_BINS).astype(np.uint32)


def word_histograms(hierarchy: Hierarchy, grid_words: np.ndarray, words: int) -> np.ndarray:
    """(regions, words). Each pixel votes for the word of its cell of the grid."""
    rows, columns = (np.arange(side) // _GRID_SPACING for side in hierarchy.leaves.shape)
    votes = grid_words.reshape(rows[-1] + 1, columns[-1] + 1)[np.ix_(rows, columns)]
    return pooled(hierarchy, _counts(hierarchy.leaves, votes, words))


def pooled(hierarchy: Hierarchy, leaf_counts: np.ndarray) -> np.ndarray:
    """Every region's histogram, summing to 1, from the counts of the leaves."""
    counts = hierarchy.members @ leaf_counts
    return counts / counts.sum(axis=1, keepdims=True)


def geometry(hierarchy: Hierarchy) -> np.ndarray:
    """(regions, 3): x and y of the centroid, and the eccentricity of the ellipse that fits."""
    rows, columns = hierarchy.leaves.shape
    y, x = np.indices((rows, columns)) + 0.5
    mx, my, xx, yy, xy = (hierarchy.means(moment) for moment in (x, y, x * x, y * y, x * y))
    xx, yy, xy = xx - mx * mx, yy - my * my, xy - mx * my
    difference = np.hypot(xx - yy, 2 * xy)  # of the two axes' variances
    longer = (xx + yy + difference) / 2
    eccentricity = np.sqrt(np.clip(difference / np.maximum(longer, 1e-3), 0, 1))
    return np.column_stack([mx / columns, my / rows, eccentricity])


def _colour_bins(lab: np.ndarray, count: int) -> np.ndarray:
    # Shifting a and b by half a bin keeps the greys off the edge of a bin.
    places = (lab - _LOW) * (count / (_HIGH - _LOW)) + np.array([0, 0.5, 0.5], np.float32)
    return np.clip(places, 0, count - 1).astype(np.intp)


def _pyramid(
    bins: np.ndarray, count: int, levels: int, weights: np.ndarray | None = None
) -> np.ndarray:
    """The histograms of each level's cells, coarsest first. They sum to 1 together, or to 0."""
    side = 2 ** (levels - 1)
    rows, columns = (np.arange(length) * side // length for length in bins.shape)
    places = (rows[:, None] * side + columns) * count + bins
    finest = np.bincount(places.ravel(), weights, side * side * count)
    found = [
        finest.reshape(cells, side // cells, cells, side // cells, count).sum(axis=(1, 3)).ravel()
        for cells in 2 ** np.arange(levels)
    ]
    return (np.concatenate(found) / (levels * finest.sum() or 1)).astype(np.float32)


def _grid(length: int) -> np.ndarray:
    return np.minimum(np.arange(0, length, _GRID_SPACING) + _GRID_SPACING // 2, length - 1)


def _counts(labels: np.ndarray, bins: np.ndarray, count: int) -> np.ndarray:
    places = labels.astype(np.intp) * count + bins
    return np.bincount(places.ravel(), minlength=(int(labels.max()) + 1) * count).reshape(-1, count)


def _quantised(descriptors: np.ndarray) -> np.ndarray:
    return np.rint(descriptors * 127).astype(np.int8)
