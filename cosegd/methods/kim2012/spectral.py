"""Section 3.3 of the 2012 paper: the constrained normalized cut, and its discrete labels."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, splu

from cosegd.methods.common.lanczos import seeded_eigsh

_SHIFT = 1e-4  # keeps the inverse off an eigenvalue that lies at the ceiling
_SLACK = 1e-8  # on the multipliers' diagonal, so that the factorisation needs no pivoting
_ROTATIONS = 100


def normalised_affinity(W: sparse.csr_array) -> sparse.csr_array:
    """P = D^-1/2 W D^-1/2."""
    scale = sparse.diags_array(W.sum(axis=1) ** -0.5)
    return scale @ W @ scale


def projector(C: sparse.csr_array, degrees: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Eq. 11: Q = I - D^-1/2 C^T (C D^-1 C^T)^-1 C D^-1/2, as a chain of sparse products."""
    scaled = _scaled_constraints(C, degrees)
    inverse = splu((scaled @ scaled.T).tocsc())
    return lambda vectors: vectors - scaled.T @ inverse.solve(scaled @ vectors)


def leading_eigenvectors(
    P: sparse.csr_array, C: sparse.csr_array, degrees: np.ndarray, count: int, ceiling: float = 1
) -> np.ndarray:
    """(regions, count): x = D^-1/2 V, where V holds the leading eigenvectors of QPQ with C x = 0.

    The constant x cuts nothing and is left out. There are fewer columns where the constraints
    leave fewer. No eigenvalue of P may pass `ceiling`. The leading ones crowd together, where
    products with QPQ part them slowly, so Lanczos runs on the inverse of ceiling I - QPQ, which
    has the same eigenvectors. One sparse saddle-point factorisation applies that inverse.
    """
    size = len(degrees)
    constant_is_free = np.allclose(C.sum(axis=1), 0)
    count = min(count, size - C.shape[0] - constant_is_free)
    if count < 1:
        return np.empty((size, 0))
    scaled = _scaled_constraints(C, degrees)
    shifted = (ceiling + _SHIFT) * sparse.eye_array(size) - P
    slack = -_SLACK * sparse.eye_array(C.shape[0])
    system = sparse.block_array([[shifted, scaled.T], [scaled, slack]], format="csc")
    factors = splu(system, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    constant = np.sqrt(degrees / degrees.sum())

    def invert(vector: np.ndarray) -> np.ndarray:
        vector = vector - constant * (constant @ vector)
        solved = factors.solve(np.pad(vector, (0, C.shape[0])))[:size]
        return solved - constant * (constant @ solved)

    operator = LinearOperator((size, size), invert, dtype=float)
    _, V = seeded_eigsh(operator, count, which="LA", tol=1e-8)
    V = projector(C, degrees)(V[:, ::-1])  # takes out what the slack let through
    V *= np.sign(V[np.abs(V).argmax(axis=0), np.arange(count)])
    return V / np.sqrt(degrees)[:, None]


def discretise(vectors: np.ndarray) -> np.ndarray:
    """(rows, K): the rows at unit length, rotated to lie nearest the axes (Yu and Shi 2003).

    A row's label is its largest column. Labels and rotation are each the best for the other.
    """
    rows = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    # The first axes are rows as unlike each other as can be found.
    overlap = np.abs(rows @ rows.mean(axis=0))
    axes = [rows[overlap.argmax()]]
    overlap[:] = 0
    for _ in range(rows.shape[1] - 1):
        overlap += np.abs(rows @ axes[-1])
        axes.append(rows[overlap.argmin()])
    scores = rows @ np.transpose(axes)
    for _ in range(_ROTATIONS):
        labels = scores.argmax(axis=1)
        left, _, right = np.linalg.svd(rows.T @ np.eye(rows.shape[1])[labels])
        scores = rows @ (left @ right)
        if np.array_equal(scores.argmax(axis=1), labels):
            break
    return scores


def _scaled_constraints(C: sparse.csr_array, degrees: np.ndarray) -> sparse.csr_array:
    """C D^-1/2 with rows of unit length, which changes nothing in Q but its rounding."""
    scaled = sparse.csr_array(C * degrees**-0.5)
    return sparse.csr_array(scaled / np.sqrt((scaled**2).sum(axis=1))[:, None])
