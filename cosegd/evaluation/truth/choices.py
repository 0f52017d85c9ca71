"""The values that a user names with `--object` and `--ignore`."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral

from cosegd.errors import UsageError
from cosegd.evaluation import Objects, Values
from cosegd.evaluation.truth.values import Value
from cosegd.evaluation.truth.vocabularies import canonical

ANY, INSTANCES, NONE = "any", "instances", "none"


@dataclass(frozen=True)
class Choice:
    """Each item is a number, a range `128-255`, a colour `#307020` or a label file's name."""

    objects: tuple[str, ...] | None = None
    ignore: tuple[str, ...] | None = None

    @property
    def takes_all(self) -> bool:
        return self.objects in ((ANY,), (INSTANCES,))

    @property
    def named(self) -> tuple[str, ...]:
        return () if self.takes_all else self.objects or ()

    @property
    def ignored(self) -> tuple[str, ...]:
        return () if self.ignore == (NONE,) else self.ignore or ()


def choices(objects: Objects, ignore: Values | None, labels: Collection[str]) -> dict[str, Choice]:
    """For each class."""
    if not isinstance(objects, Mapping):
        return dict.fromkeys(labels, Choice(_items(objects), _items(ignore)))
    if unknown := objects.keys() - set(labels):
        raise UsageError(f"--object names the class {min(unknown)!r}, which has no results")
    return {label: Choice(_items(objects.get(label)), _items(ignore)) for label in labels}


def is_meant(item: str, value: Value, name: str | None) -> bool:
    """`name` is what a label file calls the value."""
    if numbers := re.fullmatch(r"(\d+)(?:-(\d+))?", item):
        first, last = int(numbers[1]), int(numbers[2] or numbers[1])
        return first <= value.number <= last or 255 < first == value.colour
    if re.fullmatch(r"#[0-9a-fA-F]{6}", item):
        return int(item[1:], 16) == value.colour
    return name is not None and canonical(name) == canonical(item)


def _items(values: Values | None) -> tuple[str, ...] | None:
    if values is None:
        return None
    several: Iterable[object] = [values] if isinstance(values, str | Integral) else values  # type: ignore[assignment]
    if items := tuple(map(str, several)):
        return items
    raise UsageError("an empty list names no value")
