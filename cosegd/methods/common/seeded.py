"""The seeded form of the constrained cut (after Maji, Vishnoi and Malik 2011)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

_REGULARISER = 1e-9  # on the multipliers' diagonal, so that the factorisation needs no pivoting


@dataclass(frozen=True)
class Block:
    """One image's share of the system."""

    affinity: sparse.csr_array  # W: (regions, regions), symmetric
    constraints: sparse.csr_array  # C: (constraints, regions)
    pull: np.ndarray  # the diagonal of mu M: how firmly each region is held to its seed, above 0
    seed: np.ndarray  # y


def solve_seeded(blocks: Sequence[Block], links: sparse.csr_array | None) -> list[np.ndarray]:
    """Each block's x, where (L + mu M) x = mu M y subject to C x = 0.

    L = D - W and W = blockdiag(W_i) + R. `links` is R: symmetric, over all the blocks' regions.
    It is solved as one saddle-point system, because eliminating C would make it dense.
    """
    W = sparse.block_diag([block.affinity for block in blocks], format="csr")
    if links is not None:
        W = W + links
    C = sparse.block_diag([block.constraints for block in blocks], format="csr")
    pull = np.concatenate([block.pull for block in blocks])
    y = np.concatenate([block.seed for block in blocks])
    A = sparse.diags_array(W.sum(axis=1) + pull) - W
    slack = -_REGULARISER * sparse.eye_array(C.shape[0])
    system = sparse.block_array([[A, C.T], [C, slack]], format="csc")
    factors = splu(system, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    right = np.concatenate([pull * y, np.zeros(C.shape[0])])
    solution = factors.solve(right)
    solution += factors.solve(right - system @ solution)  # wins back what not pivoting lost
    return np.split(solution[: len(y)], np.cumsum([len(block.seed) for block in blocks])[:-1])
