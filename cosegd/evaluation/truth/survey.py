"""What a class's truth masks hold, taken together. One file seldom shows what its values mean."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from cosegd.evaluation.truth.values import MaskFile, Value, looks_like_msrc, open_mask
from cosegd.evaluation.truth.vocabularies import VOID

_SMALL = 64  # values below this are indices, and too dark to be meant as shades
_BRIGHT = 200
_MOST_LEVELS = 16  # that are told apart where they meet
_RARELY = 0.25


@dataclass
class Survey:
    example: Path  # a file with the most values
    files: int = 0
    most_values: int = 0  # in one file, apart from the blank one
    holders: Counter[Value] = field(default_factory=Counter)  # files that have each value
    pixels: Counter[Value] = field(default_factory=Counter)
    frame: Counter[int] = field(default_factory=Counter)  # pixels on the images' edges, by number
    contacts: Counter[tuple[int, int]] = field(default_factory=Counter)  # neighbours, lower first
    shades: int = 0  # pixels that are neither black nor their file's brightest
    flat_shades: int = 0  # those of them that equal their four neighbours
    numbered: bool = True  # every file's values run 1, 2, 3 with no gap
    mixed_255: bool = False  # some file has 255 beside another value that is not blank
    like_msrc: bool = True

    @cached_property
    def values(self) -> list[Value]:
        return sorted(self.holders)

    @cached_property
    def numbers(self) -> list[int]:
        return sorted({value.number for value in self.holders})

    @cached_property
    def is_grey(self) -> bool:
        return all(value.coding == "grey" for value in self.holders)

    def having(self, *numbers: int) -> frozenset[Value]:
        return frozenset(value for value in self.holders if value.number in numbers)

    def files_with(self, number: int) -> int:
        return sum(self.holders[value] for value in self.having(number))

    def area(self, number: int) -> int:
        return sum(self.pixels[value] for value in self.having(number))

    @cached_property
    def void(self) -> frozenset[Value]:
        """255, where it stands beside indices. In a scale of greys it is the brightest instead."""
        others = [number for number in self.numbers if number != VOID]
        indices = max(others, default=0) < _SMALL or min(np.diff(others), default=VOID) < 4
        return frozenset(
            value
            for value in self.having(VOID)
            if value.coding == "voc"
            or (value.coding != "colour" and self.mixed_255 and indices and not self.is_graded)
        )

    @cached_property
    def is_graded(self) -> bool:
        """Whether grey says how much of the object is there: a soft edge, or annotators' votes."""
        numbers = self.numbers
        if not self.is_grey or self.most_values < 2 or numbers[-1] < _BRIGHT:
            return False
        thin = self.flat_shades < _RARELY * self.shades
        if self.most_values > _MOST_LEVELS:  # label maps with so many values end far below 255
            return thin or numbers[-2] > 0.9 * numbers[-1]
        if thin or numbers[-2] < _SMALL:
            return numbers[-2] >= _SMALL
        # Wide bands of grey: each must lie around the next, and all be smaller than the core.
        rank = {number: place for place, number in enumerate(numbers)}
        steps = sum(n for (low, high), n in self.contacts.items() if rank[high] == rank[low] + 1)
        core = sum(n for (_, high), n in self.contacts.items() if high == numbers[-1])
        return (
            numbers[0] == 0
            and 2 * steps > self.contacts.total()
            and self.contacts[0, numbers[-1]] < _RARELY * core
            and self.shades < self.area(numbers[-1])
        )

    @cached_property
    def trimap(self) -> tuple[int, int] | None:
        """The object and the border, if the last of three indices lies between the other two."""
        if self.numbers not in ([0, 1, 2], [1, 2, 3]):
            return None
        *sides, border = self.numbers
        inside, outside = sorted(sides, key=self.frame.__getitem__)
        touching = min(self.contacts[side, border] for side in sides)
        between = self.contacts[sides[0], sides[1]] < _RARELY * touching
        clear = 2 * self.frame[inside] < self.frame[outside]
        return (inside, border) if between and clear else None

    @cached_property
    def is_inverted(self) -> bool:
        """Whether the blank value keeps off the images' edges, as an object does."""
        blank = {value.number for value in self.holders if value.blank}
        on_frame = sum(self.frame[number] for number in blank) / self.frame.total()
        overall = sum(map(self.area, blank)) / self.pixels.total()
        return on_frame < min(0.2, overall / 2)


def survey(files: Iterable[Path]) -> Survey:
    """Of one file or more."""
    found = None
    for file in files:
        found = found or Survey(file)
        _add(found, file, open_mask(file))
    assert found
    return found


def _add(found: Survey, file: Path, mask: MaskFile) -> None:
    numbers = mask.numbers
    marked = sorted(value.number for value in mask.pixels if not value.blank)
    found.files += 1
    found.holders.update(mask.pixels.keys())
    found.pixels.update(mask.pixels)
    edges = np.concatenate([numbers[[0, -1]].ravel(), numbers[:, [0, -1]].ravel()])
    found.frame.update(edges.tolist())
    found.like_msrc &= looks_like_msrc(file)
    found.numbered &= all(number in (place, VOID) for place, number in enumerate(marked, 1))
    if len(marked) > found.most_values:
        found.example, found.most_values = file, len(marked)
    if len(marked) < 2:
        return
    found.mixed_255 |= VOID in marked
    flat = np.ones(numbers.shape, bool)
    for values, same in ((numbers, flat), (numbers.T, flat.T)):
        differs = values[1:] != values[:-1]
        same[1:] &= ~differs
        same[:-1] &= ~differs
        if len(marked) <= _MOST_LEVELS:
            low, high = np.sort([values[1:][differs], values[:-1][differs]], axis=0).tolist()
            found.contacts.update(zip(low, high, strict=True))
    shades = (numbers > 0) & (numbers < marked[-1])
    found.shades += int(np.count_nonzero(shades))
    found.flat_shades += int(np.count_nonzero(shades & flat))
