"""The layers that Ward's criterion merges superpixels into."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from cosegd.methods.common.compiled import compiled


def ward_layers(
    features: np.ndarray, areas: np.ndarray, borders: sparse.csr_array, counts: Sequence[int]
) -> np.ndarray:
    """(layers, leaves): the leaves, then a layer for each of the falling `counts` that is fewer."""
    pairs = borders.tocoo()
    first, second = (ends[pairs.row < pairs.col].astype(np.uint32) for ends in pairs.coords)
    wanted = np.array([count for count in counts if count < len(areas)], np.int64)
    means = np.array(features, np.float32, order="C")
    return _merged(means, areas.astype(np.float32), first, second, wanted)


@compiled(reorder_sums=True)
def _merged(
    means: np.ndarray, areas: np.ndarray, first: np.ndarray, second: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """Join the cheapest pair of neighbours, again and again. It overwrites its arguments."""
    leaves, edges = len(areas), len(first)
    layers, parent = np.empty((len(counts) + 1, leaves), np.int64), np.empty(leaves, np.int64)
    for leaf in range(leaves):
        layers[0, leaf] = parent[leaf] = leaf
    costs, met = np.empty(edges, np.float32), np.zeros(leaves, np.int64)
    kept, gone, layer = np.uint32(leaves), np.uint32(leaves), 0
    for regions in range(leaves - 1, 0, -1):
        if layer == len(counts):
            break
        left, cheapest, least = 0, 0, np.float32(np.inf)
        for edge in range(edges):
            a, b, cost = first[edge], second[edge], costs[edge]
            if kept == leaves or a in (kept, gone) or b in (kept, gone):
                if kept < leaves:
                    other = b if a in (kept, gone) else a
                    if other in (kept, gone) or met[other] == regions:
                        continue
                    a, b, met[other] = min(kept, other), max(kept, other), regions
                gap = np.float32(1e-9)  # so that a plain image merges its smallest regions first
                for axis in range(means.shape[1]):
                    gap += (means[a, axis] - means[b, axis]) ** 2
                cost = gap * areas[a] * areas[b] / (areas[a] + areas[b])
            first[left], second[left], costs[left] = a, b, cost
            if cost < least:
                cheapest, least = left, cost
            left += 1
        edges, kept, gone = left, first[cheapest], second[cheapest]
        parent[gone] = kept
        areas[kept] += areas[gone]
        for axis in range(means.shape[1]):
            means[kept, axis] += (means[gone, axis] - means[kept, axis]) * areas[gone] / areas[kept]
        if regions == counts[layer]:
            layer, named = layer + 1, 0
            for leaf in range(leaves):  # a parent is a lower number, so it has been named
                layers[layer, leaf] = named if parent[leaf] == leaf else layers[layer, parent[leaf]]
                named += parent[leaf] == leaf
    return layers
