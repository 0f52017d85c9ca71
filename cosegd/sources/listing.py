"""What every kind of source tells the engine."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol


class Entry(NamedTuple):
    path: str  # relative to its class, with forward slashes
    locator: str  # all that `read_bytes` needs on any machine; never holds a credential
    stamp: str  # changes when the content may have, and so spares the rehash
    size: int = 0  # of the image's own bytes, whatever holds them; 0 where a server does not say


@dataclass
class Listing:
    """One class of one source, in any order."""

    entries: list[Entry] = field(default_factory=list)
    unreadable: dict[str, str] = field(default_factory=dict)  # path: cause, say a dangling link
    others: Counter[str] = field(default_factory=Counter)  # neither images nor hidden, by extension
    masks: list[str] = field(default_factory=list)  # the data set's own, which are left out

    @property
    def other_files(self) -> int:
        return self.others.total()


class Source(Protocol):
    location: str  # absolute and free of credentials; `open_source` takes it back
    faults: list[str]  # damage that fails the job once the rest is done, such as a cut archive
    other_files: int  # those that belong to no class

    @property
    def notes(self) -> list[str]:
        """For the user, such as loose images that became a class. Listing classes may add some."""
        ...

    def passed_over(self) -> str:
        """The files met so far that are not read, such as '12 .cr2 files', or ''."""
        ...

    def labels(self) -> list[str]: ...

    def listing(self, label: str) -> Listing:
        """List a class afresh. Raises IncompleteClass, or SourceError if the source is gone."""
        ...
