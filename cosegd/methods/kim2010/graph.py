"""The multi-layer graph of pixels and regions (section 3.1)."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from scipy import sparse
from skimage.measure import label

from cosegd.methods.kim2010.descriptors import gaps, pooled, unit
from cosegd.methods.kim2010.meanshift import neighbours
from cosegd.methods.kim2010.settings import Weighting


class _Edges(NamedTuple):
    first: np.ndarray
    second: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True)
class Graph:
    """The nodes are cells, then each layer's regions. A cell stands for one or more pixels."""

    weights: sparse.csc_array  # W*, summed over each cell's pixels; edges inside it are loops
    sizes: np.ndarray  # the pixels of a cell, and 1 for a region
    cells: int
    nodes: np.ndarray  # (1 + layers, rows, columns): each pixel's cell, then its regions


def lab_of(rgb: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(rgb / np.float32(255), cv2.COLOR_RGB2Lab)


def atoms_of(layers: np.ndarray) -> np.ndarray:
    """The connected intersections of the over-segmentations, numbered from 0."""
    code = np.ravel_multi_index(tuple(layers), layers.max(axis=(1, 2)) + 1)
    return label(code, background=-1, connectivity=1) - 1


def build_graph(
    lab: np.ndarray,
    layers: np.ndarray,
    atoms: np.ndarray,
    cells: np.ndarray,
    patches: np.ndarray | None,
    settings: Weighting,
) -> Graph:
    """Equation 4. With a cell a pixel it is the paper's W*, and with a cell an atom, P'W*P.

    `layers` is (3, rows, columns). `patches` adds the backbone's descriptors.
    """
    features = [] if patches is None else [unit(pooled(patches, layer)) for layer in layers]
    weights = np.exp(-settings.theta_pixels * _scaled_distances(*neighbours(lab)))
    if features:
        _weaken_between_atoms(weights, atoms, layers, features, settings.theta_pixel_descriptors)
    sizes = [areas := np.bincount(cells.ravel())]
    first, second = neighbours(cells)
    apart = first != second
    every = np.arange(len(areas))
    weights += settings.floor
    loops = np.bincount(first, weights * ~apart, len(areas))
    edges = [_Edges(first[apart], second[apart], weights[apart]), _Edges(every, every, loops)]
    nodes, count = [cells], len(areas)
    for number, layer in enumerate(layers):
        within = _region_edges(lab, layer, features[number] if features else None, settings)
        floored = within.weights + settings.floor
        edges.append(_Edges(within.first + count, within.second + count, floored))
        edges.append(_Edges(every, parents(cells, layer) + count, settings.gamma * areas))
        nodes.append(layer + count)
        sizes.append(np.ones(layer.max() + 1))
        count += len(sizes[-1])
    first, second, weights = map(np.concatenate, zip(*edges, strict=True))
    W = sparse.coo_array((weights, (first, second)), (count, count)).tocsc()
    return Graph(W + W.T, np.concatenate(sizes), len(areas), np.stack(nodes))


def parents(fine: np.ndarray, coarse: np.ndarray) -> np.ndarray:
    """The region of `coarse` that each region of `fine` lies in."""
    parent = np.empty(fine.max() + 1, np.int64)
    parent[fine] = coarse
    return parent


def means(lab: np.ndarray, regions: np.ndarray) -> np.ndarray:
    sums = [np.bincount(regions.ravel(), channel) for channel in lab.reshape(-1, 3).T]
    return np.stack(sums, axis=1) / np.bincount(regions.ravel())[:, None]


def _scaled_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    difference = first - second
    distances = np.sqrt(np.einsum("ij,ij->i", difference, difference), dtype=float)
    return distances / (distances.max(initial=0) or 1)


def _weaken_between_atoms(
    weights: np.ndarray,
    atoms: np.ndarray,
    layers: np.ndarray,
    features: list[np.ndarray],
    theta: float,
) -> None:
    """A patch is too coarse to describe a pixel, so a pixel takes the mean of its regions."""
    mixed = sum(f[parents(atoms, layer)] for f, layer in zip(features, layers, strict=True))
    first, second = neighbours(atoms)
    apart = first != second
    gap = gaps(unit(np.asarray(mixed)), first[apart], second[apart])
    weights[apart] *= np.exp(-theta * gap)


def _region_edges(
    lab: np.ndarray, layer: np.ndarray, features: np.ndarray | None, settings: Weighting
) -> _Edges:
    colours = means(lab, layer) * settings.region_channels
    first, second = neighbours(layer)
    apart = first != second
    low, high = np.sort([first[apart], second[apart]], axis=0)
    pairs, borders = np.unique(low * len(colours) + high, return_counts=True)
    first, second = np.divmod(pairs, len(colours))
    distances = _scaled_distances(colours[first], colours[second])
    if features is None:
        return _Edges(first, second, np.exp(-settings.theta_regions * distances))
    cost = settings.theta_regions_described * distances
    cost += settings.theta_region_descriptors * gaps(features, first, second)
    return _Edges(first, second, borders * np.exp(-cost))
