"""SURF interest points and descriptors (Bay et al. 2008), which OpenCV's wheels leave out.

A point is a row of y, x and scale. The numbers in this file are that paper's.
"""

import cv2
import numpy as np

from cosegd.methods.common.compiled import compiled
from cosegd.methods.kim2012.settings import Surf

_SIZES_AN_OCTAVE = 4
_SECTORS = 36  # of the circle. The window of 60 degrees that finds the orientation slides by one


def keypoints(grey: np.ndarray, settings: Surf) -> np.ndarray:
    """The strongest maxima of the Hessian's determinant over position and scale."""
    margin = 3 * _lobe(settings.octaves - 1, _SIZES_AN_OCTAVE - 1) // 2
    integral, found = _integral(grey, margin), []
    for octave in range(settings.octaves):
        step = 2**octave
        lobes = [_lobe(octave, level) for level in range(_SIZES_AN_OCTAVE)]
        stack = np.array([_determinants(integral, margin, lobe, step) for lobe in lobes])
        around = np.array([cv2.dilate(layer, np.ones((3, 3), np.uint8)) for layer in stack])
        highest = np.max([around[:-2], around[1:-1], around[2:]], axis=0)
        peaks = (stack[1:-1] == highest) & (highest > settings.least_response)
        places = np.argwhere(peaks[:, 1:-1, 1:-1]) + 1
        level, y, x = (places + _peak_offsets(stack, places)).T
        scale = 1.2 / 3 * np.interp(level, range(len(lobes)), lobes)
        found.append(np.column_stack([y * step, x * step, scale, stack[tuple(places.T)]]))
    points = np.concatenate(found)
    return points[np.argsort(-points[:, 3], kind="stable")[: settings.most_keypoints], :3]


def descriptors(grey: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(points, 64), turned to each point's orientation. At unit length, or 0 in a flat area."""
    margin = int(16 * points[:, 2].max(initial=0)) + 3  # half a turned window, and a wavelet
    vectors = _describe(_integral(grey, margin), points + np.array([margin, margin, 0]))
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)


def _lobe(octave: int, level: int) -> int:
    """A third of a filter's side: 3, 5, 7, 9, then 5, 9, 13, 17, and so on."""
    return 2 ** (octave + 1) * (level + 1) + 1


def _integral(grey: np.ndarray, margin: int) -> np.ndarray:
    """Whole numbers keep the sums exact, so that a flat area has no response at all."""
    padded = np.pad(np.rint(grey).clip(0, 255).astype(np.uint8), margin, "symmetric")
    return cv2.integral(padded, sdepth=cv2.CV_64F)


def _determinants(integral: np.ndarray, margin: int, lobe: int, step: int) -> np.ndarray:
    """Dxx Dyy - (0.9 Dxy)^2 by box filters with sides of three lobes, at every `step`th pixel."""
    rows, columns = (side - 1 - 2 * margin for side in integral.shape)

    def box(top: int, left: int, height: int, width: int) -> np.ndarray:
        def corner(y: int, x: int) -> np.ndarray:
            return integral[margin + y :, margin + x :][:rows:step, :columns:step]

        bottom, right = top + height, left + width
        return corner(bottom, right) - corner(bottom, left) - corner(top, right) + corner(top, left)

    outer, inner, edge, wide = -(3 * lobe // 2), -(lobe // 2), 1 - lobe, 2 * lobe - 1
    yy = box(outer, edge, 3 * lobe, wide) - 3 * box(inner, edge, lobe, wide)
    xx = box(edge, outer, wide, 3 * lobe) - 3 * box(edge, inner, wide, lobe)
    xy = sum(np.sign(y * x) * box(y, x, lobe, lobe) for y in (-lobe, 1) for x in (-lobe, 1))
    return ((xx * yy - (0.9 * xy) ** 2) / (3 * lobe) ** 4).astype(np.float32)


def _peak_offsets(stack: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Along each axis, the top of the parabola through a maximum and its two neighbours."""
    before, after = (
        np.column_stack([stack[tuple((places + side * axis).T)] for axis in np.eye(3, dtype=int)])
        for side in (-1, 1)
    )
    bend = 2 * stack[tuple(places.T)][:, None] - before - after
    return np.clip((after - before) / np.maximum(2 * bend, 1e-9), -0.5, 0.5)


@compiled()
def _describe(integral: np.ndarray, points: np.ndarray) -> np.ndarray:
    """In 4 x 4 squares of 5 x 5 samples: the sums of dx, dy, |dx| and |dy|."""
    vectors = np.zeros((len(points), 64))
    offsets = np.arange(20) - 9.5
    falloff = np.exp(-(offsets**2) / (2 * 3.3**2))
    for point in range(len(points)):
        y, x, scale = points[point, 0], points[point, 1], points[point, 2]
        sin, cos = _orientation(integral, y, x, scale)
        for i in range(20):
            for j in range(20):
                v, u = offsets[i] * scale, offsets[j] * scale
                dy, dx = _haar(integral, y + u * sin + v * cos, x + u * cos - v * sin, scale)
                weight, first = falloff[i] * falloff[j], 16 * (i // 5) + 4 * (j // 5)
                along, across = weight * (dx * cos + dy * sin), weight * (dy * cos - dx * sin)
                vectors[point, first] += along
                vectors[point, first + 1] += across
                vectors[point, first + 2] += abs(along)
                vectors[point, first + 3] += abs(across)
    return vectors


@compiled()
def _orientation(integral: np.ndarray, y: float, x: float, scale: float) -> tuple[float, float]:
    """The sine and cosine of the longest sum of the gradients within any 60 degrees."""
    sums = np.zeros((_SECTORS, 2))
    for i in range(-6, 7):
        for j in range(-6, 7):
            if i * i + j * j < 36:
                dy, dx = _haar(integral, y + i * scale, x + j * scale, 2 * scale)
                sector = round(np.arctan2(dy, dx) * _SECTORS / (2 * np.pi)) % _SECTORS
                weight = np.exp(-(i * i + j * j) / (2 * 2.0**2))
                sums[sector, 0] += weight * dy
                sums[sector, 1] += weight * dx
    longest, sin, cos = 0.0, 0.0, 1.0
    for first in range(_SECTORS):
        dy = dx = 0.0
        for sector in range(first, first + _SECTORS // 6):
            dy += sums[sector % _SECTORS, 0]
            dx += sums[sector % _SECTORS, 1]
        length = np.sqrt(dy * dy + dx * dx)
        if length > longest:
            longest, sin, cos = length, dy / length, dx / length
    return sin, cos


@compiled()
def _haar(integral: np.ndarray, y: float, x: float, reach: float) -> tuple[float, float]:
    """Bottom less top, and right less left, of a square around the pixel corner nearest a point."""
    row, column, half = int(y) + 1, int(x) + 1, max(1, int(reach + 0.5))
    top, bottom, left, right = row - half, row + half, column - half, column + half
    upper = integral[top, right] - integral[top, left]
    lower = integral[bottom, right] - integral[bottom, left]
    first = integral[bottom, left] - integral[top, left]
    last = integral[bottom, right] - integral[top, right]
    return (
        lower + upper - 2 * (integral[row, right] - integral[row, left]),
        last + first - 2 * (integral[bottom, column] - integral[top, column]),
    )
