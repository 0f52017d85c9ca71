"""Patch descriptors: how they are stored, and how regions get theirs."""

import numpy as np

from cosegd.methods.semantic.settings import STORAGE


def unit(vectors: np.ndarray) -> np.ndarray:
    lengths = np.sqrt(np.einsum("...i,...i->...", vectors, vectors))
    return vectors / np.maximum(lengths, 1e-12)[..., None]


def quantised(tokens: np.ndarray) -> np.ndarray:
    """Directions as small integers, which compress to under four bits each."""
    levels = unit(tokens)
    levels *= STORAGE.levels * tokens.shape[-1] ** 0.5
    return np.rint(levels, out=levels).clip(-127, 127, out=levels).astype(np.int8)


def restored(levels: np.ndarray) -> np.ndarray:
    """(patches, width) float32, at unit length."""
    return as_tokens(levels.reshape(-1, levels.shape[-1]))


def as_tokens(levels: np.ndarray) -> np.ndarray:
    """The same, in the shape that they have."""
    return unit(levels.astype(np.float32))


def principal(tokens: np.ndarray, width: int) -> np.ndarray:
    """How one image's patches differ from each other, in its `width` main directions."""
    rows = unit(tokens.reshape(-1, tokens.shape[-1]))
    rows = unit(rows - rows.mean(axis=0))
    axes = np.random.default_rng(0).standard_normal((rows.shape[1], width), np.float32)
    for _ in range(2):  # subspace iteration costs a tenth of an eigendecomposition
        axes = _orthonormal(rows.T @ (rows @ axes))
    return (rows @ axes).reshape(*tokens.shape[:-1], -1)


def _orthonormal(columns: np.ndarray) -> np.ndarray:
    """By Cholesky's factor. numpy's QR holds Python's lock, which slows a GPU's worker."""
    products = columns.T.astype(float) @ columns
    products += (
        1e-12 * (1 + np.trace(products)) * np.eye(len(products))
    )  # a plain image has no rank
    return (columns @ np.linalg.inv(np.linalg.cholesky(products)).T).astype(np.float32)


def patch_shares(labels: np.ndarray, grid: tuple[int, ...]) -> np.ndarray:
    """(labels, patches): the share of each labelled region that lies in each patch of the grid."""
    rows, columns = (np.arange(labels.shape[k]) * grid[k] // labels.shape[k] for k in (0, 1))
    counts = np.zeros((int(labels.max()) + 1, grid[0] * grid[1]), np.float32)
    pairs = labels * np.intp(counts.shape[1]) + (rows[:, None] * grid[1] + columns)
    np.add.at(counts.ravel(), pairs.ravel(), np.float32(1))
    return np.divide(counts, counts.sum(axis=1, keepdims=True), out=counts)
