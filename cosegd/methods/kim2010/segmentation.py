"""One image's segmentations: the paper's algorithm 1."""

from functools import cached_property
from math import sqrt

import numpy as np

from cosegd.methods.kim2010 import choice
from cosegd.methods.kim2010.affinities import FullAffinities
from cosegd.methods.kim2010.descriptors import pooled
from cosegd.methods.kim2010.discretisation import discretise
from cosegd.methods.kim2010.graph import atoms_of, build_graph, lab_of, means, parents
from cosegd.methods.kim2010.settings import Solving


class Segmentation:
    """One factorisation and one eigen-solve serve every K up to `most`.

    The exact solver has a node for each pixel. The reduced one restricts the same problem to
    vectors that are constant on each atom: a connected intersection of the over-segmentations.
    """

    def __init__(
        self,
        rgb: np.ndarray,
        layers: np.ndarray,
        patches: np.ndarray | None,
        settings: Solving,
        *,
        exact: bool = False,
        most: int = 0,
    ) -> None:
        self._settings, layers = settings, layers.astype(np.int64)
        self._lab, self._patches, self._atoms = lab_of(rgb), patches, atoms_of(layers)
        cells = np.arange(self._atoms.size).reshape(self._atoms.shape) if exact else self._atoms
        self._graph = build_graph(
            self._lab, layers, self._atoms, cells, patches, settings.weighting
        )
        self._atom_of_cell = parents(cells, self._atoms)
        self._affinities = FullAffinities(self._graph, settings.c)
        self._labels: dict[int, np.ndarray] = {}
        self.atom_count = int(self._atoms.max()) + 1  # the largest K that the image can give
        # Never fewer for a small K, so that a map does not depend on what else was asked for.
        self._count = min(self.atom_count, max(most, *settings.choosing.candidates))

    def labels(self, k: int, layer: int = 0) -> np.ndarray:
        """The K-way segmentation of the pixels, or of the regions of layer 1, 2 or 3."""
        return self._node_labels(k)[self._graph.nodes[layer]]

    def affinity(self, row: int, column: int) -> np.ndarray:
        """The full affinity of one pixel to every pixel."""
        cells = self._graph.nodes[0]
        return self._affinities.of_node(cells[row, column])[cells]

    @cached_property
    def eigenvectors(self) -> tuple[np.ndarray, np.ndarray]:
        return self._affinities.eigenvectors(self._count, self._settings.tolerance)

    @cached_property
    def chosen_k(self) -> int:
        if self.atom_count == 1:
            return 1
        return choice.most_likely(*self.evidence(), self._settings.choosing)

    def evidence(self) -> tuple[np.ndarray, np.ndarray]:
        """Over pairs of sampled pixels: which of them each candidate K joins, and their cues."""
        choosing = self._settings.choosing
        sample = choice.sample_points(self._atoms.shape, choosing.samples_a_side)
        cells, atoms = self._graph.nodes[0][sample], self._atoms[sample]
        ks = [k for k in choosing.candidates if k <= self.atom_count]
        joined = choice.together(np.array([self._node_labels(k)[cells] for k in ks]))
        values, Q = self.eigenvectors
        varying = slice(1, max(choosing.candidates))  # the first is constant
        return joined, choice.pair_cues(
            joined,
            Q[cells, varying] * values[varying],
            np.transpose(sample) / sqrt(self._atoms.size),
            means(self._lab, self._atoms)[atoms],
            None if self._patches is None else pooled(self._patches, self._atoms)[atoms],
        )

    def _node_labels(self, k: int) -> np.ndarray:
        if not 1 <= k <= self._count:
            raise ValueError(f"K must be from 1 to {self._count}, not {k}")
        if k not in self._labels:
            Q = self.eigenvectors[1][:, :k]
            self._labels[k] = discretise(
                Q, self._graph, self._atom_of_cell, self._settings.clustering
            )
        return self._labels[k]
