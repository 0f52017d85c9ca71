"""A mask that someone hands in, before we know whose it is."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cosegd.errors import UsageError
from cosegd.results.result import Result
from cosegd.text import printable


@dataclass(frozen=True)
class Receipt:
    """What an export recorded of the mask that it wrote for an image."""

    digest: str
    instances: str | None
    polygons: bool = False


@dataclass(frozen=True)
class Given:
    name: str  # for messages
    result: Result
    read: Callable[[], np.ndarray]  # boolean, or numbered instances; it must pickle
    receipt: Receipt | None = None
    coco: bool = False
    polygons: bool = False  # whether it has any, and likewise
    run_lengths: bool = False
    unannotated: bool = False  # COCO lists the image, and no object in it
    drawn: bool = False  # its export held nothing but people's masks


def check_size(name: str, shape: tuple[object, ...], result: Result) -> None:
    height, width = shape
    if (width, height) != (result.width, result.height):
        turned = (height, width) == (result.width, result.height) and result.orientation > 4
        raise UsageError(
            f"{name} is {width}x{height}, and the image {full_name(result)} is "
            f"{result.width}x{result.height}"
            + (" once its EXIF orientation is applied: draw on it upright" if turned else "")
        )


def full_name(result: Result) -> str:
    return printable(f"{result.label}/{result.path}")
