"""Which values of a class's truth masks are its object. What is not clear is never guessed."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cosegd.errors import CosegdError
from cosegd.evaluation.truth.choices import Choice, is_meant
from cosegd.evaluation.truth.legends import Legend
from cosegd.evaluation.truth.survey import Survey, survey
from cosegd.evaluation.truth.values import Value, open_mask
from cosegd.evaluation.truth.vocabularies import (
    BACKGROUND,
    FOREGROUND,
    MSRC,
    UNSCORED,
    VOC,
    VOID,
    canonical,
    listed,
    spellings,
)

_MOST = 0.8  # of a class's masks hold its index, if they follow VOC or MSRC
_EXPLAINED = 0.9  # of the marked pixels have a name in the masks' own label file


class TruthMask(NamedTuple):
    inside: np.ndarray
    scored: np.ndarray | None = None  # None where every pixel counts


@dataclass(frozen=True)
class Reading:
    how: str  # in words, for the user to check
    objects: frozenset[Value]
    ignored: frozenset[Value] = frozenset()
    lone_value_is_object: bool = False  # in a file that is black and one other value

    def read(self, file: Path) -> TruthMask:
        mask = open_mask(file)
        marked = [value for value in mask.pixels if not value.blank]
        lone = self.lone_value_is_object and len(marked) == 1
        inside = mask.where(marked if lone else self.objects)
        if self.ignored.isdisjoint(mask.pixels):
            return TruthMask(inside)
        scored = ~mask.where(self.ignored)
        return TruthMask(inside & scored, scored)


def read_mask(file: Path, label: str) -> TruthMask:
    """The object of the class `label`, by what this one file shows."""
    return interpret(survey([file]), label).read(file)


def interpret(
    found: Survey,
    label: str,
    words: str | None = None,
    legends: Sequence[Legend] = (),
    choice: Choice = Choice(),  # noqa: B008
) -> Reading:
    """`legends` are the label files near the masks, the nearest first."""
    legend, names = _legend_of(found, legends)

    def meant(items: Collection[str]) -> frozenset[Value]:
        return frozenset(v for v in found.values for i in items if is_meant(i, v, names.get(v)))

    ignored = meant(choice.ignored)
    if choice.named:
        objects = meant(choice.named)
        usual = _unscored(found, names) - objects
        reading = Reading(f"the object is {listed(choice.named)}", objects, usual)
    elif legend:
        reading = _by_legend(found, legend, names, label, words, choice.takes_all)
    else:
        reading = _by_looks(found, label, legends, ignored, choice.takes_all)
    if choice.ignore is not None:
        reading = replace(reading, ignored=ignored)
    if reading.ignored:
        reading = replace(reading, how=f"{reading.how}; {_spelt(reading.ignored)} is not scored")
    return reading


def named_values(found: Survey, legends: Sequence[Legend]) -> Mapping[Value, str]:
    return _legend_of(found, legends)[1]


def _legend_of(found: Survey, legends: Sequence[Legend]) -> tuple[Legend | None, dict[Value, str]]:
    """The first that accounts for the masks' values, and its name for each."""
    marked = [value for value in found.values if not value.blank and value not in found.void]
    total = sum(found.pixels[value] for value in marked)
    for legend in legends:
        if not legend.is_of_masks and (found.is_graded or found.trimap):
            continue
        if not legend.is_of_masks and [value.number for value in marked] == [VOID]:
            continue
        by_colour = {entry.colour: entry.name for entry in legend.entries}
        by_index = _indices(legend, found)
        for names in (
            {v: by_colour[v.colour] for v in found.values if v.colour in by_colour},
            {v: by_index[v.number] for v in found.values if v.number in by_index},
        ):
            if total and sum(found.pixels[v] for v in marked if v in names) >= _EXPLAINED * total:
                return legend, names
    return None, {}


def _indices(legend: Legend, found: Survey) -> dict[int, str]:
    """A plain list counts from its background. With none, it may start at 0 or at 1."""
    if given := {e.number: e.name for e in legend.entries if e.number is not None}:
        return given
    names = [entry.name for entry in legend.entries]
    plain = [canonical(name) for name in names]
    for place, name in enumerate(plain[:2]):  # labelme's list begins with __ignore__, at -1
        if name in BACKGROUND:
            return dict(enumerate(names, -place if plain[0] == "ignore" else 0))
    reaches_the_last = len(names) > 1 and len(names) in found.numbers
    return dict(enumerate(names, 1)) if reaches_the_last or plain == list(VOC) else {}


def _unscored(found: Survey, names: Mapping[Value, str]) -> frozenset[Value]:
    if names:
        has_background = any(canonical(name) in BACKGROUND for name in names.values())
        unscored = {value for value, name in names.items() if canonical(name) in UNSCORED}
        # Where nothing else is called the background, a black "void" is.
        return found.void.difference(names) | {v for v in unscored if has_background or not v.blank}
    if found.trimap:
        return found.having(found.trimap[1])
    if found.is_graded:  # the band of a matting trimap, or where half of the annotators agree
        halfway = [n for n in found.numbers if abs(2 * n - found.numbers[-1]) <= 1]
        return found.having(*halfway) if len(found.numbers) == 3 else frozenset()
    return found.void


def _by_legend(
    found: Survey,
    legend: Legend,
    names: Mapping[Value, str],
    label: str,
    words: str | None,
    takes_all: bool,
) -> Reading:
    ignored = _unscored(found, names)
    # A classifier's list may count from 0, beside masks whose 0 is the background all the same.
    blank_is_class = legend.is_of_masks or not (takes_all or len(found.numbers) <= 2)
    things = {
        value: canonical(name)
        for value, name in names.items()
        if canonical(name) not in BACKGROUND | UNSCORED or (name == label and not value.blank)
        if blank_is_class or not value.blank
    }
    if takes_all:
        return Reading(f"the object is every class of {legend.file}", frozenset(things), ignored)
    for wanted in ({canonical(label)}, spellings(label, words), FOREGROUND):
        if objects := frozenset(value for value, name in things.items() if name in wanted):
            return Reading(
                f"the object is the class's own value in {legend.file}", objects, ignored - objects
            )
    held = listed([f"{name} ({value})" for value, name in names.items()])
    raise CosegdError(
        f"by {legend.file}, the truth masks of {label} hold {held}, and no object is {label}: name "
        f"it with --object {label}=VALUE, or leave the class out with --classes"
    )


def _by_looks(
    found: Survey,
    label: str,
    legends: Sequence[Legend],
    ignored: Collection[Value],
    takes_all: bool,
) -> Reading:
    unscored = _unscored(found, {})
    marked = frozenset(v for v in found.values if not v.blank and v not in {*unscored, *ignored})
    if found.trimap:
        inside = found.trimap[0]
        return Reading(f"the object is {inside}, as in a trimap", found.having(inside), unscored)
    name = canonical(label)
    # A label file that names the class, though not these values, rules out VOC's and MSRC's.
    doubts = [x.file for x in legends if any(canonical(e.name) == name for e in x.entries)]
    if not (takes_all or doubts) and (known := _by_vocabulary(found, name)):
        return known
    void_in_a_file = found.mixed_255 and found.void and any(v.coding == "voc" for v in found.void)
    other_class = void_in_a_file and name in VOC and not found.numbered
    binary = (found.most_values <= 1 or len(marked) == 1) and not other_class
    has_background = any(value.blank for value in found.values) or len(found.numbers) == 1
    if has_background and not (found.files > 2 and found.is_inverted):
        if found.is_graded:
            bright = frozenset(value for value in marked if 2 * value.number > found.numbers[-1])
            return Reading("the object is the brighter half of the greys", bright, unscored, True)
        if binary or takes_all:
            return Reading("the object is all that is not black", marked, unscored)
    advice = f"name it with --object {label}=VALUE, or a range such as 128-255"
    if has_background and not found.is_inverted:
        advice += "; --object any takes all that is not black"
    if has_background and found.numbered and not binary:
        advice += ", and --object instances does so for numbered instances"
    unclear = f" ({doubts[0]} does not fit them)" if doubts else ""
    raise CosegdError(
        f"the truth masks of {label}, such as {found.example}, hold the values "
        f"{_spelt(found.values)}, and nothing says which is {label}{unclear}: {advice}. "
        "--ignore VALUE leaves a border unscored"
    )


def _by_vocabulary(found: Survey, name: str) -> Reading | None:
    numbers = {value.number for value in found.values if not value.blank} - {VOID}
    codings = {value.coding for value in found.values if not value.blank}
    if not numbers or not codings <= {"voc", "grey"} or (found.numbered and len(numbers) > 1):
        return None
    commonest = max(map(found.files_with, numbers))
    fitting = []
    if "voc" in codings and not found.void and numbers <= set(MSRC.values()) and name in MSRC:
        fitting.append(("MSRC", MSRC[name]))
    if max(numbers) <= len(VOC) and name in VOC and not (fitting and found.like_msrc):
        fitting.append(("PASCAL VOC", VOC[name]))
    held = [pair for pair in fitting if found.files_with(pair[1]) >= _MOST * commonest]
    if len({number for _, number in held}) != 1 or (len(numbers) == 1 and not found.void):
        return None
    title, number = held[0]
    return Reading(f"the object is the class's value in {title}", found.having(number), found.void)


def _spelt(values: Iterable[Value]) -> str:
    return listed(list(dict.fromkeys(map(str, sorted(values)))), most=16)
