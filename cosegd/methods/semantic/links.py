"""R: links between regions of different images that look alike."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from scipy import sparse

from cosegd.methods.semantic.scores import focused


def mutual_links(
    descriptors: Sequence[np.ndarray],
    weights: Sequence[np.ndarray],
    firsts: Sequence[int],
    size: int,
) -> sparse.csr_array:
    """Symmetric (size, size): joins the regions of two images that are each other's nearest.

    Each image gives unit descriptors and weights for a run of its regions, and the run's first
    number in the whole system. A link is as strong as its lighter region at most, shared out over
    the other images, so a larger group pulls no harder.
    """
    rows, columns, values = [np.empty(0, int)], [np.empty(0, int)], [np.empty(0)]
    for a, b in combinations(range(len(descriptors)), 2):
        cosines = descriptors[a] @ descriptors[b].T
        nearest = cosines.argmax(axis=1)
        i = np.flatnonzero(cosines.argmax(axis=0)[nearest] == np.arange(len(nearest)))
        j = nearest[i]
        rows.append(firsts[a] + i)
        columns.append(firsts[b] + j)
        values.append(np.minimum(weights[a][i], weights[b][j]) * focused(cosines[i, j]))
    shared_out = np.concatenate(values) / max(1, len(descriptors) - 1)
    R = sparse.csr_array(
        (shared_out, (np.concatenate(rows), np.concatenate(columns))), (size, size)
    )
    return R + R.T
