"""One class's truth, image by image, from whichever kinds of file there are."""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cosegd.errors import CosegdError
from cosegd.evaluation.truth.catalogue import Truth, fold
from cosegd.evaluation.truth.choices import INSTANCES, Choice, is_meant
from cosegd.evaluation.truth.coco import CocoImage
from cosegd.evaluation.truth.legends import Legend, legends_in
from cosegd.evaluation.truth.masks import Reading, TruthMask, interpret, named_values
from cosegd.evaluation.truth.survey import Survey, survey
from cosegd.evaluation.truth.values import open_mask
from cosegd.evaluation.truth.vocabularies import VOID, canonical, listed, spellings
from cosegd.image.coco_masks import Rle, as_rle, decode, encode

Matches = dict[str, dict[tuple[str, str], Truth]]  # by kind of truth, then by class and path

_LEVELS_ABOVE = 2  # as from annotations/val to a data set's classes.json


class TrueObjects(NamedTuple):
    source: Truth
    mask: TruthMask
    instances: list[tuple[Rle, bool]] | None = None  # each with whether it is a crowd


def by_class(matches: Matches) -> dict[str, dict[str, dict[str, Truth]]]:
    """By class, kind and path."""
    found: dict[str, dict[str, dict[str, Truth]]] = defaultdict(lambda: defaultdict(dict))
    for kind, pairs in matches.items():
        for (label, path), truth in pairs.items():
            found[label][kind][path] = truth
    return found


def legend_finder(place: Path) -> Callable[[Path], list[Legend]]:
    """Gives the label files in and above a mask's folder, the nearest first."""
    place = Path(os.path.abspath(place))
    too_far = set(place.parents[_LEVELS_ABOVE:])
    in_folder = cache(legends_in)

    def near(file: Path) -> list[Legend]:
        folders = (f for f in Path(os.path.abspath(file)).parents if f not in too_far)
        return [legend for folder in folders for legend in in_folder(folder)]

    return near


@dataclass
class ClassTruth:
    label: str
    words: str | None
    truths: Mapping[str, dict[str, Truth]]  # by kind and path
    choice: Choice
    legends: Callable[[Path], list[Legend]]
    how: str = ""  # its masks have been read

    def __post_init__(self) -> None:
        self._masks, self._numbered = self.truths["mask"], self.truths["instances"]
        if self.choice.objects == (INSTANCES,) and not self._numbered:
            self._masks, self._numbered = {}, self._masks
        elif self.choice.named and not self._masks:
            self._masks, self._numbered = self._numbered, {}

    def objects(self, path: str) -> TrueObjects | None:
        """A mask counts before the union of instances, and a picture of instances before COCO."""
        found = None
        if truth := self._masks.get(path):
            found = TrueObjects(truth, self._reading.read(truth.files[0]))
            self.how = self._reading.how
        if truth := self._numbered.get(path):
            instances = self._from_numbers(truth, found)
        elif truth := self.truths["coco"].get(path):
            instances = self._from_coco(truth)
        else:
            return found
        if found:
            check_size(truth, instances.mask.inside.shape, found.mask.inside.shape, "its mask")
        return found._replace(instances=instances.instances) if found else instances

    def lacks(self, item: str) -> bool | None:
        """Whether none of the class's masks holds this value. None if it has no masks."""
        if not self._masks:
            return None
        names = named_values(self._survey, self.legends(self._survey.example))
        return not any(is_meant(item, value, names.get(value)) for value in self._survey.values)

    @property
    def values(self) -> list[str]:
        """Those of its masks, in words."""
        if not self._masks:
            return []
        names = named_values(self._survey, self.legends(self._survey.example))
        return [f"{v} ({names[v]})" if v in names else str(v) for v in self._survey.values]

    @cached_property
    def _survey(self) -> Survey:
        return survey(truth.files[0] for truth in self._masks.values())

    @cached_property
    def _reading(self) -> Reading:
        legends = self.legends(self._survey.example)
        return interpret(self._survey, self.label, self.words, legends, self.choice)

    def _from_numbers(self, truth: Truth, own: TrueObjects | None) -> TrueObjects:
        if not (own or self.choice.takes_all or fold(self.label) in truth.folders):
            raise CosegdError(
                f"{truth} numbers instances, and nothing says which are of {self.label}: give the "
                "folder that also holds the class masks, or take them all with --object instances"
            )
        file = open_mask(truth.files[0])
        numbers = {value.number for value in file.pixels}
        inside, scored = np.zeros((2, *file.numbers.shape), bool)
        scored, instances = ~scored, []
        for value in sorted(file.pixels):
            mask = file.numbers == value.number
            special = value.number == VOID and VOID - 1 not in numbers and len(numbers) > 1
            # VOC's 255 is the outline, and in grey it is a crowd, unless it is the only mark.
            outline = special and value.coding == "voc" and self.choice.ignore is None
            if outline or any(is_meant(item, value, None) for item in self.choice.ignored):
                scored &= ~mask
            elif not value.blank and _belongs(mask, own):
                inside |= mask
                instances.append((encode(mask), special and len(numbers) > 2))
        self.how = self.how or "each value is an instance"
        return TrueObjects(truth, TruthMask(inside, None if scored.all() else scored), instances)

    def _from_coco(self, truth: Truth) -> TrueObjects:
        image = truth.coco
        assert image
        inside, instances = np.zeros((image.height, image.width), bool), []
        for each in image.of(self._categories(image, truth)):
            try:
                if not each.segmentation:
                    raise ValueError("it has a box and no mask")
                rle = as_rle(each.segmentation, image.height, image.width)
            except ValueError as error:
                raise CosegdError(f"an annotation of {truth} cannot be used: {error}") from None
            inside |= decode(rle, image.height, image.width)
            instances.append((rle, each.crowd))
        return TrueObjects(truth, TruthMask(inside), instances)

    def _categories(self, image: CocoImage, truth: Truth) -> Collection[int | str]:
        names = image.categories
        if self.choice.takes_all:
            return names.keys()
        if self.choice.named:
            groups = [
                _called(names, {item}) or _numbered(names, item) for item in self.choice.named
            ]
        else:
            exact = [id for id, name in names.items() if name == self.label]
            groups = [exact or _called(names, spellings(self.label, self.words))]
        if not all(groups):
            raise CosegdError(
                f"{truth.files[0]} has the categories {listed(list(names.values()))}, and not "
                f"{listed(self.choice.named) or self.label}: name one with --object "
                f"{self.label}=NAME, or leave the class out with --classes"
            )
        return {id for group in groups for id in group}


def check_size(truth: Truth, found: tuple[int, ...], wanted: tuple[int, ...], other: str) -> None:
    if found != wanted:
        sizes = (f"{width}x{height}" for height, width in (found, wanted))
        turned = " upright, after its EXIF orientation" if wanted == found[::-1] else ""
        raise CosegdError(
            f"the truth mask {truth} is {next(sizes)}, and {other} {next(sizes)}{turned}"
        )


def _belongs(instance: np.ndarray, own: TrueObjects | None) -> bool:
    """Files of instances often number every class's, and then the class's mask tells which."""
    if own is None or own.mask.inside.shape != instance.shape:
        return True
    return bool(own.mask.inside[instance].mean() > 0.5)


def _called(names: Mapping[int | str, str], wanted: Collection[str]) -> list[int | str]:
    plain = set(map(canonical, wanted))
    return [id for id, name in names.items() if canonical(name) in plain]


def _numbered(names: Mapping[int | str, str], item: str) -> list[int | str]:
    return [id for id in names if str(id) == item]
