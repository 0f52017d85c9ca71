"""What an export's list says of each image, so that an edited mask can be told from our own."""

import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cosegd.markers import EXPORT_LIST
from cosegd.results.result import Result

_FACTS = ("label", "path", "source", "orientation", "confidence", "present", "hash")


class WrittenMask(NamedTuple):
    """One class's mask of one photograph, as an export wrote it."""

    label: str
    path: str
    hash: str  # of the photograph
    digest: str  # of the mask, by `mask_digest`
    instances: str | None = None  # of the numbered instances, in the formats that keep them apart
    file_name: str | None = None  # of its image in COCO's JSON


def mask_digest(values: np.ndarray) -> str:
    """Of the pixels of a boolean mask or of numbered instances, however a file encodes them."""
    packed = np.packbits(values) if values.dtype == bool else values.astype("<u2")
    return hashlib.sha256(repr(values.shape).encode() + packed.tobytes()).hexdigest()[:16]


def facts(result: Result) -> dict[str, Any]:
    return {name: getattr(result, name) for name in _FACTS}


def written(
    result: Result, mask: np.ndarray, numbered: np.ndarray | None = None, name: str | None = None
) -> WrittenMask:
    instances = None if numbered is None else mask_digest(numbered)
    return WrittenMask(result.label, result.path, result.hash, mask_digest(mask), instances, name)


def written_masks(folder: Path) -> Iterator[tuple[str, WrittenMask]]:
    """Each mask of the export in `folder`, with the file that holds it."""
    with open(folder / EXPORT_LIST, "rb") as lines:
        for line in lines:
            if line.endswith(b"\n") and b'"masks": [' in line:  # a kill may cut the last one
                entry = json.loads(line)
                yield from ((entry["file"], WrittenMask(*each)) for each in entry.get("masks", ()))
