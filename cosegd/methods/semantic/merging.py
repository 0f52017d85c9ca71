"""The layers that Ward's criterion merges superpixels into."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse


def ward_layers(
    features: np.ndarray, areas: np.ndarray, borders: sparse.csr_array, counts: Sequence[int]
) -> np.ndarray:
    """(layers, leaves): the leaves, then a layer for each of the falling `counts` that is fewer.

    Each round merges neighbours that are each other's cheapest choice, in the cheaper half of all
    choices, so that a layer takes a few array operations and no loop over regions.
    """
    pairs = sparse.triu(borders).tocoo()
    first, second = pairs.row.astype(np.intp), pairs.col.astype(np.intp)
    means, areas = features.astype(np.float32), areas.astype(np.float32)
    layers = [region_of := np.arange(len(areas))]
    for count in counts:
        while len(areas) > count:
            gaps = means[first] - means[second]
            costs = np.einsum("ij,ij->i", gaps, gaps) / (1 / areas[first] + 1 / areas[second])
            chosen = _mutual_choices(first, second, costs, len(areas))[: len(areas) - count]
            kept, gone = first[chosen], second[chosen]
            areas[kept] += areas[gone]
            means[kept] -= gaps[chosen] * (areas[gone] / areas[kept])[:, None]
            stays = np.ones(len(areas), bool)
            stays[gone] = False
            renamed = np.cumsum(stays) - 1
            renamed[gone] = renamed[kept]
            means, areas, region_of = means[stays], areas[stays], renamed[region_of]
            first, second = _distinct_pairs(renamed[first], renamed[second], len(areas))
        if region_of is not layers[-1]:
            layers.append(region_of)
    return np.array(layers)


def _mutual_choices(
    first: np.ndarray, second: np.ndarray, costs: np.ndarray, regions: int
) -> np.ndarray:
    """Pairs that share no region, the cheapest first. Ties fall evenly over the image."""
    order = np.lexsort([np.arange(len(costs)) * 0.618034 % 1, costs])
    ranks = np.arange(len(order))
    best = np.full(regions, len(order))
    np.minimum.at(best, first[order], ranks)
    np.minimum.at(best, second[order], ranks)
    mutual = (best[first[order]] == ranks) & (best[second[order]] == ranks)
    return order[mutual & (ranks <= np.sort(best)[regions // 2])]


def _distinct_pairs(a: np.ndarray, b: np.ndarray, regions: int) -> tuple[np.ndarray, np.ndarray]:
    codes = np.sort((np.minimum(a, b) * regions + np.maximum(a, b))[a != b])
    return np.divmod(codes[np.diff(codes, prepend=-1) > 0], regions)
