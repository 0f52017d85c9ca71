"""What to show SAM, and what to ask it. Both come from the recipe's mask.

Masks here are on the grid of SAM's answers, and prompts in the pixels of the square that it sees.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from cosegd.image.band import Window
from cosegd.image.pieces import numbered_pieces, without_specks
from cosegd.models.sam import CELL, Box, Point, Prompt


@dataclass(frozen=True)
class Prompting:
    margin: float = 0.2  # of the crop around the mask's box, against that box's mean side
    least_crop: float = 0.35  # against the image's long side: SAM needs some context
    most_stretch: float = 1.5  # a crop is widened until its sides differ no more than this
    boxes: int = 4  # one for each of the largest pieces
    points: int = 12
    deep: float = 0.07  # a point this far inside, against the crop's side, is deep enough


def window_around(mask: np.ndarray, settings: Prompting) -> Window:
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    sides = np.array([height, width]) + 2 * settings.margin * np.sqrt(width * height)
    least = max(sides.max() / settings.most_stretch, settings.least_crop * max(mask.shape))
    sides = np.minimum(np.ceil(np.maximum(sides, least)), mask.shape)
    starts = np.clip(np.array([y + height / 2, x + width / 2]) - sides / 2, 0, mask.shape - sides)
    (top, left), (rows, columns) = starts.astype(int).tolist(), sides.astype(int).tolist()
    return slice(top, top + rows), slice(left, left + columns)


def first_prompts(mask: np.ndarray, settings: Prompting) -> list[Prompt]:
    """A box finds a whole object, but takes touching ones together. Points tell those apart."""
    pieces = numbered_pieces(mask)
    boxes = [_box(pieces == k + 1) for k in range(min(settings.boxes, int(pieces.max())))]
    points = _spread_points(pieces > 0, settings.points, settings.deep)
    return [*(Prompt(box) for box in boxes), *(Prompt(inside=[point]) for point in points)]


def second_prompt(levels: np.ndarray) -> Prompt:
    """Shown an answer of its own, with that answer's box and centre, SAM improves on it."""
    mask = without_specks(levels > 0)
    x, y = cv2.minMaxLoc(_depths(mask))[3]
    return Prompt(_box(mask), [(CELL * (x + 0.5), CELL * (y + 0.5))], hint=levels)


def _box(mask: np.ndarray) -> Box:
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    return CELL * x, CELL * y, CELL * (x + width), CELL * (y + height)


def _depths(mask: np.ndarray) -> np.ndarray:
    framed = cv2.copyMakeBorder(mask.view(np.uint8), 1, 1, 1, 1, cv2.BORDER_CONSTANT)
    return np.asarray(cv2.distanceTransform(framed, cv2.DIST_L2, 3))[1:-1, 1:-1]


def _spread_points(mask: np.ndarray, count: int, deep: float) -> list[Point]:
    """The deepest pixel, and then each time one that is far from all before and from the edge."""
    depths, (rows, columns) = _depths(mask)[mask], np.nonzero(mask)
    weights = np.sqrt(np.minimum(depths, deep * len(mask)))
    merits, gaps, points = depths, np.full(len(rows), np.inf), []
    for _ in range(min(count, len(rows))):
        k = merits.argmax()
        points.append((CELL * (columns[k] + 0.5), CELL * (rows[k] + 0.5)))
        gaps = np.minimum(gaps, np.hypot(rows - rows[k], columns - columns[k]))
        merits = gaps * weights
    return points
