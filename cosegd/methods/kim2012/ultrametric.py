"""From a contour map to nested regions: a watershed, then an ultrametric contour map."""

import heapq

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from skimage.segmentation import watershed

from cosegd.methods.common.hierarchy import Hierarchy, shared_borders
from cosegd.methods.kim2012.settings import Merging


def contour_hierarchy(contours: np.ndarray, settings: Merging) -> Hierarchy:
    """Cut the ultrametric contour map at each layer's count of regions, or at all that it has."""
    # Rounding makes a flat area one basin. A wholly flat map has no minimum, and gets label 0.
    basins = np.maximum(watershed(contours.round(4)), 1) - 1
    merges = merge_order(basins, contours, settings)
    layers = np.array([_cut(merges, count) for count in settings.layers])
    one_basin_a_leaf = np.unique(layers[0], return_index=True)[1]
    return Hierarchy(layers[0][basins], layers[:, one_basin_a_leaf])


def merge_order(basins: np.ndarray, contours: np.ndarray, settings: Merging) -> np.ndarray:
    """(basins - 1, 2): the pairs that merge, always across the weakest mean contour that is left.

    A merged boundary's mean lies between those of its pieces, and regions only grow, so the
    strengths never fall along this order. That makes them an ultrametric.
    """
    areas = (np.bincount(basins.ravel()) / basins.size).tolist()
    boundaries = _boundaries(basins, contours)

    def strength(first: int, second: int) -> float:
        length, total = boundaries[first][second]
        size = min(1, min(areas[first], areas[second]) / settings.small_share)
        return total / length * size**settings.discount_power

    queue = [(strength(i, j), i, j) for i, around in enumerate(boundaries) for j in around if i < j]
    heapq.heapify(queue)
    merges = []
    while queue:
        queued, kept, gone = heapq.heappop(queue)
        if gone not in boundaries[kept]:
            continue
        if (current := strength(kept, gone)) > queued:
            heapq.heappush(queue, (current, kept, gone))
            continue
        if len(boundaries[kept]) < len(boundaries[gone]):
            kept, gone = gone, kept
        merges.append((kept, gone))
        areas[kept] += areas[gone]
        del boundaries[kept][gone], boundaries[gone][kept]
        for other, (length, total) in boundaries[gone].items():
            own_length, own_total = boundaries[kept].get(other, (0, 0))
            joined = own_length + length, own_total + total
            boundaries[kept][other] = boundaries[other][kept] = joined
            del boundaries[other][gone]
            heapq.heappush(queue, (strength(kept, other), kept, other))
        boundaries[gone].clear()
    return np.array(merges, np.intp).reshape(-1, 2)


def _boundaries(basins: np.ndarray, contours: np.ndarray) -> list[dict[int, tuple[float, float]]]:
    """For each basin and neighbour: their boundary's length, and the contour's sum along it."""
    lengths = shared_borders(basins).tocoo()
    totals = sparse.csr_array(lengths.shape)
    for labels, values in ((basins, contours), (basins.T, contours.T)):
        apart = labels[:-1] != labels[1:]
        pairs = labels[:-1][apart], labels[1:][apart]
        totals += sparse.csr_array(((values[:-1] + values[1:])[apart] / 2, pairs), lengths.shape)
    found: list[dict[int, tuple[float, float]]] = [{} for _ in range(lengths.shape[0])]
    if lengths.nnz:
        columns = *lengths.coords, lengths.data, (totals + totals.T)[lengths.coords]
        for first, second, length, total in zip(*(c.tolist() for c in columns), strict=True):
            found[first][second] = length, total
    return found


def _cut(merges: np.ndarray, count: int) -> np.ndarray:
    basins = len(merges) + 1
    done = merges[: max(0, basins - count)]
    joined = sparse.csr_array((np.ones(len(done)), tuple(done.T)), (basins, basins))
    return connected_components(joined, directed=False)[1]
