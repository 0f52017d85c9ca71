"""From a group's eigenvectors to its shared labels, and to one image's foreground."""

from collections.abc import Sequence

import numpy as np

from cosegd.methods.common.hierarchy import Hierarchy
from cosegd.methods.common.smoothing import enlarged
from cosegd.methods.kim2012.affinities import frame_lengths
from cosegd.methods.kim2012.spectral import discretise


def shared_labels(
    vectors: Sequence[np.ndarray], hierarchies: Sequence[Hierarchy]
) -> list[np.ndarray]:
    """Each leaf's label, from one rotation for the whole group. Label 0 has most of the frames."""
    rows = np.concatenate(vectors)
    labels = discretise(np.column_stack([np.ones(len(rows)), rows])).argmax(axis=1)
    frames = np.concatenate([frame_lengths(each)[: each.leaf_count] for each in hierarchies])
    ranks = np.argsort(np.argsort(-np.bincount(labels, frames), kind="stable"))
    return np.split(ranks[labels], np.cumsum([len(each) for each in vectors])[:-1])


def foreground(labels: np.ndarray, hierarchy: Hierarchy) -> int:
    """Of the labels 0 and 1 of an image's leaves, the one that has less of its frame."""
    zero, one = np.bincount(labels, frame_lengths(hierarchy)[: len(labels)], minlength=2)
    return int(one <= zero)


def full_size_labels(labels: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """uint8. Each label is enlarged alone, so no third one appears where two meet."""
    found, best = np.zeros(shape, np.uint8), np.zeros(shape, np.uint8)
    for label in np.unique(labels).tolist():
        share = enlarged((labels == label) * np.uint8(255), shape)
        np.putmask(found, share > best, label)
        np.maximum(best, share, out=best)
    return found
