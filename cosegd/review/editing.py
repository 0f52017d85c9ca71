"""What a click, a box or a stroke does to a mask. It takes arrays and returns arrays.

A mask is boolean, or numbers its instances. A region is boolean, and may be smaller than the mask.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from cosegd.image.drawing import resized
from cosegd.methods.common.hierarchy import Hierarchy, label_means, shared_borders

Point = tuple[float, float]
Box = tuple[float, float, float, float]

SIZES = (600, 160, 60, 24, 8)  # about how many regions an image has at each size of click
_OWN_SIDE = 320
_IN_THE_BOX = 0.9  # of a region's pixels
_SLIVER = 0.004  # of the long side: half the widest gap or rim that an edit tidies away
_CRUMB_OF_REGION, _CRUMB_OF_IMAGE = 0.02, 0.0005
_SUBPIXEL_BITS = 4


def hierarchy_of(rgb: np.ndarray) -> Hierarchy:
    """By colour alone, for an image whose stored one was pruned."""
    from skimage.color import rgb2lab
    from skimage.segmentation import slic

    from cosegd.methods.semantic.merging import ward_layers

    scale = min(1, _OWN_SIDE / max(rgb.shape[:2]))
    size = [max(1, round(side * scale)) for side in rgb.shape[1::-1]]
    small = cv2.resize(rgb, size, interpolation=cv2.INTER_AREA)
    leaves = np.unique(slic(small, SIZES[0], max_num_iter=5), return_inverse=True)[1]
    colours, areas = label_means(leaves, rgb2lab(small)), np.bincount(leaves.ravel())
    return Hierarchy(leaves, ward_layers(colours, areas, shared_borders(leaves), SIZES[1:]))


def _layer(hierarchy: Hierarchy, size: int) -> np.ndarray:
    counts = np.diff(hierarchy.starts)
    return hierarchy.layers[np.abs(np.log(counts / SIZES[size])).argmin()][hierarchy.leaves]


def region_at(hierarchy: Hierarchy, point: Point, size: int, shape: tuple[int, ...]) -> np.ndarray:
    """`point` is in the pixels of `shape`, as the region is."""
    regions = _layer(hierarchy, size)
    row, column = (
        min(int(at * own / side), own - 1)
        for at, own, side in zip(point[::-1], regions.shape, shape, strict=False)
    )
    return enlarged(regions == regions[row, column], shape)


def regions_within(hierarchy: Hierarchy, box: np.ndarray, size: int) -> np.ndarray:
    regions = _layer(hierarchy, size)
    inside = label_means(regions, resized(box, regions.shape)) >= _IN_THE_BOX
    return enlarged(inside[regions], box.shape) & box


def enlarged(region: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """With a smooth edge, where the pixels would show as steps."""
    if region.shape == shape[:2]:
        return region
    return cv2.resize(region * np.uint8(255), shape[1::-1], interpolation=cv2.INTER_LINEAR) > 127


def rectangle(box: Box, shape: tuple[int, ...]) -> np.ndarray:
    left, top, right, bottom = (max(0, round(side)) for side in box)
    region = np.zeros(shape[:2], bool)
    region[top:bottom, left:right] = True
    return region


def stroke(points: Sequence[Point], radius: float, shape: tuple[int, ...]) -> np.ndarray:
    region = np.zeros(shape[:2], np.uint8)
    line = np.rint((np.array([points[0], *points]) - 0.5) * (1 << _SUBPIXEL_BITS)).astype(np.int32)
    width = max(1, round(2 * radius - 1))
    cv2.polylines(region, [line], False, (1,), width, cv2.LINE_8, _SUBPIXEL_BITS)
    return region.view(bool)


def tidied(region: np.ndarray, mask: np.ndarray, *, add: bool) -> np.ndarray:
    """The region at the mask's size, with the slivers that it would leave beside the outline.

    A region's edge seldom lies just on the mask's, though both follow the same edge of the image.
    """
    reach = max(1, round(_SLIVER * max(region.shape)))
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * reach + 1,) * 2)

    def morphed(values: np.ndarray, operation: int, times: int = 1) -> np.ndarray:
        return cv2.morphologyEx(values.view(np.uint8), operation, disc, iterations=times).view(bool)

    like = (resized(mask, region.shape) > 0) == add
    closed = morphed(like | region, cv2.MORPH_CLOSE)
    gaps = closed & ~morphed(like, cv2.MORPH_CLOSE) & morphed(region, cv2.MORPH_DILATE, 2)
    region = region | gaps
    region |= _crumbs(~(like | region), morphed(region, cv2.MORPH_DILATE), region)
    # It also overlaps what it joins, or enlarging it would leave a hairline.
    seam = morphed(region, cv2.MORPH_DILATE) & morphed(like | region, cv2.MORPH_ERODE)
    return enlarged(region | seam, mask.shape)


def _crumbs(rest: np.ndarray, near: np.ndarray, region: np.ndarray) -> np.ndarray:
    """The pieces of `rest` that reach into `near`, and are tiny beside the region and the image."""
    _, pieces, stats, _ = cv2.connectedComponentsWithStats(rest.view(np.uint8), connectivity=4)
    most = min(_CRUMB_OF_REGION * np.count_nonzero(region), _CRUMB_OF_IMAGE * region.size)
    touched = np.bincount(pieces[near & rest].astype(np.intp), minlength=len(stats)) > 0
    return (touched & (stats[:, cv2.CC_STAT_AREA] < most))[pieces.astype(np.intp)]


def applied(mask: np.ndarray, region: np.ndarray, *, add: bool, apart: bool = False) -> np.ndarray:
    """What is added joins the instance that it touches most. With `apart` it is a new one."""
    if not add:
        return mask * ~region
    if mask.dtype == bool:
        return mask | region
    number = int(mask.max()) + 1
    if not apart:
        near = cv2.dilate(region.view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)
        touched = np.bincount(mask[near], minlength=2)[1:]
        number = int(touched.argmax()) + 1 if touched.any() else number
        region = region & (mask == 0)
    edited = mask.astype(np.promote_types(mask.dtype, np.min_scalar_type(number)))
    edited[region] = number
    return edited
