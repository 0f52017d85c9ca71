"""A group's graph and its cut: as the 2012 paper prints it, and modified.

Both take images of two leaves or more. Both give each image a (leaves, count) array of the leading
eigenvectors, on the scale at which the constant one, which is left out, is 1.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import laplacian

from cosegd.methods.kim2012.affinities import frame_ties, layer_constraints, with_floor
from cosegd.methods.kim2012.histograms import Regions
from cosegd.methods.kim2012.region_links import group_links, mean_square
from cosegd.methods.kim2012.settings import Cutting
from cosegd.methods.kim2012.spectral import leading_eigenvectors, normalised_affinity


def literal_cut(images: Sequence[Regions], count: int, settings: Cutting) -> list[np.ndarray]:
    """Eq. 7 and section 3.3."""
    R = group_links(images, [image.affinity.sum() for image in images], np.var, settings.kept_links)
    W = sparse.block_diag([image.affinity for image in images], format="csr") + R
    C = sparse.block_diag([layer_constraints(image.hierarchy) for image in images], format="csr")
    degrees = W.sum(axis=1)
    vectors = leading_eigenvectors(normalised_affinity(W), C, degrees, count)
    return _by_image(images, vectors * np.sqrt(degrees.sum()))


def modified_cut(images: Sequence[Regions], count: int, settings: Cutting) -> list[np.ndarray]:
    """The same solve, on a graph whose cuts run through every image.

    Each vector is constrained to be orthogonal, inside each image, to the constant and to the
    vectors before it. Otherwise the first would part whole images, and the next would repeat the
    first with its sign turned in some images.

    Links are added to P and not to D. They then reward regions that agree, where in D they would
    charge every region that takes a side, and leave all images but one uncut.
    """
    total = settings.link_strength * settings.own_cost / max(1, len(images) - 1)
    R = group_links(images, [total] * len(images), mean_square, settings.kept_links)
    ceiling = 1 - settings.own_cost + R.sum(axis=1).max()
    graphs = [_ModifiedGraph(image, settings) for image in images]
    for _ in range(min(count, max(image.hierarchy.leaf_count for image in images) - 1)):
        P = sparse.block_diag([graph.block() for graph in graphs], format="csr") + R
        C = sparse.block_diag([graph.constraints for graph in graphs], format="csr")
        areas = np.concatenate([graph.areas for graph in graphs])
        vectors = _by_image(images, leading_eigenvectors(P, C, areas, 1, ceiling))
        for graph, x in zip(graphs, vectors, strict=True):
            graph.add(x[:, 0])
    return [np.column_stack(graph.vectors) for graph in graphs]


class _ModifiedGraph:
    """One image's share of the modified problem, and the vectors found so far."""

    def __init__(self, image: Regions, settings: Cutting) -> None:
        self.own_cost = settings.own_cost
        hierarchy = image.hierarchy
        W = with_floor(image.affinity, hierarchy, settings.border_floor)
        # D holds areas. Eq. 2's degrees would count a speck as much as the sky.
        self.areas = hierarchy.areas / hierarchy.leaves.size
        scale = sparse.diags_array(self.areas**-0.5)
        self.cost = scale @ laplacian(W / W.sum()) @ scale
        self.frame_cost = scale @ laplacian(settings.frame_ties * frame_ties(hierarchy)) @ scale
        self.constraints = layer_constraints(hierarchy)
        self.vectors: list[np.ndarray] = []
        top = np.arange(len(self.areas)) >= hierarchy.starts[-2]
        self._constrain(self.areas * top)  # to a mean of 0

    def block(self) -> sparse.csr_array:
        """P, scaled so that all images' best cuts cost the same, or the easiest would take all."""
        identity = sparse.eye_array(len(self.areas), format="csr")
        # The first cut parts the object from its surroundings, which later ones may divide.
        cost = self.cost if self.vectors else self.cost + self.frame_cost
        own = leading_eigenvectors(identity - cost, self.constraints, self.areas, 1)
        if not own.size:
            return 0 * identity
        v = own[:, 0] * np.sqrt(self.areas)
        return identity - cost * (self.own_cost / (v @ (cost @ v)))

    def add(self, x: np.ndarray) -> None:
        """Keep the leaves' values at unit size. An image with no freedom left gets zeros."""
        if len(self.vectors) + 1 >= len(x):
            self.vectors.append(np.zeros_like(x))
            return
        areas = self.areas[: len(x)]
        self.vectors.append(x / max(np.sqrt(areas @ x**2), 1e-100))
        self._constrain(np.pad(areas * self.vectors[-1], (0, len(self.areas) - len(x))))

    def _constrain(self, row: np.ndarray) -> None:
        self.constraints = sparse.vstack([self.constraints, sparse.csr_array(row[None])], "csr")


def _by_image(images: Sequence[Regions], vectors: np.ndarray) -> list[np.ndarray]:
    pieces = np.split(vectors, np.cumsum([len(image.colour) for image in images])[:-1])
    return [x[: image.hierarchy.leaf_count] for x, image in zip(pieces, images, strict=True)]
