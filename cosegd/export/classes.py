"""Classes as numbers, and masks of those numbers."""

import json
from collections.abc import Collection, Mapping

import numpy as np

from cosegd.errors import UsageError
from cosegd.export.listing import WrittenMask, written
from cosegd.export.samples import Sample

CLASS_LIST = "classes.json"
IGNORED = 255  # the index that trainers leave out of the loss


def numbered(labels: Collection[str]) -> dict[str, int]:
    return {label: number for number, label in enumerate(labels, 1)}


def indexed(labels: Collection[str]) -> dict[str, int]:
    """As `numbered`, but no class gets the ignored index."""
    if len(labels) >= np.iinfo(np.uint16).max:
        raise UsageError(f"a PNG cannot tell {len(labels):,} classes apart: use the format png")
    return {label: n + (n >= IGNORED) for label, n in numbered(labels).items()}


def title(label: str, words: str | None) -> str:
    """A synset as ImageNet's own list has it: "n01440764 tench, Tinca tinca"."""
    return f"{label} {words}" if words else label


def class_list(classes: Mapping[str, str | None], numbers: Mapping[str, int]) -> bytes:
    names = ["background", *["ignore"] * max(numbers.values())]
    for label, number in numbers.items():
        names[number] = title(label, classes[label])
    return json.dumps(names, indent=0).encode()


def index_mask(sample: Sample, classes: int, guess: bool) -> tuple[np.ndarray, list[WrittenMask]]:
    """A pixel goes to the surest class that claims it, and is ignored if two are as sure.

    The object of a class that is not exported is ignored too, since it is not background.
    """
    shape = sample.first.height, sample.first.width
    indices = np.zeros(shape, np.uint8 if classes < IGNORED else np.uint16)
    for other in sample.others:
        indices[other.mask] = IGNORED
    claims = zip(sample.results, sample.numbers, strict=True)
    as_sure, last = np.zeros(shape, bool), None
    for result, number in sorted(claims, key=lambda claim: claim[0].confidence or 0):
        if result.confidence != last:
            as_sure[:], last = False, result.confidence
        mask = result.shown(guess)
        indices[mask] = number
        indices[mask & as_sure] = IGNORED
        as_sure |= mask
    pairs = zip(sample.results, sample.numbers, strict=True)
    return indices, [written(result, indices == number) for result, number in pairs]
