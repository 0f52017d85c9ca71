"""Patch descriptors: how they are stored, and how regions get theirs."""

import numpy as np
from scipy import sparse

_LEVELS = 3  # to a typical coordinate. The rounding is less than the int8 network's own error.


def unit(vectors: np.ndarray) -> np.ndarray:
    lengths = np.sqrt(np.einsum("...i,...i->...", vectors, vectors))
    return vectors / np.maximum(lengths, 1e-12)[..., None]


def quantised(tokens: np.ndarray) -> np.ndarray:
    """Directions as small integers, which compress to under four bits each."""
    levels = unit(tokens) * (_LEVELS * tokens.shape[-1] ** 0.5)
    return np.rint(levels).clip(-127, 127).astype(np.int8)


def restored(levels: np.ndarray) -> np.ndarray:
    """(patches, width) float32, at unit length."""
    return unit(levels.reshape(-1, levels.shape[-1]).astype(np.float32))


def patch_shares(leaves: np.ndarray, grid: tuple[int, ...]) -> sparse.csr_array:
    """(leaves, patches): the share of each leaf that lies in each patch of the grid."""
    rows, columns = (
        np.arange(n) * cells // n for n, cells in zip(leaves.shape, grid, strict=False)
    )
    patches = grid[0] * grid[1]
    counts = np.bincount(
        (leaves.astype(np.intp) * patches + rows[:, None] * grid[1] + columns).ravel()
    )
    leaf, patch = np.divmod(found := np.flatnonzero(counts), patches)
    shares = counts[found] / np.bincount(leaf, counts[found])[leaf]
    return sparse.csr_array((shares.astype(np.float32), (leaf, patch)), (leaf[-1] + 1, patches))
