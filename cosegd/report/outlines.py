"""Overlays as SVG, whose outlines stay thin and sharp at any zoom."""

from collections.abc import Iterator

import cv2
import numpy as np
from scipy import ndimage

from cosegd.image.drawing import COLOURS, SHADE, resized
from cosegd.results.result import Result

_MOST_DOUBLED = 2_000_000  # pixels; in a larger image, half of one is too small to see
_TOLERANCE = 1.3  # in half pixels: it takes the stair-steps out of a thumbnail
_LINE = '<path d="{}" stroke="#{:02x}{:02x}{:02x}" vector-effect="non-scaling-stroke"{}/>'
_DASHED = ' stroke-dasharray="5 4"'


def path(mask: np.ndarray, corner: tuple[int, int] = (0, 0), *, exact: bool = True) -> str:
    """A mask's outlines as path data, in half pixels. Fill it by the even-odd rule."""
    values: np.ndarray = np.ascontiguousarray(mask).view(np.uint8)
    if doubled := mask.size <= _MOST_DOUBLED:  # so that contours run between the pixels
        values = cv2.resize(values, None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST)
    rings = []
    for contour in cv2.findContours(values, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]:
        points = (contour + 1) // 2 * 2 if doubled else 2 * contour + 1
        if not exact and len(fewer := cv2.approxPolyDP(points, _TOLERANCE, True)) > 2:
            points = fewer
        x, y = points[0, 0] + 2 * np.array(corner)
        steps = np.diff(points[:, 0], axis=0)
        moves = " ".join(map(str, steps[steps.any(axis=1)].ravel().tolist()))
        rings.append(f"M{x} {y}l{moves or '1 0'}z")
    return "".join(rings)


def _paths(numbered: np.ndarray, exact: bool) -> Iterator[str]:
    if numbered.dtype == bool:
        yield path(numbered, exact=exact)
        return
    for number, box in enumerate(ndimage.find_objects(numbered), 1):
        corner = (box[1].start, box[0].start) if box else (0, 0)
        yield path(numbered[box] == number, corner, exact=exact) if box else ""


def svg(
    values: np.ndarray,
    shape: tuple[int, ...] | None = None,
    *,
    regions: bool = False,
    dashed: np.ndarray | None = None,
) -> str:
    """A mask with its background dimmed and each instance in a colour, or else regions.

    With `shape` it is for a picture of that size. `dashed` is another mask, to compare.
    """
    exact, (rows, columns) = shape is None, (shape or values.shape)[:2]
    values = resized(values, (rows, columns))
    paths = list(_paths(values.astype(np.int32) + 1 if regions else values, exact))
    lines = [
        _LINE.format(each, *COLOURS[0 if regions else number % len(COLOURS)], "")
        for number, each in enumerate(paths)
    ]
    if dashed is not None:
        other = path(resized(dashed, (rows, columns)), exact=exact)
        lines.insert(0, _LINE.format(other, 255, 255, 255, _DASHED))
    if not regions:
        *colour, opacity = SHADE
        lines.insert(
            0,
            f'<path d="M0 0h{2 * columns}v{2 * rows}H0z{"".join(paths)}" fill-rule="evenodd" '
            f'fill="#{bytes(colour).hex()}" opacity="{opacity / 255:.2f}"/>',
        )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{columns}" height="{rows}" '
        f'viewBox="0 0 {2 * columns} {2 * rows}" fill="none" stroke-width="1.5" '
        f'stroke-linejoin="round">{"".join(lines)}</svg>'
    )


def overlay_of(
    result: Result, shape: tuple[int, ...] | None = None, earlier: np.ndarray | None = None
) -> tuple[str, int]:
    """With the count of its instances. An absent image shows its best guess, dashed."""
    if result.settings.kind == "regions":
        return svg(result.shown(), shape, regions=True), 0
    if not result.present:
        return svg(result.mask, shape, dashed=result.guess if earlier is None else earlier), 0
    numbered = result.instance_map  # specks are no instances, and are drawn as the first
    return svg(np.maximum(numbered, result.mask), shape, dashed=earlier), int(numbered.max())
