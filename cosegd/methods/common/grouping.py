"""Cut a class into groups of similar images, all of nearly one size."""

import numpy as np

_SAMPLE = 512  # vectors that a direction is estimated from
_ROUNDS = 8
_CHUNK = 4096


def balanced_groups(vectors: np.ndarray, largest: int) -> list[np.ndarray]:
    """The fewest groups of at most `largest` rows, as sorted indices. Sizes differ by one at most.

    Rows are ordered along their direction of greatest spread and cut in two, at a whole number
    of groups, and so on down. That costs n log n, and ties keep the order of the rows.
    """
    count = len(vectors)
    if largest == 1:
        return list(np.arange(count)[:, None])
    groups = []
    waiting = [(np.arange(count), -(-count // largest))] if count else []
    while waiting:
        rows, shares = waiting.pop()
        if shares == 1:
            groups.append(rows)
            continue
        ordered = rows[np.argsort(_along_spread(vectors, rows), kind="stable")]
        first = shares // 2
        cut = first * (len(rows) // shares) + min(first, len(rows) % shares)
        waiting += [(np.sort(ordered[cut:]), shares - first), (np.sort(ordered[:cut]), first)]
    return groups


def _along_spread(vectors: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Each row's place on the leading principal axis, which power iteration finds on a sample."""
    sample = vectors[rows[:: -(-len(rows) // _SAMPLE)]].astype(np.float64)
    sample -= sample.mean(axis=0)
    axis = sample[np.argmax(np.einsum("ij,ij->i", sample, sample))]
    for _ in range(_ROUNDS):
        axis = np.einsum("i,ij->j", np.einsum("ij,j->i", sample, axis), sample)
        axis /= np.linalg.norm(axis) or 1
    chunks = (rows[start : start + _CHUNK] for start in range(0, len(rows), _CHUNK))
    return np.concatenate([np.einsum("ij,j->i", vectors[chunk], axis) for chunk in chunks])
