"""Nested regions of one image, and the matrices that they give."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse


@dataclass(frozen=True)
class Hierarchy:
    """Regions are numbered layer after layer, from the leaves up."""

    leaves: np.ndarray  # (rows, columns): each pixel's leaf, from 0 with no gaps
    layers: np.ndarray  # (layers, leaves): each leaf's region in each layer; row 0 is 0, 1, 2...

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Hierarchy":
        return cls(arrays["leaves"], arrays["layers"])

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {"leaves": self.leaves.astype(np.uint16), "layers": self.layers.astype(np.uint16)}

    @property
    def leaf_count(self) -> int:
        return self.layers.shape[1]

    @cached_property
    def starts(self) -> np.ndarray:
        """The number of each layer's first region, and then the count of all regions."""
        return np.concatenate([[0], np.cumsum(self.layers.max(axis=1).astype(np.intp) + 1)])

    def layer(self, index: int) -> slice:
        return slice(self.starts[index], self.starts[index + 1])

    @cached_property
    def members(self) -> sparse.csr_array:
        """(regions, leaves): 1 where the region holds the leaf."""
        regions = (self.layers + self.starts[:-1, None]).ravel()
        leaves = np.tile(np.arange(self.leaf_count), len(self.layers))
        return sparse.csr_array((np.ones(len(regions)), (regions, leaves)))

    @cached_property
    def areas(self) -> np.ndarray:
        """Each region's pixels."""
        return self.members @ np.bincount(self.leaves.ravel())

    @cached_property
    def averaging(self) -> sparse.csr_array:
        """(regions, leaves): takes values of the leaves to each region's area-weighted mean."""
        return sparse.csr_array(self.members * self.areas[: self.leaf_count] / self.areas[:, None])

    def means(self, pixels: np.ndarray) -> np.ndarray:
        """Each region's mean of a (rows, columns) or (rows, columns, channels) map."""
        return self.averaging @ label_means(self.leaves, pixels)

    def borders(self, leaf_borders: sparse.csr_array) -> sparse.csr_array:
        """Sum a (leaves, leaves) matrix over the pairs of different regions of each layer."""
        pairs = leaf_borders.tocoo()
        regions = self.layers + self.starts[:-1, None]
        first, second = regions[:, pairs.row], regions[:, pairs.col]
        apart = first != second
        values = np.broadcast_to(pairs.data, apart.shape)[apart]
        return sparse.csr_array((values, (first[apart], second[apart])), (self.starts[-1],) * 2)

    def constraints(self) -> sparse.csr_array:
        """C: a row for each region above the leaves, so that C x = 0 makes it its leaves' mean."""
        above = self.starts[-1] - self.leaf_count
        blocks = [-self.averaging[self.leaf_count :], sparse.eye_array(above)]
        return sparse.hstack(blocks, format="csr")


def label_means(labels: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """The mean of a map under each label: (labels,) or (labels, channels)."""
    flat = labels.ravel().astype(np.intp, copy=False)
    sums = [np.bincount(flat, channel) for channel in pixels.reshape(len(flat), -1).T]
    return (np.array(sums) / np.bincount(flat)).T.reshape(-1, *pixels.shape[2:])


def shared_borders(labels: np.ndarray) -> sparse.csr_array:
    """Symmetric (labels, labels): the count of side-by-side and stacked pixels of each pair."""
    across, down = labels[:, :-1] != labels[:, 1:], labels[:-1] != labels[1:]
    first = np.concatenate([labels[:, :-1][across], labels[:-1][down]])
    second = np.concatenate([labels[:, 1:][across], labels[1:][down]])
    counts = sparse.csr_array((np.ones(len(first)), (first, second)), (int(labels.max()) + 1,) * 2)
    return counts + counts.T
