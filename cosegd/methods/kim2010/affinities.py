"""The full affinities (section 3.2) and their eigenvectors (section 4)."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, splu

from cosegd.methods.common.lanczos import seeded_eigsh
from cosegd.methods.kim2010.graph import Graph


class FullAffinities:
    """Pi = c (D* - (1 - c) W*)^-1 of equation 9. It is dense, so only sparse factors are kept."""

    def __init__(self, graph: Graph, c: float) -> None:
        W = graph.weights
        self._sizes, self._c = graph.sizes, c
        self._factors = splu(
            (sparse.diags_array(W.sum(axis=1)) - (1 - c) * W).tocsc(),
            permc_spec="MMD_AT_PLUS_A",
            diag_pivot_thresh=0,  # it is positive definite
            options={"SymmetricMode": True},
        )

    def times(self, vector: np.ndarray) -> np.ndarray:
        return self._c * self._factors.solve(vector)

    def of_node(self, node: int) -> np.ndarray:
        """Equation 7: the affinity of one pixel of the node, or of a region, to every node."""
        return self.times((np.arange(len(self._sizes)) == node).astype(float))

    def eigenvectors(self, count: int, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
        """The largest eigenvalues of Z (equation 12), descending, and Q, a column for each.

        Z is c / B, so this is shift-invert on B. Cells count as often as they have pixels.
        """
        sizes = self._sizes
        degrees = self.times(sizes)  # equation 11
        scale = np.sqrt(sizes / degrees)
        Z = LinearOperator((len(sizes),) * 2, lambda x: scale * self.times(scale * x.ravel()))
        if len(sizes) <= 4 * count:  # too few nodes for Lanczos
            values, vectors = np.linalg.eigh(Z @ np.eye(len(sizes)))
        else:
            values, vectors = seeded_eigsh(Z, count, tol=tolerance)
        order = np.argsort(values)[::-1][:count]
        return values[order], vectors[:, order] / np.sqrt(sizes * degrees)[:, None]
