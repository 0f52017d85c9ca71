"""Vector quantisation, for textons and for SURF words."""

import warnings
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

_thread_pools = cache(ThreadpoolController)  # it finds the libraries that are loaded by then


def learn_codebook(vectors: np.ndarray, size: int, rounds: int) -> np.ndarray:
    """(size, dimensions) by k-means from a seeded start. Spare words repeat, and stay unused."""
    from sklearn.cluster import KMeans  # half a second, which reading a description is spared
    from sklearn.exceptions import ConvergenceWarning

    vectors = vectors.astype(np.float32)
    if len(vectors) <= size:
        return np.resize(vectors, (size, vectors.shape[1]))
    model = KMeans(size, init="random", n_init=1, max_iter=rounds, random_state=0)
    with (
        _thread_pools().limit(limits=1, user_api="openmp"),  # or sums would come in any order
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),  # of a flat image
    ):
        return model.fit(vectors).cluster_centers_


def nearest_words(vectors: np.ndarray, words: np.ndarray) -> np.ndarray:
    closeness = vectors.astype(np.float32, copy=False) @ words.T
    closeness -= (words**2).sum(axis=1) / 2
    return closeness.argmax(axis=1)
