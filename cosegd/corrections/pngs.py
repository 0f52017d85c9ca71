"""Masks as DIR/<class>/<stem>.png."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from cosegd.corrections.finding import Finder, the_one
from cosegd.corrections.given import Given, check_size
from cosegd.corrections.receipts import ExportList
from cosegd.errors import CosegdError, UsageError
from cosegd.evaluation.truth.values import Value, open_mask
from cosegd.export.listing import mask_digest
from cosegd.results.result import Result
from cosegd.sources.names import is_hidden, is_image

_MOST_FLAT_LEVELS = 16  # more grey levels than these are a soft edge
_BRIGHT = 128


def mask_files(folder: Path) -> list[str]:
    """Every image in it, so that none is passed over in silence."""
    found = []
    for parent, folders, files in os.walk(folder, onerror=_raise, followlinks=True):
        folders[:] = [name for name in folders if not is_hidden(name)]
        shown = (name for name in files if is_image(name) and not is_hidden(name))
        found += [Path(parent, name).relative_to(folder).as_posix() for name in shown]
    return sorted(found)


def _raise(error: OSError) -> None:
    raise error


def given_pngs(folder: Path, export: ExportList, finder: Finder) -> Iterator[Given]:
    written = dict(export.masks)
    for name in mask_files(folder):
        file, entry = folder / name, written.get(name)
        if file.suffix.lower() != ".png":
            raise UsageError(f"{file} is no PNG: save it as one, or move it out of the folder")
        if entry and (found := finder.by_content(entry.label, entry.hash, entry.path)):
            result = found
        elif entry:
            if entry.digest == _digest(file) and not export.all_drawn:
                continue  # nobody touched it, and its image has left the store
            raise UsageError(f"{file} is of an image that has changed, or has left the store")
        else:
            result = _by_name(file, name, finder)
        numbered = export.header.get("format") == "instances" or bool(entry and entry.instances)
        receipt = export.receipt(entry) if entry else None
        yield Given(str(file), result, partial(_read, file, result, numbered), receipt)


def _by_name(file: Path, name: str, finder: Finder) -> Result:
    places = list(finder.in_classes(name[: -len(".png")]))
    if not places:
        folder, slash, _ = name.partition("/")
        why = finder.unknown_class(folder) if slash else "it is in no class's folder"
        raise UsageError(f"{file} is not named <class>/<stem>.png: {why}")
    return the_one([each for images, stem in places for each in images.with_stem(stem)], str(file))


def _digest(file: Path) -> str:
    return mask_digest(read_png(file, numbered=True) > 0)


def _read(file: Path, result: Result, numbered: bool) -> np.ndarray:
    values = read_png(file, numbered=numbered)
    check_size(str(file), values.shape, result)
    return values


def read_png(file: Path, *, numbered: bool = False) -> np.ndarray:
    """Boolean, or numbered instances. `numbered` says that an export wrote it as instances."""
    try:
        opened = open_mask(file)
    except CosegdError as error:
        raise UsageError(str(error).removeprefix("the truth mask ")) from None
    objects = sorted(value for value in opened.pixels if not value.blank)
    if len(objects) <= 1 and not numbered:
        return opened.where(objects)
    numbers = [value.number for value in objects]
    if objects and not numbered:
        grey, peak = objects[0].coding == "grey", numbers[-1]
        if grey and peak >= _BRIGHT:
            dim = [number for number in numbers if 2 * number <= peak]
            if len(numbers) > _MOST_FLAT_LEVELS or not _flat(opened.numbers, dim):
                return opened.numbers > peak // 2
            raise _unclear(file, objects)
        soft = objects[0].coding == "colour" and _flat(opened.numbers, numbers) != numbers
        if soft or (len(objects) == len(opened.pixels) and not grey):
            raise _unclear(file, objects)
    instances = np.zeros(opened.numbers.shape, np.min_scalar_type(len(numbers)))
    inside = opened.where(objects)
    instances[inside] = np.searchsorted(numbers, opened.numbers[inside]) + 1
    return instances


def _flat(image: np.ndarray, numbers: list[int]) -> list[int]:
    """Those that fill an area, as the levels of a soft edge do not."""
    square = np.ones((3, 3), np.uint8)
    return [n for n in numbers if cv2.erode((image == n).view(np.uint8), square).any()]


def _unclear(file: Path, values: list[Value]) -> UsageError:
    return UsageError(
        f"{file} holds the values {', '.join(map(str, values[:8]))}, and it is not clear which are "
        "the object: save it as 0 and 255, or as 0 and each instance's number from 1"
    )
