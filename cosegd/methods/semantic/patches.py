"""Patch descriptors: how they are stored, and how regions get theirs.

A GPU's worker stores them in several threads. Each call into numpy would wait for Python's lock
again, so the steps between the matrix products are compiled.
"""

from functools import cache

import numpy as np

from cosegd.methods.common.compiled import compiled
from cosegd.methods.semantic.settings import STORAGE


def unit(vectors: np.ndarray) -> np.ndarray:
    lengths = np.sqrt(np.einsum("...i,...i->...", vectors, vectors))
    return vectors / np.maximum(lengths, 1e-12)[..., None]


def quantised(tokens: np.ndarray) -> np.ndarray:
    """Directions as small integers, which compress to under four bits each."""
    length = STORAGE.levels * tokens.shape[-1] ** 0.5
    return _rounded(_rows(tokens), length).reshape(tokens.shape)


def _rows(tokens: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(tokens, np.float32).reshape(-1, tokens.shape[-1])


@compiled(reorder_sums=True)
def _inverse_length(row: np.ndarray) -> np.float32:
    total = np.float32(0)
    for axis in range(len(row)):
        total += row[axis] * row[axis]
    return np.float32(1 / max(np.sqrt(total), 1e-12))


@compiled()
def _rounded(rows: np.ndarray, length: float) -> np.ndarray:
    levels, most = np.empty(rows.shape, np.int8), np.float32(127)
    for row in range(len(rows)):
        scale = np.float32(length) * _inverse_length(rows[row])
        for axis in range(rows.shape[1]):
            levels[row, axis] = np.int32(min(max(np.rint(rows[row, axis] * scale), -most), most))
    return levels


def restored(levels: np.ndarray) -> np.ndarray:
    """(patches, width) float32, at unit length."""
    return as_tokens(levels.reshape(-1, levels.shape[-1]))


def as_tokens(levels: np.ndarray) -> np.ndarray:
    """The same, in the shape that they have."""
    return unit(levels.astype(np.float32))


def principal(tokens: np.ndarray, width: int) -> np.ndarray:
    """How one image's patches differ from each other, in its `width` main directions."""
    rows, axes = _departures(_rows(tokens)), _random_axes(tokens.shape[-1], width)
    for _ in range(2):  # subspace iteration costs a tenth of an eigendecomposition
        axes = _orthonormal((rows @ axes.T).T @ rows)
    return (rows @ axes.T).reshape(*tokens.shape[:-1], -1)


@cache
def _random_axes(length: int, count: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((length, count), np.float32).T


@compiled()
def _departures(rows: np.ndarray) -> np.ndarray:
    """The direction in which each row's own differs from their mean."""
    found, mean = np.empty_like(rows), np.zeros(rows.shape[1], np.float32)
    for row in range(len(rows)):
        scale = _inverse_length(rows[row])
        for axis in range(len(mean)):
            found[row, axis] = rows[row, axis] * scale
            mean[axis] += found[row, axis]
    for axis in range(len(mean)):
        mean[axis] /= len(rows)
    for row in range(len(rows)):
        for axis in range(len(mean)):
            found[row, axis] -= mean[axis]
        scale = _inverse_length(found[row])
        for axis in range(len(mean)):
            found[row, axis] *= scale
    return found


@compiled(reorder_sums=True)
def _orthonormal(rows: np.ndarray) -> np.ndarray:
    """By Gram and Schmidt. A row that adds nothing stays 0, as all do for a plain image."""
    found = rows.astype(np.float64)
    least = 1e-12 * (1 + np.sum(found * found))
    for row in range(len(found)):
        for other in range(row):
            product = 0.0
            for axis in range(found.shape[1]):
                product += found[row, axis] * found[other, axis]
            for axis in range(found.shape[1]):
                found[row, axis] -= product * found[other, axis]
        found[row] *= (np.sum(found[row] ** 2) + least) ** -0.5
    return found.astype(np.float32)


def patch_shares(labels: np.ndarray, grid: tuple[int, ...]) -> np.ndarray:
    """(labels, patches): the share of each labelled region that lies in each patch of the grid."""
    rows, columns = (np.arange(labels.shape[k]) * grid[k] // labels.shape[k] for k in (0, 1))
    counts = np.zeros((int(labels.max()) + 1, grid[0] * grid[1]), np.float32)
    pairs = labels * np.intp(counts.shape[1]) + (rows[:, None] * grid[1] + columns)
    np.add.at(counts.ravel(), pairs.ravel(), np.float32(1))
    return np.divide(counts, counts.sum(axis=1, keepdims=True), out=counts)
