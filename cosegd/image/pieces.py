"""A mask's connected pieces."""

import cv2
import numpy as np

# A speck is smaller than both of these, so that a small object alone is never one.
_SPECK_OF_IMAGE = 0.001
_SPECK_OF_LARGEST = 0.1


def numbered_pieces(mask: np.ndarray, *, specks: bool = False) -> np.ndarray:
    """The 8-connected pieces from 1, the largest first. Specks are 0 unless they are asked for."""
    if count_pieces(mask) < 2:
        return mask.astype(bool).view(np.uint8)
    box, pieces, stats = _pieces(mask)
    areas = stats[1:, cv2.CC_STAT_AREA]
    kept = len(areas) - (0 if specks else int(_are_specks(areas, mask.size).sum()))
    numbers = np.zeros(len(stats), np.min_scalar_type(kept))
    numbers[1 + np.argsort(-areas, kind="stable")[:kept]] = np.arange(1, kept + 1)
    numbered = np.zeros(mask.shape, numbers.dtype)
    for row in range(0, len(pieces), 256):  # indexing copies its indices, at eight bytes each
        numbered[box][row : row + 256] = numbers.take(np.asarray(pieces[row : row + 256], np.intp))
    return numbered


def without_specks(mask: np.ndarray) -> np.ndarray:
    cleaned = mask.astype(bool)
    if count_pieces(mask) < 2:
        return cleaned
    box, pieces, stats = _pieces(mask)
    for speck in 1 + np.flatnonzero(_are_specks(stats[1:, cv2.CC_STAT_AREA], mask.size)):
        x, y, width, height, _ = stats[speck]
        around = np.s_[y : y + height, x : x + width]
        cleaned[box][around] &= pieces[around] != speck
    return cleaned


def _pieces(mask: np.ndarray) -> tuple[tuple[slice, slice], np.ndarray, np.ndarray]:
    """The mask's box, the pieces' labels inside it, and OpenCV's statistics of each label."""
    box, inside = _boxed(mask)
    _, pieces, stats, _ = cv2.connectedComponentsWithStats(inside, connectivity=8)
    return box, pieces, stats


def _boxed(mask: np.ndarray) -> tuple[tuple[slice, slice], np.ndarray]:
    found = np.ascontiguousarray(mask).view(np.uint8)
    x, y, width, height = cv2.boundingRect(found)
    box = np.s_[y : y + max(1, height), x : x + max(1, width)]
    return box, found[box]


def _are_specks(areas: np.ndarray, pixels: int) -> np.ndarray:
    return areas < min(_SPECK_OF_IMAGE * pixels, _SPECK_OF_LARGEST * areas.max(initial=0))


def count_pieces(mask: np.ndarray) -> int:
    """Specks too. It is far quicker than measuring them."""
    return cv2.connectedComponents(_boxed(mask)[1], connectivity=8)[0] - 1
