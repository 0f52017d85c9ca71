"""The seeded form of the constrained cut (after Maji, Vishnoi and Malik 2011)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

_TOLERANCE = 1e-5  # of the residual, against the right-hand side


@dataclass(frozen=True)
class Block:
    """One image's share of the system."""

    affinity: sparse.csr_array  # W: (regions, regions), symmetric
    averaging: sparse.csr_array  # P: (regions, leaves), whose columns span the x with C x = 0
    unary: np.ndarray  # the diagonal of mu M: how firmly each region is held to its seed, above 0
    seed: np.ndarray  # y


def solve_seeded(blocks: Sequence[Block], links: sparse.csr_array | None) -> list[np.ndarray]:
    """Each block's x, where (L + mu M) x = mu M y subject to C x = 0.

    L = D - W and W = blockdiag(W_i) + R. `links` is R: symmetric, over all the blocks' regions.
    C makes each region the mean of its leaves, so x = P z, and conjugate gradients find the leaves'
    values z. The matrix P' (L + mu M) P is applied factor by factor, because it is dense.
    """
    W = _block_diagonal([block.affinity for block in blocks])
    if links is not None:
        W = W + links
    P = _block_diagonal([block.averaging for block in blocks])
    unary = np.concatenate([block.unary for block in blocks])
    y = np.concatenate([block.seed for block in blocks])
    diagonal, back = W.sum(axis=1) + unary, P.T

    def product(z: np.ndarray) -> np.ndarray:
        x = P @ z
        return back @ (diagonal * x - W @ x)

    system = LinearOperator((P.shape[1],) * 2, product, dtype=float)
    scaling = sparse.diags_array(1 / (back.power(2) @ diagonal))
    z, _ = cg(system, back @ (unary * y), rtol=_TOLERANCE, M=scaling)
    return np.split(P @ z, np.cumsum([len(block.seed) for block in blocks])[:-1])


def _block_diagonal(blocks: Sequence[sparse.csr_array]) -> sparse.csr_array:
    """scipy's own would convert every block to coordinates and back."""
    firsts = np.cumsum([0, *(block.shape[1] for block in blocks)])
    columns = [block.indices + first for block, first in zip(blocks, firsts, strict=False)]
    offsets = np.concatenate([[0], *(np.diff(block.indptr) for block in blocks)]).cumsum()
    parts = np.concatenate([block.data for block in blocks]), np.concatenate(columns), offsets
    return sparse.csr_array(parts, (len(offsets) - 1, firsts[-1]))
