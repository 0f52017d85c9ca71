"""How well a partition of an image agrees with human ones."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np


class RegionScores(NamedTuple):
    pri: float  # probabilistic Rand index; higher is better
    voi: float  # variation of information, in bits; lower is better
    gce: float  # global consistency error; lower is better
    bde: float  # boundary displacement error, in pixels; lower is better
    covering: float  # of the human regions by ours; higher is better


class Partition:
    """A label map, with what is worth computing only once when it is compared many times."""

    def __init__(self, labels: np.ndarray) -> None:
        if labels.min() < 0 or labels.max() > 255:
            labels = np.unique(labels, return_inverse=True)[1].reshape(labels.shape)
        self.labels = labels.astype(np.int64)
        self.count = int(labels.max()) + 1

    @cached_property
    def boundary(self) -> np.ndarray:
        """Pixels whose two neighbours in a row or a column differ, or else the image's frame.

        That is the rule of Yang and Wright's toolbox, which published figures come from.
        """
        wide = np.pad(self.labels, 1, "edge")
        found = (wide[1:-1, 2:] != wide[1:-1, :-2]) | (wide[2:, 1:-1] != wide[:-2, 1:-1])
        if not found.any():
            found[[0, -1]] = found[:, [0, -1]] = True
        return found

    @cached_property
    def distance(self) -> np.ndarray:
        """From each pixel to the boundary."""
        away = (~self.boundary).view(np.uint8)
        return cv2.distanceTransform(away, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)


def contingency(ours: Partition, theirs: Partition) -> np.ndarray:
    """How many pixels each of our regions (rows) shares with each of theirs (columns)."""
    pairs = (ours.labels * theirs.count + theirs.labels).ravel()
    counts = np.bincount(pairs, minlength=ours.count * theirs.count)
    return counts.reshape(ours.count, theirs.count).astype(float)


def rand_index(table: np.ndarray) -> float:
    """The share of pixel pairs that both partitions join, or both part."""
    pixels = table.sum()
    disputed = (table.sum(0) ** 2).sum() + (table.sum(1) ** 2).sum() - 2 * (table**2).sum()
    return float(1 - disputed / max(1, pixels * (pixels - 1)))


def variation_of_information(table: np.ndarray) -> float:
    """H(ours | theirs) + H(theirs | ours)."""
    rows, columns = np.nonzero(table)
    shared = table[rows, columns]
    surprise = np.log2(table.sum(1)[rows] / shared) + np.log2(table.sum(0)[columns] / shared)
    return float(shared @ surprise / table.sum())


def global_consistency_error(table: np.ndarray) -> float:
    """0 if either partition refines the other (Martin et al. 2001)."""
    kept = (((table**2).sum(axis) / np.maximum(1, table.sum(axis))).sum() for axis in (0, 1))
    return float(1 - max(kept) / table.sum())


def covering(table: np.ndarray) -> float:
    """The mean over pixels of their true region's best Jaccard with any of ours."""
    union = table.sum(1, keepdims=True) + table.sum(0) - table
    return float(np.average((table / np.maximum(1, union)).max(0), weights=table.sum(0)))


def boundary_displacement_error(ours: Partition, theirs: Partition) -> float:
    """The mean distance from one boundary to the other, averaged over both directions."""
    return float(theirs.distance[ours.boundary].mean() + ours.distance[theirs.boundary].mean()) / 2


def region_scores(labels: np.ndarray, humans: Sequence[Partition]) -> RegionScores:
    """Each measure's mean over the human partitions."""
    ours, rows = Partition(labels), []
    for human in humans:
        table = contingency(ours, human)
        shift = boundary_displacement_error(ours, human)
        errors = variation_of_information(table), global_consistency_error(table), shift
        rows.append((rand_index(table), *errors, covering(table)))
    return RegionScores(*np.mean(rows, axis=0).tolist())
