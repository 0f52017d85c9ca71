"""Masks in COCO's instance format, as we and annotation tools write it."""

import json
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cosegd.corrections.finding import Finder, the_one
from cosegd.corrections.given import Given, Receipt, check_size
from cosegd.corrections.receipts import ExportList
from cosegd.errors import UsageError
from cosegd.evaluation.truth.boxes import read_limited
from cosegd.evaluation.truth.coco import MAX_JSON_BYTES
from cosegd.export.listing import WrittenMask
from cosegd.image.coco_masks import decode
from cosegd.results.result import Result
from cosegd.sources.names import is_hidden

_Entry = dict[str, Any]
_KEYS = ("images", "annotations", "categories")


def coco_files(folder: Path) -> list[Path]:
    """Where we, CVAT and Label Studio put them."""
    patterns = "annotations.json", "result.json", "instances_*.json", "annotations/*.json"
    found = (file for pattern in patterns for file in sorted(folder.glob(pattern)))
    return [file for file in found if not is_hidden(file.name)]


def given_coco(file: Path, export: ExportList, finder: Finder) -> list[Given]:
    try:
        whole = json.loads(read_limited(file, MAX_JSON_BYTES))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{file} is neither a folder of PNGs nor COCO JSON: {error}") from None
    if not isinstance(whole, dict) or not all(isinstance(whole.get(key), list) for key in _KEYS):
        raise UsageError(f"{file} is not in COCO's format, with its lists {', '.join(_KEYS)}")
    try:
        return list(_Reader(file, export, finder).each(whole))
    except UsageError:
        raise
    except (KeyError, TypeError, ValueError, OverflowError, AttributeError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise UsageError(f"{file} is not in COCO's instance format: {cause}") from None


class _Reader:
    def __init__(self, file: Path, export: ExportList, finder: Finder) -> None:
        self._file, self._export, self._finder = file, export, finder
        self._by_name = defaultdict(list)
        for _, mask in export.masks:
            self._by_name[mask.file_name].append(mask)
        self._by_image = {(mask.label, mask.hash): mask for _, mask in export.masks}

    def each(self, whole: _Entry) -> Iterator[Given]:
        names = {category["id"]: str(category["name"]) for category in whole["categories"]}
        objects: dict[Any, dict[str, list[_Entry]]] = {each["id"]: {} for each in whole["images"]}
        if len(objects) < len(whole["images"]):
            raise UsageError(f"{self._file}: two images have the same id")
        for annotation in whole["annotations"]:
            if annotation["image_id"] not in objects or annotation["category_id"] not in names:
                raise UsageError(
                    f"{self._file}: annotation {annotation.get('id')} is of an image or a category "
                    "that the file does not list"
                )
            category = names[annotation["category_id"]]
            objects[annotation["image_id"]].setdefault(category, []).append(annotation)
        for image in whole["images"]:
            yield from self._of_image(image, objects[image["id"]])

    def _of_image(self, image: _Entry, objects: dict[str, list[_Entry]]) -> Iterator[Given]:
        name, finder = str(image["file_name"]), self._finder
        what = f"{self._file}: the mask of {name}"
        written = self._by_name.get(name) or _own_entries(image)
        known = {m.label: finder.by_content(m.label, m.hash, m.path) for m in written}
        named = [each for each in known.values() if each] if written else finder.by_file_name(name)
        if written and not named and objects:
            raise UsageError(f"{what} is of an image that has changed, or has left the store")
        annotated: dict[Result, list[_Entry]] = defaultdict(list)
        for category, annotations in objects.items():
            result = known.get(category) or self._of_category(category, named, what)
            annotated[result] += annotations
        # A name alone may be that of other photographs, in other classes.
        if written or (len(named) == 1 and not objects):
            for result in named:
                annotated.setdefault(result, [])
        own = {known[mask.label]: mask for mask in written}
        for result, annotations in annotated.items():
            if image.get("width") and image.get("height"):  # Label Studio may not know them
                check_size(what, (int(image["height"]), int(image["width"])), result)
            mask = own.get(result) or self._by_image.get((result.label, result.hash))
            receipt: Receipt | None = self._export.receipt(mask) if mask else None
            shapes = [(each.get("id"), each.get("segmentation")) for each in annotations]
            yield Given(
                what,
                result,
                partial(_painted, shapes, result.height, result.width, what),
                receipt,
                coco=True,
                polygons=any(not isinstance(shape, dict) for _, shape in shapes),
                run_lengths=any(isinstance(shape, dict) for _, shape in shapes),
                unannotated=not shapes,
            )

    def _of_category(self, category: str, named: list[Result], what: str) -> Result:
        finder = self._finder
        if (label := finder.label(category)) is None:
            raise UsageError(
                f"{what} has a category that is unknown: {finder.unknown_class(category)}"
            )
        if own := [result for result in named if result.label == label]:
            return the_one(own, what)
        copies = [each for result in named if (each := finder.by_content(label, result.hash))]
        return the_one(copies, f"{what}, in the category {category},")


def _own_entries(image: _Entry) -> list[WrittenMask]:
    """Our exports note in each image what they wrote. Other tools drop that."""
    masks = image.get("masks") if "hash" in image else None
    return [WrittenMask(m["label"], m["path"], image["hash"], m["digest"]) for m in masks or ()]


def _painted(shapes: list[tuple[Any, Any]], height: int, width: int, what: str) -> np.ndarray:
    """An instance for each annotation. Where they overlap, the smaller one has the pixels."""
    numbered = np.zeros((height, width), np.min_scalar_type(len(shapes)))
    areas = np.full(len(shapes) + 1, numbered.size + 1)
    for number, (id, shape) in enumerate(shapes, 1):
        if not shape:
            raise UsageError(f"{what}: annotation {id} is a box or a point, and has no outline")
        try:
            mask = decode(shape, height, width)
        except ValueError as error:
            raise UsageError(f"{what}: annotation {id} cannot be read: {error}") from None
        below = numbered[mask]
        areas[number] = len(below)
        numbered[mask] = np.where(areas[below] >= len(below), number, below)
    return numbered
