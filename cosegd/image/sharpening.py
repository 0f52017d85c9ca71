"""Move an enlarged mask's outline onto the edges that the photograph shows at its own size.

The mask is reduced, and then doubled in size step by step. At each size a guided filter (He et al.
2013) fits it as a linear function of colour in small windows, and the fit replaces it as far as it
is good. So an outline moves to an edge beside it, and stays where there is none.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations_with_replacement

import cv2
import numpy as np

from cosegd.image.band import outline_tiles
from cosegd.image.labels import drop_specks, label_areas, nearest_label

_TILE = 128


@dataclass(frozen=True)
class Sharpening:
    version: int = 1
    least_side: int = 1000  # a smaller photograph shows little more than the working size did
    first_side: int = 400  # the least long side that the mask is reduced to
    first_radius: float = 0.0125  # of a window at that size, against the long side
    radius: int = 6  # of a window at the later sizes, in pixels
    rounds: int = 5  # at each size
    noise: float = 3  # in 8-bit levels: a smaller change of colour is no edge
    good_fit: float = 0.3  # the share of the mask's variance that colour must explain
    contrast: float = 1.7  # by which a round makes the fitted mask hard again
    smoothing: float = 1.2  # of the last outline, in pixels
    speck: float = 0.006  # the side of the largest speck or pinhole, against the long side


SETTINGS = Sharpening()


def sharpened(mask: np.ndarray, rgb: np.ndarray, settings: Sharpening = SETTINGS) -> np.ndarray:
    """A boolean mask of the same size as `rgb`, with a better outline. It never becomes empty."""
    return sharpened_labels(np.ascontiguousarray(mask).view(np.uint8), rgb, settings).view(bool)


def sharpened_labels(
    labels: np.ndarray, rgb: np.ndarray, settings: Sharpening = SETTINGS
) -> np.ndarray:
    """The same for a uint8 map of instances. New pixels join the nearest one, and none is lost."""
    if max(labels.shape) < settings.least_side or min(labels.shape) < _TILE:
        return labels
    mask = _sharp_mask(labels, rgb, settings)
    largest_speck = (settings.speck * max(labels.shape)) ** 2
    for value in (0, 1):
        drop_specks(mask, value, largest_speck)
    sharp = labels * mask
    reach = round(4 * settings.first_radius * max(labels.shape))
    _label_new_pixels(sharp, mask, labels, reach)
    for lost in np.flatnonzero((label_areas(labels) > 0) & (label_areas(sharp) == 0)):
        sharp[labels == lost] = lost
    return sharp


def _sharp_mask(labels: np.ndarray, rgb: np.ndarray, settings: Sharpening) -> np.ndarray:
    soft, sizes = cv2.threshold(labels, 0, 255, cv2.THRESH_BINARY)[1], [rgb]
    while max(soft.shape) >= 2 * settings.first_side and min(soft.shape) > 1:
        half = soft.shape[1] // 2, soft.shape[0] // 2
        soft = cv2.resize(soft, half, interpolation=cv2.INTER_AREA)
        sizes.append(cv2.resize(sizes[-1], half, interpolation=cv2.INTER_AREA))
    radius = round(settings.first_radius * max(soft.shape))
    for image in reversed(sizes):
        before = cv2.resize(soft, image.shape[1::-1])
        soft = before.copy()
        for tile in outline_tiles(before, _TILE, radius, 3 * radius):
            values = _fitted(
                before[tile.wide] / np.float32(255), image[tile.wide], radius, settings
            )
            if image is rgb:
                values = cv2.GaussianBlur(values, (0, 0), settings.smoothing)
            soft[tile.own] = np.rint(255 * values[tile.inner])
        radius = settings.radius
    return cv2.threshold(soft, 127, 1, cv2.THRESH_BINARY, dst=soft)[1]


def _fitted(values: np.ndarray, rgb: np.ndarray, radius: int, settings: Sharpening) -> np.ndarray:
    mean = partial(cv2.blur, ksize=(2 * radius + 1,) * 2)
    planes = cv2.split(rgb - np.float32(128))
    centres = [mean(plane) for plane in planes]
    covariance = [
        mean(planes[i] * planes[j]) - centres[i] * centres[j] + (i == j) * settings.noise**2
        for i, j in combinations_with_replacement(range(3), 2)
    ]
    inverse = _inverse(*covariance)
    for _ in range(settings.rounds):
        centre = mean(values)
        shared = [mean(p * values) - c * centre for p, c in zip(planes, centres, strict=True)]
        slopes = [_dot(row, shared) for row in inverse]
        fit = mean(centre - _dot(slopes, centres)) + _dot([mean(s) for s in slopes], planes)
        explained, variance = mean(_dot(slopes, shared)), mean(mean(values**2) - centre**2)
        trust = np.minimum(1, explained / (settings.good_fit * variance + 1e-4))
        values = np.clip(0.5 + settings.contrast * (values + trust * (fit - values) - 0.5), 0, 1)
    return values


def _inverse(*upper_half: np.ndarray) -> list[list[np.ndarray]]:
    """Of a symmetric 3 x 3 matrix at each pixel. LAPACK would take ten times as long."""
    a, b, c, d, e, f = upper_half
    xx, xy, xz = d * f - e * e, c * e - b * f, b * e - c * d
    yy, yz, zz = a * f - c * c, b * c - a * e, a * d - b * b
    scale = 1 / (a * xx + b * xy + c * xz)
    return [[x * scale for x in row] for row in ((xx, xy, xz), (xy, yy, yz), (xz, yz, zz))]


def _dot(a: Sequence[np.ndarray], b: Sequence[np.ndarray]) -> np.ndarray:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def _label_new_pixels(sharp: np.ndarray, mask: np.ndarray, old: np.ndarray, reach: int) -> None:
    for tile in outline_tiles(old, 4 * _TILE, reach, reach):
        near, new = old[tile.wide], mask[tile.own] > sharp[tile.own]
        numbers = np.flatnonzero(label_areas(near)[1:]) + 1
        if len(numbers) == 1:
            sharp[tile.own][new] = numbers[0]
        elif len(numbers) and new.any():
            sharp[tile.own][new] = nearest_label(near)[tile.inner][new]
