"""Vector quantisation, for textons and for SURF words."""

import numpy as np
from scipy import sparse

_ROUNDS = 8


def learn_codebook(vectors: np.ndarray, size: int) -> np.ndarray:
    """(size, dimensions) by k-means from a seeded start. A word that nothing needs stays unused.

    Flat images give fewer distinct vectors than words, or none, which library k-means warn about.
    """
    if not len(vectors):
        return np.zeros((size, vectors.shape[1]), np.float32)
    vectors = vectors.astype(np.float32)
    rows = np.arange(len(vectors))
    words = vectors[np.resize(np.random.default_rng(0).permutation(rows), size)]
    for _ in range(_ROUNDS):
        nearest = nearest_words(vectors, words)
        holds = sparse.csr_array((np.ones(len(rows)), (nearest, rows)), (size, len(rows)))
        counts = holds.sum(axis=1)[:, None]
        np.divide(holds @ vectors, counts, out=words, where=counts > 0)
    return words


def nearest_words(vectors: np.ndarray, words: np.ndarray) -> np.ndarray:
    closeness = vectors.astype(np.float32, copy=False) @ words.T
    closeness -= (words**2).sum(axis=1) / 2
    return closeness.argmax(axis=1)
