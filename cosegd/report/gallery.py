"""What the report shows of one class: its figures, and thumbnails of a sample."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cosegd.image.drawing import encode_jpeg, encode_png, layer
from cosegd.results.result import Result
from cosegd.results.view import Snapshot

THUMBNAIL_SIDE = 256
_BINS = 10


@dataclass(frozen=True)
class Figures:
    """Over all of a class's images, never the sample."""

    snapshot: Snapshot
    page: str
    images: int
    absent: int
    groups: int
    confidence: float | None  # the median
    histogram: list[int]  # of confidence, from 0 to 1


@dataclass(frozen=True)
class Card:
    result: Result
    width: int
    height: int
    photo: str  # data: URLs, so that a class is one file
    overlay: str
    trouble: str | None  # why there is no photograph


def figures(snapshot: Snapshot, page: str, results: Sequence[Result]) -> Figures:
    rated = [result.confidence for result in results if result.confidence is not None]
    return Figures(
        snapshot,
        page,
        images=len(results),
        absent=sum(not result.present for result in results),
        groups=len({result.group for result in results}),
        confidence=float(np.median(rated)) if rated else None,
        histogram=np.histogram(rated, _BINS, (0, 1))[0].tolist(),
    )


def sample(results: Sequence[Result], most: int) -> list[Result]:
    """Evenly spaced from the most confident to the least, so it flatters nothing."""
    ranked = sorted(results, key=lambda result: -(result.confidence or 0))
    places = np.linspace(0, len(ranked) - 1, min(most, len(ranked)))
    return [ranked[round(place)] for place in places]


def card(result: Result) -> Card:
    """An absent image shows its best guess, which is what a reader has to judge."""
    rgb, trouble = result.preview(THUMBNAIL_SIDE)
    photo = _data_url("jpeg", encode_jpeg(rgb, 75))
    overlay = _data_url("png", encode_png(layer(result.shown(guess=True), rgb.shape)))
    return Card(result, rgb.shape[1], rgb.shape[0], photo, overlay, trouble)


def _data_url(subtype: str, data: bytes) -> str:
    return f"data:image/{subtype};base64,{base64.b64encode(data).decode()}"
