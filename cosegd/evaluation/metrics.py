"""How well a mask or a box agrees with the truth. Each measure lies in 0..1."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

CORLOC_OVERLAP = 0.5


def jaccard(mask: np.ndarray, true: np.ndarray) -> float:
    """Intersection over union. It is 0 if both are empty, as in scikit-learn."""
    return float(np.count_nonzero(mask & true) / (np.count_nonzero(mask | true) or 1))


def pixel_accuracy(mask: np.ndarray, true: np.ndarray) -> float:
    return np.count_nonzero(mask == true) / max(1, mask.size)


def box_overlap(first: Sequence[float], second: Sequence[float]) -> float:
    """Intersection over union of two boxes (x0, y0, x1, y1), end exclusive."""
    (ax0, ay0, ax1, ay1), (bx0, by0, bx1, by1) = first, second
    shared = max(0, min(ax1, bx1) - max(ax0, bx0)) * max(0, min(ay1, by1) - max(ay0, by0))
    return shared and shared / ((ax1 - ax0) * (ay1 - ay0) + (bx1 - bx0) * (by1 - by0) - shared)


def best_box_overlap(mask: np.ndarray, boxes: Sequence[Sequence[float]]) -> float:
    """Of the box around the mask's largest 4-connected piece, with the true box that fits best."""
    pieces, count = ndimage.label(mask)
    if not count:
        return 0.0
    largest = 1 + np.bincount(pieces.ravel())[1:].argmax()
    ((rows, columns),) = ndimage.find_objects((pieces == largest).view(np.uint8))
    ours = columns.start, rows.start, columns.stop, rows.stop
    return max(box_overlap(ours, box) for box in boxes)
