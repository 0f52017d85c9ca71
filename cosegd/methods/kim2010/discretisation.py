"""From eigenvectors to labels: step 4 of the paper's algorithm 1."""

import numpy as np
from scipy import sparse

from cosegd.methods.kim2010.descriptors import unit
from cosegd.methods.kim2010.graph import Graph
from cosegd.methods.kim2010.kmeans import centres_of, cluster
from cosegd.methods.kim2010.settings import Clustering


def discretise(
    Q: np.ndarray, graph: Graph, atom_of_cell: np.ndarray, settings: Clustering
) -> np.ndarray:
    """A label for each node, by k-means on the directions of Q's rows, with K its columns.

    Every label has pixels, and 0 has the most. A region takes the nearest centre.
    """
    k, sizes = Q.shape[1], graph.sizes[: graph.cells]
    points = unit(Q).astype(np.float32)
    cells, regions = points[: graph.cells], points[graph.cells :]
    # Starts are tried on a small summary of the pixels, which both solvers have in common.
    members = sparse.csr_array((sizes, (atom_of_cell, np.arange(graph.cells))))
    areas = members.sum(axis=1)
    largest = np.argsort(-areas, kind="stable")[: settings.largest_atoms]
    means = (members[largest] @ cells / areas[largest, None]).astype(np.float32)
    start = centres_of(means, areas[largest], k, settings)
    labels, centres = cluster(cells, sizes, start, settings.most_rounds)
    nearest = ((centres**2).sum(axis=1) - 2 * regions @ centres.T).argmin(axis=1)
    rank = np.argsort(np.argsort(-np.bincount(labels, sizes), kind="stable"))
    return rank[np.concatenate([labels, nearest])].astype(np.uint8)
