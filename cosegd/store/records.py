"""Outcomes on their way to the index. Workers import this, and so it needs no SQL."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from cosegd.image.pieces import numbered_pieces
from cosegd.store.maps import encode_map


class Record(NamedTuple):
    """An outcome as a worker sends it: small, and ready for the index."""

    columns: dict[str, Any]
    maps: dict[str, bytes]


def measures(maps: Mapping[str, np.ndarray], instances: int | None = None) -> dict[str, object]:
    """The columns that describe the maps "mask" and "instances". Their count may be given."""
    found: dict[str, object] = dict.fromkeys(("area", "x0", "y0", "x1", "y1", "instances"))
    if "mask" in maps:
        mask = maps["mask"]
        if instances is None:
            numbered = maps["instances"] if "instances" in maps else numbered_pieces(mask)
            instances = int(numbered.max())
        found |= {"area": int(np.count_nonzero(mask)), "instances": instances}
        for axis, name in enumerate("xy"):
            if len(used := np.flatnonzero(mask.any(axis=axis))):
                found |= {f"{name}0": int(used[0]), f"{name}1": int(used[-1]) + 1}
    return found


def record(
    images: Mapping[str, np.ndarray],
    confidence: float | None,
    present: bool,
    orientation: int,
    scores: Sequence[float] | None = None,
) -> Record:
    height, width = next(iter(images.values())).shape
    columns = {
        "height": height,
        "width": width,
        "orientation": orientation,
        "confidence": None if confidence is None else float(confidence),
        "present": bool(present),
        "scores": None if scores is None else [float(score) for score in scores],
        **measures(images),
    }
    return Record(columns, {name: encode_map(values) for name, values in images.items()})
