"""Nested regions of one image, and the matrices that they give."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from cosegd.methods.common.compiled import compiled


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
    def regions(self) -> np.ndarray:
        """(layers, leaves): the number of each leaf's region in each layer."""
        return self.layers + self.starts[:-1, None]

    @cached_property
    def members(self) -> sparse.csr_array:
        """(regions, leaves): 1 where the region holds the leaf."""
        return self._by_leaf(np.ones(self.layers.shape))

    @cached_property
    def areas(self) -> np.ndarray:
        """Each region's pixels."""
        of_leaves = np.bincount(self.leaves.ravel())
        return np.bincount(self.regions.ravel(), np.tile(of_leaves, len(self.layers)))

    @cached_property
    def averaging(self) -> sparse.csr_array:
        """(regions, leaves): takes values of the leaves to each region's area-weighted mean."""
        return self._by_leaf(self.areas[: self.leaf_count] / self.areas[self.regions])

    def _by_leaf(self, values: np.ndarray) -> sparse.csr_array:
        offsets = np.arange(self.leaf_count + 1) * len(self.layers)
        return sparse.csc_array((values.T.ravel(), self.regions.T.ravel(), offsets)).tocsr()

    def means(self, pixels: np.ndarray) -> np.ndarray:
        """Each region's mean of a (rows, columns) or (rows, columns, channels) map."""
        return self.averaging @ label_means(self.leaves, pixels)

    def borders(self, leaf_borders: sparse.csr_array) -> sparse.csr_array:
        """Sum a (leaves, leaves) matrix over the pairs of different regions of each layer."""
        pairs = leaf_borders.tocoo()
        first, second = self.regions[:, pairs.row], self.regions[:, pairs.col]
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
    flat = labels.ravel().astype(np.int32, copy=False)
    values = np.ascontiguousarray(pixels, np.result_type(pixels, np.float32))
    sums = np.zeros((int(flat.max()) + 1, pixels.size // len(flat) + 1))
    _add_up(flat, values.reshape(len(flat), -1), sums)
    return (sums[:, :-1] / sums[:, -1:]).reshape(-1, *pixels.shape[2:])


@compiled()
def _add_up(labels: np.ndarray, values: np.ndarray, sums: np.ndarray) -> None:
    """The last column of `sums` counts."""
    for pixel in range(len(labels)):
        label = np.uint32(labels[pixel])
        for channel in range(values.shape[1]):
            sums[label, channel] += values[pixel, channel]
        sums[label, values.shape[1]] += 1


def shared_borders(labels: np.ndarray) -> sparse.csr_array:
    """Symmetric (labels, labels): the count of side-by-side and stacked pixels of each pair."""
    count = int(labels.max()) + 1
    codes, lengths = np.unique(_border_codes(labels.astype(np.int32), count), return_counts=True)
    upper = sparse.csr_array((lengths.astype(float), np.divmod(codes, count)), (count, count))
    return upper + upper.T


@compiled()
def _border_codes(labels: np.ndarray, count: int) -> np.ndarray:
    """For each two neighbouring pixels that differ: the lower label * `count` + the higher."""
    codes, found = np.empty(2 * labels.size, np.int64), 0
    for y in range(labels.shape[0]):
        for x in range(labels.shape[1]):
            here = labels[y, x]
            for other in (labels[max(y - 1, 0), x], labels[y, max(x - 1, 0)]):
                codes[found] = min(here, other) * count + max(here, other)
                found += here != other
    return codes[:found]
