"""A mask's connected pieces."""

import cv2
import numpy as np

# A speck is smaller than both of these, so that a small object alone is never one.
_SPECK_OF_IMAGE = 0.001
_SPECK_OF_LARGEST = 0.1


def numbered_pieces(mask: np.ndarray, *, specks: bool = False) -> np.ndarray:
    """The 8-connected pieces from 1, the largest first. Specks are 0 unless they are asked for."""
    found = np.ascontiguousarray(mask).view(np.uint8)
    x, y, width, height = cv2.boundingRect(found)
    if not width:
        return np.zeros(mask.shape, np.uint8)
    box = np.s_[y : y + height, x : x + width]
    _, pieces, stats, _ = cv2.connectedComponentsWithStats(found[box], connectivity=8)
    areas = stats[1:, cv2.CC_STAT_AREA]
    kept = int(np.sum(areas >= min(_SPECK_OF_IMAGE * mask.size, _SPECK_OF_LARGEST * areas.max())))
    kept = len(areas) if specks else kept
    numbers = np.zeros(len(stats), np.min_scalar_type(kept))
    numbers[1 + np.argsort(-areas, kind="stable")[:kept]] = np.arange(1, kept + 1)
    numbered = np.zeros(mask.shape, numbers.dtype)
    for row in range(0, height, 256):  # indexing copies its indices, at eight bytes each
        numbered[box][row : row + 256] = numbers.take(np.asarray(pieces[row : row + 256], np.intp))
    return numbered


def without_specks(mask: np.ndarray) -> np.ndarray:
    return numbered_pieces(mask) > 0
