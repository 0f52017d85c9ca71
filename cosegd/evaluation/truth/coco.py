"""Truth in COCO's instance format."""

import json
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from cosegd.errors import CosegdError
from cosegd.evaluation.truth.boxes import Annotation, read_limited

MAX_JSON_BYTES = 1 << 30  # COCO's own training file has 450 MB


class CocoObject(NamedTuple):
    category: int | str  # its id
    segmentation: Any
    box: Any  # x, y, width and height
    crowd: bool


@dataclass(frozen=True)
class CocoImage:
    file_name: str
    width: int
    height: int
    hash: str | None  # in our own exports
    categories: dict[int | str, str]  # the whole file's
    has_masks: bool  # whether the whole file has any
    objects: list[CocoObject] = field(default_factory=list)

    def of(self, categories: Collection[int | str]) -> list[CocoObject]:
        return [each for each in self.objects if each.category in categories]

    def boxes(self) -> Annotation | None:
        """Where the file has nothing but boxes."""
        if self.has_masks:
            return None
        found = tuple(
            (self.categories[each.category], (x, y, x + width, y + height))
            for each in self.objects
            for x, y, width, height in [each.box]
        )
        return Annotation(found, (self.width, self.height), only_named=True)


def read_coco(file: Path) -> list[CocoImage]:
    """No images if it is another kind of JSON."""
    data = read_limited(file, MAX_JSON_BYTES)
    try:
        whole = json.loads(data)
    except (ValueError, RecursionError) as error:
        if b'"annotations"' not in data and b'"images"' not in data:
            return []
        raise CosegdError(f"the truth {file} cannot be read: {error}") from None
    if not isinstance(whole, dict) or not whole.keys() >= {"images", "annotations", "categories"}:
        return []
    try:
        return _images(whole)
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise CosegdError(f"the truth {file} is not in COCO's instance format: {cause}") from None


def _images(whole: dict[str, Any]) -> list[CocoImage]:
    names = {category["id"]: str(category["name"]) for category in whole["categories"]}
    has_masks = any(each.get("segmentation") for each in whole["annotations"])
    images = {
        each["id"]: CocoImage(
            str(each["file_name"]),
            int(each["width"]),
            int(each["height"]),
            each.get("hash"),
            names,
            has_masks,
        )
        for each in whole["images"]
    }
    for each in whole["annotations"]:
        if each["image_id"] not in images or each["category_id"] not in names:
            raise ValueError(f"annotation {each.get('id')} is of an unlisted image or category")
        box = None
        if not has_masks:
            x, y, width, height = map(float, each["bbox"])
            box = x, y, width, height
        images[each["image_id"]].objects.append(
            CocoObject(
                each["category_id"], each.get("segmentation"), box, bool(each.get("iscrowd"))
            )
        )
    return list(images.values())
