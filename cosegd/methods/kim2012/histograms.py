"""The 2012 paper's descriptors: of a whole image (section 3.1), and of its regions (3.2)."""

from collections.abc import Mapping
from dataclasses import dataclass

import cv2
import numpy as np
from scipy import sparse

from cosegd.methods.common.hierarchy import Hierarchy
from cosegd.methods.kim2012 import surf
from cosegd.methods.kim2012.codebooks import nearest_words
from cosegd.methods.kim2012.settings import Histograms, Surf


@dataclass(frozen=True)
class Regions:
    """One image's regions in every layer, a row each."""

    hierarchy: Hierarchy
    affinity: sparse.csr_array  # W
    colour: np.ndarray  # H: the histograms of L, a and b side by side, summing to 1 together
    texture: np.ndarray  # S: the histogram of SURF words
    geometry: np.ndarray  # F: the centroid's x and y as shares of the sides, and the eccentricity

    @classmethod
    def from_arrays(
        cls, arrays: Mapping[str, np.ndarray], words: np.ndarray, grid_spacing: int
    ) -> "Regions":
        hierarchy = Hierarchy.from_arrays(arrays)
        upper = arrays["affinity_weights"].astype(float), tuple(arrays["affinity_pairs"])
        W = sparse.csr_array(upper, (hierarchy.starts[-1],) * 2)
        colour = pooled(hierarchy, arrays["leaf_colours"])
        grid_words = nearest_words(arrays["grid_surf"], words)
        texture = word_histograms(hierarchy, grid_words, len(words), grid_spacing)
        return cls(hierarchy, W + W.T, colour, texture, geometry(hierarchy))


def colour_pyramid(lab: np.ndarray, settings: Histograms) -> np.ndarray:
    """PLAB. The paper has 16 bins a channel in 1, 4 and 16 cells, 1008 in all."""
    count, levels = settings.plab_bins, settings.plab_levels
    bins = _colour_bins(lab, count, settings.chroma_range)
    return np.concatenate([_pyramid(bins[..., channel], count, levels) for channel in range(3)]) / 3


def gradient_pyramid(brightness: np.ndarray, settings: Histograms) -> np.ndarray:
    """PHOG. The paper has 8 orientations in 1, 4, 16 and 64 cells, 680 in all."""
    count = settings.phog_bins
    across, down = cv2.Sobel(brightness, -1, 1, 0), cv2.Sobel(brightness, -1, 0, 1)
    bins = np.rint(np.arctan2(down, across) * (count / np.pi)).astype(np.intp) % count
    return _pyramid(bins, count, settings.phog_levels, np.hypot(across, down).round(2).ravel())


def keypoint_surf(brightness: np.ndarray, settings: Surf) -> np.ndarray:
    """(points, 64) int8: SURF at the strongest interest points. A flat image has none."""
    grey = brightness * 2.55
    return _quantised(surf.descriptors(grey, surf.keypoints(grey, settings)))


def grid_surf(brightness: np.ndarray, settings: Surf) -> np.ndarray:
    """(points, 64) int8: SURF on a grid, row by row, so that every region has a texture."""
    rows, columns = (_grid(side, settings.grid_spacing) for side in brightness.shape)
    points = np.stack(np.meshgrid(rows, columns, settings.grid_scale, indexing="ij"), axis=-1)
    return _quantised(surf.descriptors(brightness * 2.55, points.reshape(-1, 3)))


def leaf_colours(leaves: np.ndarray, lab: np.ndarray, settings: Histograms) -> np.ndarray:
    """(leaves, 3 x bins): the count of each leaf's pixels in each bin of L, a and b."""
    count = settings.colour_bins
    bins = _colour_bins(lab, count, settings.chroma_range) + count * np.arange(3)
    return _counts(leaves[..., None], bins, 3 * count).astype(np.uint32)


def word_histograms(
    hierarchy: Hierarchy, grid_words: np.ndarray, words: int, spacing: int
) -> np.ndarray:
    """(regions, words). Each pixel votes for the word of its cell of the grid."""
    rows, columns = (np.arange(side) // spacing for side in hierarchy.leaves.shape)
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


def _colour_bins(lab: np.ndarray, count: int, chroma: float) -> np.ndarray:
    low, high = np.array([[0, -chroma, -chroma], [100, chroma, chroma]], np.float32)
    # Shifting a and b by half a bin keeps the greys off the edge of a bin.
    places = (lab - low) * (count / (high - low)) + np.array([0, 0.5, 0.5], np.float32)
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


def _grid(length: int, spacing: int) -> np.ndarray:
    return np.minimum(np.arange(0, length, spacing) + spacing // 2, length - 1)


def _counts(labels: np.ndarray, bins: np.ndarray, count: int) -> np.ndarray:
    places = labels.astype(np.intp) * count + bins
    return np.bincount(places.ravel(), minlength=(int(labels.max()) + 1) * count).reshape(-1, count)


def _quantised(descriptors: np.ndarray) -> np.ndarray:
    return np.rint(descriptors * 127).astype(np.int8)
