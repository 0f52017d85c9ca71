"""The band along a mask's outline, in tiles, so that an edge costs its length and not its area."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np

Window = tuple[slice, slice]


class Tile(NamedTuple):
    wide: Window  # of the image: the tile, and a margin to read from
    own: Window  # of the image: the tile alone
    inner: Window  # the same within `wide`


def outline_tiles(values: np.ndarray, side: int, reach: int, margin: int) -> Iterator[Tile]:
    """The tiles of a uint8 map that have more than one value within `reach` pixels of them."""
    x, y, width, height = cv2.boundingRect(values)
    rows, columns = values.shape
    tops = range(max(0, y - reach), min(rows, y + height + reach), side)
    lefts = range(max(0, x - reach), min(columns, x + width + reach), side)
    for top, left in product(tops, lefts):
        near = values[_around(top, side, reach), _around(left, side, reach)]
        if near.min() != near.max():
            down, across = _around(top, side, margin), _around(left, side, margin)
            yield Tile(
                (down, across),
                (_around(top, side), _around(left, side)),
                (_around(top - down.start, side), _around(left - across.start, side)),
            )


def _around(start: int, side: int, margin: int = 0) -> slice:
    return slice(max(0, start - margin), start + side + margin)
