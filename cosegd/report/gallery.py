"""What the report shows of one class: its figures, and thumbnails of a sample."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cosegd.image.drawing import encode_jpeg
from cosegd.report.outlines import overlay_of
from cosegd.results.result import Result
from cosegd.results.view import Snapshot

_BINS = 10


@dataclass(frozen=True)
class Figures:
    """Over all of a class's images, never the sample."""

    snapshot: Snapshot
    page: str
    images: int
    absent: int
    corrected: int
    rejected: int  # and so not among the images
    groups: int
    confidence: float | None  # the median
    histogram: list[int]  # of confidence, from 0 to 1


@dataclass(frozen=True)
class Card:
    width: int
    height: int
    photo: str  # data: URLs, so that a class is one file
    overlay: str
    trouble: str | None  # why there is no photograph
    instances: int
    mark: str


def figures(snapshot: Snapshot, page: str, results: Sequence[Result], rejected: int) -> Figures:
    rated = [result.confidence for result in results if result.confidence is not None]
    return Figures(
        snapshot,
        page,
        images=len(results),
        absent=sum(not result.present for result in results),
        corrected=sum(result.corrected for result in results),
        rejected=rejected,
        groups=len({result.group for result in results}),
        confidence=float(np.median(rated)) if rated else None,
        histogram=np.histogram(rated, _BINS, (0, 1))[0].tolist(),
    )


def sample(results: Sequence[Result], most: int) -> list[Result]:
    """Evenly spaced from the most confident to the least, so it flatters nothing."""
    ranked = sorted(results, key=lambda result: -(result.confidence or 0))
    places = np.linspace(0, len(ranked) - 1, min(most, len(ranked)))
    return [ranked[round(place)] for place in places]


def mark(result: Result) -> str:
    """What a card's badge says."""
    marks = {
        "rejected": result.rejected,
        "corrected": result.corrected,
        "accepted": result.checked,
        "absent": not result.present,
    }
    return next((word for word, holds in marks.items() if holds), "")


def card(task: tuple[Result, int]) -> Card:
    """Of an image, and the long side of its picture."""
    result, side = task
    rgb, trouble = result.preview(side)
    drawn, instances = overlay_of(result, rgb.shape)
    photo, overlay = _data_url("jpeg", encode_jpeg(rgb, 75)), _data_url("svg+xml", drawn.encode())
    return Card(rgb.shape[1], rgb.shape[0], photo, overlay, trouble, instances, mark(result))


def _data_url(subtype: str, data: bytes) -> str:
    return f"data:image/{subtype};base64,{base64.b64encode(data).decode()}"
