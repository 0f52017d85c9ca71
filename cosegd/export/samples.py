"""A photograph with every class that it is in."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from cosegd.results import columns
from cosegd.results.result import Result
from cosegd.results.selection import Selection
from cosegd.store.schema import members, outcomes

_HASHES = columns.of_images(members.c.path, outcomes.c.hash)


@dataclass(frozen=True)
class Sample:
    """What a worker needs to write one photograph."""

    results: tuple[Result, ...]  # one for each exported class
    numbers: tuple[int, ...] = ()  # those classes' numbers
    others: tuple[Result, ...] = ()  # the classes that are present in it, and are not exported
    images: int = 1  # of the selection, so with every copy
    name: str = ""  # the stem of its pictures, or in a data set its image's name
    split: str = ""

    @property
    def first(self) -> Result:
        return self.results[0]


class Shared(NamedTuple):
    """The photographs that the store has more than once, by hash."""

    chosen: Mapping[str, list[Result]]  # in the selection
    present: Mapping[str, list[Result]]  # in the whole store


def find_shared(selection: Selection, whole: Selection) -> Shared:
    counts = Counter(row[1] for _, page in whole.rows(_HASHES) for row in page)
    repeated = {hash for hash, count in counts.items() if count > 1}
    chosen, present = defaultdict(list), defaultdict(list)
    if repeated:
        for result in selection:
            if result.hash in repeated:
                chosen[result.hash].append(result)
        for result in whole:
            if result.hash in chosen and result.present and not result.rejected:
                present[result.hash].append(result)
    return Shared(dict(chosen), dict(present))


def alone(result: Result, shared: Shared, numbers: Mapping[str, int]) -> Sample:
    return _sample([result], shared, numbers)


def merged(
    selection: Selection, shared: Shared, numbers: Mapping[str, int], *, keep_copies: bool = False
) -> Iterator[Sample]:
    """With `keep_copies`, a photograph that only one class has stays a sample for each path."""
    for result in selection:
        copies = shared.chosen.get(result.hash, [result])
        if keep_copies and copies[0].label == copies[-1].label:
            yield _sample([result], shared, numbers)
        elif (result.label, result.path) == (copies[0].label, copies[0].path):
            yield replace(_sample(copies, shared, numbers), images=len(copies))


def _sample(results: list[Result], shared: Shared, numbers: Mapping[str, int]) -> Sample:
    own = _one_a_class(results)
    others = _one_a_class(shared.present.get(results[0].hash, []))
    return Sample(
        tuple(own.values()),
        tuple(numbers[label] for label in own),
        tuple(result for label, result in others.items() if label not in own),
    )


def _one_a_class(results: list[Result]) -> dict[str, Result]:
    found: dict[str, Result] = {}
    for result in results:
        found.setdefault(result.label, result)
    return found
