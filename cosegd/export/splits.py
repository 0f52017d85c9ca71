"""Which split each photograph goes to. Its content alone decides, and its copies follow it."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from PIL import Image
from sqlalchemy import func, select

from cosegd.errors import ImageError, SourceError, UsageError
from cosegd.image.decoding import decode
from cosegd.results.filters import conditions
from cosegd.results.result import Result
from cosegd.store.index import Index
from cosegd.store.schema import members, outcomes, snapshots

NAMES = ("train", "val", "test")
USUAL_SHARES = (0.8, 0.2)

_SIDE = 16  # of the thumbnails that are compared
# Between the thumbnails' gradients, scaled to unit length. Copies at a quarter of the size and
# JPEG quality 60 lay within 0.13 and 6 grey levels, and other photographs beyond 0.3.
_MOST_DISTANCE = 0.25
_MOST_LEVELS = 10
_SKETCH = 12  # dimensions of the random projection that finds candidates
_BLOCK = 4096


class Look(NamedTuple):
    hash: str
    pixels: int
    size: int = 0  # of the file
    thumbnail: bytes = bytes(_SIDE**2)


def shares_of(split: str | Sequence[float]) -> tuple[float, ...]:
    """They add up to 1. Percentages do as well."""
    try:
        shares = [float(each) for each in (split.split(",") if isinstance(split, str) else split)]
    except (TypeError, ValueError):
        shares = []
    total = sum(shares)
    whole = any(math.isclose(total, each, rel_tol=0.011) for each in (1, 100))
    if not (whole and len(shares) <= len(NAMES) and min(shares) >= 0 and shares[0]):
        raise UsageError(
            "--split takes the shares of train, val and perhaps test, which add up to 1, as in "
            f"0.8,0.2: not {split}"
        )
    return tuple(share / total for share in shares)


def look(result: Result) -> Look:
    """An image that cannot be read looks like no other. It fails when it is written."""
    pixels = result.width * result.height
    try:
        data = result.read_bytes()
        grey = Image.fromarray(decode(data, 8 * _SIDE).rgb).convert("L")
    except (SourceError, ImageError):
        return Look(result.hash, pixels)
    thumbnail = grey.resize((_SIDE, _SIDE), Image.Resampling.BILINEAR)
    return Look(result.hash, pixels, len(data), thumbnail.tobytes())


def assign(index: Index, looks: Sequence[Look], shares: Sequence[float]) -> list[str]:
    """Each photograph's split, by the hash of its original."""
    bounds = list(accumulate(shares[:-1]))
    places = (int(looks[n].hash[:12], 16) / 16**12 for n in _originals(index, looks))
    return [NAMES[bisect_right(bounds, place)] for place in places]


def _originals(index: Index, looks: Sequence[Look]) -> list[int]:
    """Among copies it is the one that the store has had longest, so that a new one moves none."""
    from scipy.spatial import KDTree

    thumbnails = np.frombuffer(b"".join(each.thumbnail for each in looks), np.uint8)
    thumbnails = thumbnails.reshape(-1, _SIDE, _SIDE)
    projection = np.random.default_rng(0).normal(size=(2 * _SIDE * (_SIDE - 1), _SKETCH))
    blocks = (thumbnails[start : start + _BLOCK] for start in range(0, len(looks), _BLOCK))
    sketches = np.vstack([_gradients(block) @ projection for block in blocks]) / _SKETCH**0.5
    # Equal thumbnails would make the search quadratic, and a flat one says nothing.
    distinct, place_of = np.unique(sketches, axis=0, return_inverse=True)
    tree = KDTree(distinct)
    near = tree.query(distinct, [2], distance_upper_bound=_MOST_DISTANCE, workers=-1)[0][:, 0]
    suspect = (np.isfinite(near) | (np.bincount(place_of) > 1)) & distinct.any(axis=1)
    suspects = np.flatnonzero(suspect[place_of])

    numbers: list[int] = suspects.tolist()
    first_run = _first_runs(index, [looks[n].hash for n in numbers]) if numbers else {}
    originals, free = np.arange(len(looks)), np.ones(len(looks), bool)
    tree = KDTree(sketches[suspects])
    for number in sorted(numbers, key=lambda n: _rank(looks[n], first_run)):
        if free[number]:
            close = suspects[tree.query_ball_point(sketches[number], _MOST_DISTANCE)]
            copies = _copies(thumbnails, number, close[free[close]])
            originals[copies], free[copies] = number, False
    return originals.tolist()


def _rank(each: Look, first_run: dict[str, int]) -> tuple[int, int, int, str]:
    """Ties go by other digits than the split does, or originals would all be in train."""
    return first_run.get(each.hash, 0), -each.pixels, -each.size, each.hash[::-1]


def _copies(thumbnails: np.ndarray, number: int, candidates: np.ndarray) -> np.ndarray:
    own = thumbnails[[number]]
    differences = np.abs(thumbnails[candidates].astype(np.int16) - own).max(axis=(1, 2))
    candidates = candidates[differences <= _MOST_LEVELS]
    distances = np.linalg.norm(_gradients(thumbnails[candidates]) - _gradients(own), axis=1)
    return candidates[distances <= _MOST_DISTANCE]


def _gradients(thumbnails: np.ndarray) -> np.ndarray:
    levels = thumbnails.astype(np.float32)
    both = np.hstack([np.diff(levels, axis=axis).reshape(len(levels), -1) for axis in (1, 2)])
    return both / np.maximum(np.linalg.norm(both, axis=1, keepdims=True), 1)


def _first_runs(index: Index, hashes: list[str]) -> dict[str, int]:
    query = select(outcomes.c.hash, func.min(snapshots.c.run_id))
    query = query.select_from(members.join(outcomes).join(snapshots))
    rows = index.rows(query.where(*conditions({"hash": hashes})).group_by(outcomes.c.hash))
    return dict[str, int](rows)
