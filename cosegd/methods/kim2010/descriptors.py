"""The backbone's patch descriptors, as a cue for which regions belong together."""

import numpy as np
from scipy import sparse


def condensed(patches: np.ndarray, components: int) -> np.ndarray:
    """(rows, columns, components) float16: the directions in which the patches differ most."""
    vectors = unit(patches.reshape(-1, patches.shape[2]))
    vectors = vectors - vectors.mean(axis=0)
    axes = np.linalg.eigh(vectors.T @ vectors)[1][:, -components:]
    return (vectors @ axes).astype(np.float16).reshape(*patches.shape[:2], -1)


def pooled(patches: np.ndarray, regions: np.ndarray) -> np.ndarray:
    """Each region's sum, over its pixels, of the patch that the pixel lies in."""
    down, across = (
        (2 * np.arange(pixels) + 1) * count // (2 * pixels)
        for pixels, count in zip(regions.shape, patches.shape, strict=False)
    )
    patch = down[:, None] * patches.shape[1] + across
    vectors = patches.reshape(-1, patches.shape[2]).astype(float)
    shape = regions.max() + 1, len(vectors)
    overlaps = sparse.coo_array((np.ones(regions.size), (regions.ravel(), patch.ravel())), shape)
    return overlaps.tocsr() @ vectors


def unit(vectors: np.ndarray) -> np.ndarray:
    """Rows at length 1. A row of zeros stays as it is."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-30)


def gaps(vectors: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """One minus the cosine, for pairs of unit rows."""
    return ((vectors[first] - vectors[second]) ** 2).sum(axis=1) / 2
