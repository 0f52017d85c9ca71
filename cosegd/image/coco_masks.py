"""Masks as COCO stores them: run lengths, and polygons."""

import warnings
from collections.abc import Sequence
from typing import Any, TypedDict

import cv2
import numpy as np
from pycocotools import mask as coco

_TOLERANCE = 0.5  # pixels that a polygon may stray from the outline


class Rle(TypedDict):
    size: list[int]  # height and width
    counts: str


def encode(mask: np.ndarray) -> Rle:
    """Compressed run lengths."""
    return _as_text(coco.encode(np.asfortranarray(mask, np.uint8)))


def decode(segmentation: Any, height: int, width: int) -> np.ndarray:
    """The boolean mask of an annotation's `segmentation`. Raises ValueError if it is malformed."""
    # pycocotools 2.0.11 makes its array in a way that NumPy 2 deprecates.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        return np.ascontiguousarray(coco.decode(as_rle(segmentation, height, width)), bool)


def as_rle(segmentation: Any, height: int, width: int) -> Rle:
    """Polygons or run lengths from a file, checked, since pycocotools trusts what it is given."""
    try:
        if not isinstance(segmentation, dict):
            return _filled(segmentation, height, width)
        (rows, columns), counts = segmentation["size"], segmentation["counts"]
        runs = _runs(counts) if isinstance(counts, str) else [int(run) for run in counts]
    except (KeyError, TypeError, OverflowError):
        raise ValueError("its segmentation is neither polygons nor run lengths") from None
    if (rows, columns) != (height, width):
        raise ValueError(f"it is {columns}x{rows}, and its image {width}x{height}")
    if sum(runs) != height * width or min(runs) < 0:
        raise ValueError("its run lengths do not add up to the image")
    return _as_text(coco.frPyObjects({"size": [height, width], "counts": runs}, height, width))


def polygons(mask: np.ndarray) -> list[np.ndarray]:
    """An array of (x, y) for each piece, where pixel 0 spans 0 to 1.

    A polygon cannot have a hole, so each hole is joined to the outline by a cut of no width.
    """
    x, y, width, height = cv2.boundingRect(np.ascontiguousarray(mask).view(np.uint8))
    if not width:
        return []
    # Contours run through the centres of pixels. At twice the size they tell each edge apart.
    doubled = mask[y : y + height, x : x + width].repeat(2, 0).repeat(2, 1).view(np.uint8)
    contours, (tree,) = cv2.findContours(doubled, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_NONE)
    pieces: dict[int, list[np.ndarray]] = {n: [] for n in np.flatnonzero(tree[:, 3] < 0).tolist()}
    rings = [_ring(contour[:, 0]) + np.array([x, y]) for contour in contours]
    for ring, parent in zip(rings, tree[:, 3].tolist(), strict=True):
        if parent >= 0:
            pieces[parent].append(ring)
    return [joined([rings[number], *holes]) for number, holes in pieces.items()]


def joined(rings: Sequence[np.ndarray]) -> np.ndarray:
    """One polygon: the longest ring, with a trip there and back to each of the others."""
    main, *others = sorted(rings, key=len, reverse=True)
    if not others:
        return main
    from scipy.spatial import KDTree

    tree, trips = KDTree(main), []
    for ring in others:
        distances, nearest = tree.query(ring)
        entry = int(np.argmin(distances))
        trips.append((int(nearest[entry]), np.vstack([ring[entry:], ring[: entry + 1]])))
    parts, start = [], 0
    for place, ring in sorted(trips, key=lambda trip: trip[0]):
        parts += [main[start : place + 1], ring]
        start = place
    return np.vstack([*parts, main[start:]])


def _ring(contour: np.ndarray) -> np.ndarray:
    """Along the pixels' edges. Real corners stay, and stair-steps are cut through their middles."""
    corners = (contour + 1) // 2
    steps = np.roll(corners, -1, axis=0) - corners
    corners, steps = corners[steps.any(axis=1)], steps[steps.any(axis=1)]
    turns = (steps != np.roll(steps, 1, axis=0)).any(axis=1)
    real = turns & ~np.roll(turns, 1) & ~np.roll(turns, -1)
    middles = corners + steps / 2
    points = np.where(real[:, None], corners, middles)[~np.roll(real, -1)]
    fewer = cv2.approxPolyDP(points.astype(np.float32), _TOLERANCE, True)[:, 0]
    return fewer.astype(float) if len(fewer) > 3 else points


def _filled(outlines: Any, height: int, width: int) -> Rle:
    rings = [np.asarray(outline, float).reshape(-1, 2) for outline in outlines]
    if not all((np.abs(ring) <= 10 * max(height, width)).all() for ring in rings):
        raise ValueError("its polygon lies far outside the image")
    flat = [ring.ravel().tolist() for ring in rings if len(ring) > 2]
    if not flat:
        return encode(np.zeros((height, width), bool))
    return _as_text(coco.merge(coco.frPyObjects(flat, height, width)))


def _runs(counts: str) -> list[int]:
    """Signed groups of 5 bits. From the fourth on, a run is stored less the one two before it."""
    runs: list[int] = []
    run = shift = 0
    for code in counts.encode():
        run |= (code - 48 & 31) << shift
        shift += 5
        if shift > 40:
            raise ValueError("its run lengths are damaged")
        if not code - 48 & 32:
            run -= 1 << shift if code - 48 & 16 else 0
            runs.append(run + (runs[-2] if len(runs) > 2 else 0))
            run = shift = 0
    return runs


def _as_text(rle: Any) -> Rle:
    return {"size": [int(side) for side in rle["size"]], "counts": rle["counts"].decode()}
