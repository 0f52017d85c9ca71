"""Telling a person's mask from one of ours that has come back. It takes arrays."""

from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage
from skimage.measure import label as connected

from cosegd.image import coco_masks

_ROUNDING = 2  # pixels by which an outline may move on its way through polygons
_SLIGHT = 0.97  # Jaccard


class Similarity(Enum):
    SAME = auto()
    FILLED = auto()  # the same but for holes, which some tools cannot draw
    MERGED = auto()  # the same pixels, with all instances as one
    TRACED = auto()  # other only along the outline, as after a tool's own polygons or resizing
    SLIGHT = auto()  # other elsewhere too, but barely
    OTHER = auto()


class Known(NamedTuple):
    """A mask that the store has served."""

    mask: np.ndarray
    instances: np.ndarray  # without specks

    def forms(self) -> Iterator[np.ndarray]:
        yield self.mask
        if np.count_nonzero(self.instances) < np.count_nonzero(self.mask):
            yield self.instances > 0


def similarity(given: np.ndarray, known: Known, *, polygons: bool) -> Similarity:
    """`given` is boolean, or numbers its instances."""
    inside, reach = given > 0, _ROUNDING if polygons else 0
    for form in known.forms():
        if _same_pixels(inside, form, reach):
            return _of_instances(given, known.instances, reach)
    if polygons:
        for form in known.forms():
            if _same_pixels(inside, form | (filled(form) & inside), reach):
                return Similarity.FILLED
    elif any(_same_pixels(inside, form, _ROUNDING) for form in known.forms()):
        return Similarity.SAME if _is_filled_polygons(inside, known) else Similarity.TRACED
    if np.count_nonzero(inside & known.mask) < _SLIGHT * np.count_nonzero(inside | known.mask):
        return Similarity.OTHER
    outline = _morphed(known.mask, cv2.MORPH_GRADIENT, 2 * _ROUNDING)
    return Similarity.SLIGHT if ((inside ^ known.mask) & ~outline).any() else Similarity.TRACED


def _is_filled_polygons(inside: np.ndarray, known: Known) -> bool:
    """Whether a tool has turned the polygons that we export into pixels."""
    rings = [
        (ring + np.array([x.start, y.start])).ravel().tolist()
        for number, (y, x) in enumerate(ndimage.find_objects(known.instances), 1)
        for ring in coco_masks.polygons(known.instances[y, x] == number)
    ]
    return np.array_equal(inside, coco_masks.decode(rings, *inside.shape))


def filled(mask: np.ndarray) -> np.ndarray:
    return np.asarray(ndimage.binary_fill_holes(mask))


def has_holes(mask: np.ndarray) -> bool:
    """Those that are too wide for rounding to close."""
    return bool(_morphed(filled(mask) & ~mask, cv2.MORPH_ERODE, 1).any())


def _morphed(mask: np.ndarray, operation: int, reach: int) -> np.ndarray:
    square = np.ones((2 * reach + 1,) * 2, np.uint8)
    values = np.ascontiguousarray(mask).view(np.uint8)
    edge = {"borderType": cv2.BORDER_CONSTANT, "borderValue": 0}
    return cv2.morphologyEx(values, operation, square, **edge).view(bool)  # type: ignore[call-overload]


def _same_pixels(given: np.ndarray, known: np.ndarray, reach: int) -> bool:
    differing = given ^ known
    if not (reach and differing.any()):
        return not differing.any()
    if (differing & ~_morphed(known, cv2.MORPH_GRADIENT, reach)).any():
        return False
    # Rounding moves an outline by less than a pixel on average. This band is two wide.
    band = _morphed(known, cv2.MORPH_GRADIENT, 1)
    return bool(2 * np.count_nonzero(differing) <= np.count_nonzero(band))


def _of_instances(given: np.ndarray, known: np.ndarray, reach: int) -> Similarity:
    """Numbers may change, and a tool may make an instance of each piece."""
    if given.dtype == bool:
        return Similarity.SAME
    sure = known > 0
    if reach:
        square = np.ones((2 * reach + 1,) * 2, np.uint8)
        sure &= cv2.erode(known, square) == cv2.dilate(known, square)
    sure &= given > 0
    theirs = given[sure].astype(np.int64)
    if _same_parts(theirs, known[sure]) or _same_parts(theirs, connected(known)[sure]):
        return Similarity.SAME
    return Similarity.MERGED if theirs.min() == theirs.max() else Similarity.OTHER


def _same_parts(first: np.ndarray, second: np.ndarray) -> bool:
    pairs = np.unique(first << 32 | second.astype(np.int64))
    return len(pairs) == len(np.unique(pairs >> 32)) == len(np.unique(pairs & 0xFFFFFFFF))
