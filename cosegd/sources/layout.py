"""What is known of a source once it is open: its classes, and how to list each."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from cosegd.sources.listing import Listing
from cosegd.sources.names import extensions_of
from cosegd.sources.places import Place

_SHOWN = 5


@dataclass
class Layout:
    classes: dict[str, Callable[[], Listing]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    others: Counter[str] = field(default_factory=Counter)  # files of no class, by extension
    archives: dict[str, Place] = field(default_factory=dict)  # the classes that are archives

    def pass_over(self, place: Place) -> None:
        """Account for what lies in `place` and is neither an image nor a folder or archive."""
        self.others += extensions_of(place.contents.files.keys() - place.archives)
        for name, cause in sorted(place.contents.unreadable.items()):
            self.notes.append(f"{name} in {place.location} is left out: {cause}")


def first_few(names: Iterable[str]) -> str:
    ordered = sorted(names)
    more = f" and {len(ordered) - _SHOWN:,} more" if ordered[_SHOWN:] else ""
    return ", ".join(ordered[:_SHOWN]) + more
