"""Which files make up a class: those of the named sources, and of sources that it had before."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from cosegd.engine.request import Request
from cosegd.errors import CosegdError, IncompleteClass
from cosegd.sources.listing import Listing, Source
from cosegd.sources.options import SourceOptions
from cosegd.store import files, schema
from cosegd.store.keys import digest
from cosegd.store.writer import Writer


class File(NamedTuple):
    path: str
    locator: str
    stamp: str
    source_id: int
    size: int


class Conflict(CosegdError):
    """Two sources give one class and path different files."""


@dataclass
class Membership:
    """A path is in `files` once for each source that has it."""

    files: list[File] = field(default_factory=list)
    unreadable: dict[str, str] = field(default_factory=dict)
    beyond_limit: list[File] = field(default_factory=list)
    reached: dict[int, str] = field(default_factory=dict)  # locations, by source id
    absent: dict[int, str] = field(default_factory=dict)  # remembered, and out of reach
    other_files: int = 0

    @cached_property
    def images(self) -> int:
        return len(self.unreadable.keys() | {file.path for file in self.files})

    @cached_property
    def digest(self) -> str:
        return digest(
            [file[:4] for file in self.files],
            self.unreadable,
            sorted(self.absent),
            bool(self.beyond_limit),
        )

    def add(self, source_id: int, location: str, listing: Listing) -> None:
        self.files += [File(*entry[:3], source_id, entry.size) for entry in listing.entries]
        self.unreadable |= listing.unreadable
        self.reached[source_id] = location

    def cut(self, limit: int) -> None:
        paths = sorted(self.unreadable.keys() | {file.path for file in self.files})
        kept = set(paths[:limit])
        self.beyond_limit = [file for file in self.files if file.path not in kept]
        self.files = [file for file in self.files if file.path in kept]
        self.unreadable = {path: cause for path, cause in self.unreadable.items() if path in kept}


class Catalogue:
    def __init__(
        self,
        writer: Writer,
        named: Sequence[Source],
        opener: Callable[[str, SourceOptions], Source],
        request: Request,
        *,
        flat: bool,
    ) -> None:
        self._writer, self._opener, self._request, self._flat = writer, opener, request, flat
        self.has_classes = not flat
        self.named = {source.location: source for source in named}
        self._remembered: dict[str, Source | None] = {}
        self._ids: dict[str, int] = {}
        self.by_label: dict[str, list[Source]] = {}
        for source in self.named.values():
            for label in source.labels():
                self.by_label.setdefault(label, []).append(source)

    def _source_id(self, location: str) -> int:
        if location not in self._ids:
            sources, options = schema.sources, asdict(self._request.reading)
            with self._writer.transaction():
                found = self._writer.id_of(sources, location=location, flat=self._flat)
                self._writer.execute(sources.update().filter_by(id=found).values(options=options))
            self._ids[location] = found
        return self._ids[location]

    def _earlier_source(self, location: str, options: Mapping[str, Any]) -> Source | None:
        """None where it is out of reach, since a run needs only those that it names."""
        if location not in self._remembered:
            self._remembered[location] = None
            with suppress(CosegdError, OSError):
                self._remembered[location] = self._opener(location, SourceOptions(**options))
        return self._remembered[location]

    def _earlier_listing(self, location: str, options: Mapping[str, Any], label: str) -> Listing:
        with suppress(CosegdError, OSError):
            if source := self._earlier_source(location, options):
                return source.listing(label)
        return Listing()

    def still_has(self, label: str, class_id: int) -> bool | None:
        """Whether any source that gave a class images has it still. None if that cannot be told."""
        if label in self.by_label and self._request.classes:
            return True
        answer: bool | None = False
        for location, (_, options) in files.sources_of(self._writer, class_id, self._flat).items():
            if location in self.named:
                with suppress(IncompleteClass):
                    if (
                        label not in self.by_label
                        or not self.named[location].listing(label).entries
                    ):
                        continue
                return True
            source = self._earlier_source(location, options)
            if source and label in source.labels():
                return True
            if not (source and source.labels()):  # a lost mount leaves an empty folder
                answer = None
        return answer

    def list(self, label: str, class_id: int | None) -> Membership:
        """Empty where no named source has an image of the class."""
        found = Membership()
        for source in self.by_label.get(label, ()):
            listing = source.listing(label)
            found.other_files += listing.other_files
            if listing.entries or listing.unreadable:
                found.add(self._source_id(source.location), source.location, listing)
        if found.unreadable and not found.files:
            path, cause = next(iter(found.unreadable.items()))
            raise IncompleteClass(f"none of its images can be read ({path}: {cause})")
        if found.files and class_id is not None:
            earlier = files.sources_of(self._writer, class_id, self._flat)
            for location, (source_id, options) in earlier.items():
                if location in self.named or self._request.only_named:
                    found.reached[source_id] = location
                elif (listing := self._earlier_listing(location, options, label)).entries:
                    found.add(source_id, location, listing)
                else:
                    found.absent[source_id] = location
        found.files.sort()
        if self._request.limit:
            found.cut(self._request.limit)
        return found


def _conflict(label: str, path: str, first: str, second: str) -> Conflict:
    return Conflict(
        f"{first} and {second} give different files for {label}/{path}: rename one, "
        "or `cosegd forget` the class to start it afresh"
    )


def one_file_a_path(
    label: str, members: Membership, hashes: Mapping[File, str]
) -> dict[str, tuple[File, str]]:
    chosen: dict[str, tuple[File, str]] = {}
    for file in filter(hashes.__contains__, members.files):
        first, first_hash = chosen.setdefault(file.path, (file, hashes[file]))
        if first_hash != hashes[file]:
            places = members.reached[first.source_id], members.reached[file.source_id]
            raise _conflict(label, file.path, *places)
    return chosen


def settle_absent(
    label: str,
    members: Membership,
    known: Mapping[int, Mapping[str, files.KnownFile]],
    chosen: Mapping[str, tuple[File, str]],
) -> tuple[list[int], dict[str, str]]:
    """Tell the absent sources that have moved from those that are only away.

    One has moved if most of its images are here. Returns those, and the others' hashes by path.
    """
    here = {key for _, key in chosen.values()}
    listed = {file.path for file in members.beyond_limit}
    moved, away = [], {}
    for source_id, location in members.absent.items():
        had = {path: file for path, file in known[source_id].items() if path not in listed}
        if 2 * sum(file.hash in here for file in had.values()) > len(had):
            moved.append(source_id)
            continue
        for path, file in had.items():
            if path not in chosen:
                away[path] = file.hash
            elif chosen[path][1] != file.hash:
                raise _conflict(label, path, location, members.reached[chosen[path][0].source_id])
    return moved, away
