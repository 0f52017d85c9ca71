"""Mean-shift over-segmentation: filter, merge the modes, and remove small regions."""

from typing import NamedTuple

import cv2
import numpy as np

from cosegd.methods.common.compiled import compiled
from cosegd.methods.kim2010.filtering import modes_of, strips_of
from cosegd.methods.kim2010.settings import MeanShift


class _Regions(NamedTuple):
    of_pixel: np.ndarray
    colours: np.ndarray
    areas: np.ndarray
    first: np.ndarray  # the two regions at each pixel edge between regions
    second: np.ndarray


def over_segmentations(rgb: np.ndarray, settings: MeanShift) -> np.ndarray:
    """(layers, rows, columns): connected regions, numbered from 0, at each pair of bandwidths."""
    strips = strips_of(cv2.cvtColor(rgb / np.float32(255), cv2.COLOR_RGB2Luv))
    least = round(rgb[..., 0].size * settings.least_share)
    return np.stack(
        [
            regions_of(modes_of(strips, hs, hr, settings), hr, least, settings)
            for hs, hr in settings.bandwidths
        ]
    )


def regions_of(modes: np.ndarray, tonal: float, least: int, settings: MeanShift) -> np.ndarray:
    """Merge neighbours whose modes are close, then every region of under `least` pixels."""
    pixels = np.arange(modes[..., 0].size).reshape(modes.shape[:2])
    colours = modes.reshape(-1, 3).astype(float)
    regions = _Regions(pixels.ravel(), colours, np.ones(pixels.size), *neighbours(pixels))
    for share in settings.merges:
        regions = _merged(regions, _close_pairs(*regions[1:], share * tonal))
    # The smallest go first, so that specks gather into a region of texture before it is judged.
    limit = 1
    while len(regions.areas) > 1 and regions.areas.min() < least:
        limit = min(least, 4 * limit)
        regions = _merged(regions, _small_to_nearest(*regions[1:], limit))
    return regions.of_pixel.reshape(pixels.shape)


def neighbours(grid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values at the two ends of every edge of the 4-neighbourhood."""
    flat = (-1, *grid.shape[2:])
    return (
        np.concatenate([grid[:, :-1].reshape(flat), grid[:-1].reshape(flat)]),
        np.concatenate([grid[:, 1:].reshape(flat), grid[1:].reshape(flat)]),
    )


def _merged(regions: _Regions, number: np.ndarray) -> _Regions:
    areas = np.bincount(number, regions.areas)
    sums = [np.bincount(number, regions.areas * channel) for channel in regions.colours.T]
    first, second = number[regions.first], number[regions.second]
    apart = np.flatnonzero(first != second)
    colours = np.stack(sums, axis=1) / areas[:, None]
    return _Regions(number[regions.of_pixel], colours, areas, first[apart], second[apart])


@compiled()
def _close_pairs(
    colours: np.ndarray, areas: np.ndarray, first: np.ndarray, second: np.ndarray, distance: float
) -> np.ndarray:
    parent = np.arange(len(areas))
    for edge in range(len(first)):
        if _squared_gap(colours, first[edge], second[edge]) < distance**2:
            _join(parent, first[edge], second[edge])
    return _numbered(parent)


@compiled()
def _small_to_nearest(
    colours: np.ndarray, areas: np.ndarray, first: np.ndarray, second: np.ndarray, limit: int
) -> np.ndarray:
    """Join each region of under `limit` pixels to its neighbour of the nearest colour."""
    parent, nearest = np.arange(len(areas)), np.arange(len(areas))
    least_gap = np.full(len(areas), np.inf)
    for edge in range(len(first)):
        a, b = first[edge], second[edge]
        gap = _squared_gap(colours, a, b)
        if gap < least_gap[a]:
            nearest[a], least_gap[a] = b, gap
        if gap < least_gap[b]:
            nearest[b], least_gap[b] = a, gap
    for region in range(len(areas)):
        if areas[region] < limit:
            _join(parent, region, nearest[region])
    return _numbered(parent)


@compiled()
def _squared_gap(colours: np.ndarray, a: int, b: int) -> float:
    total = 0.0
    for channel in range(3):
        total += (colours[a, channel] - colours[b, channel]) ** 2
    return total


@compiled()
def _join(parent: np.ndarray, a: int, b: int) -> None:
    """Union-find with path halving. A parent never comes after its child."""
    while parent[a] != a:
        parent[a] = parent[parent[a]]
        a = parent[a]
    while parent[b] != b:
        parent[b] = parent[parent[b]]
        b = parent[b]
    parent[max(a, b)] = min(a, b)


@compiled()
def _numbered(parent: np.ndarray) -> np.ndarray:
    number, count = np.empty_like(parent), 0
    for node in range(len(parent)):
        if parent[node] == node:
            number[node] = count
            count += 1
        else:
            number[node] = number[parent[node]]
    return number
