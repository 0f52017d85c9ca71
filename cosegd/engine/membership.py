"""Which files make up a class: those of the named sources, and of sources that it had before."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from cosegd.errors import CosegdError, IncompleteClass
from cosegd.sources.listing import Listing, Source
from cosegd.sources.opening import open_source
from cosegd.store import files, schema
from cosegd.store.keys import digest
from cosegd.store.writer import ARCHIVE_CACHE, Writer


class File(NamedTuple):
    path: str
    locator: str
    stamp: str
    source_id: int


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
        return digest(self.files, self.unreadable, sorted(self.absent), bool(self.beyond_limit))

    def add(self, source_id: int, location: str, listing: Listing) -> None:
        self.files += [File(*entry[:3], source_id) for entry in listing.entries]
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
        *,
        flat: bool,
        limit: int | None,
        only_named: bool,
    ) -> None:
        self._writer, self._flat, self._limit = writer, flat, limit
        self._only_named = only_named
        self._named = {source.location: source for source in named}
        self._remembered: dict[str, Source | None] = {}
        self._ids: dict[str, int] = {}
        self.by_label: dict[str, list[Source]] = defaultdict(list)
        for source in self._named.values():
            for label in source.labels():
                self.by_label[label].append(source)

    def _source_id(self, location: str) -> int:
        if location not in self._ids:
            found = self._writer.id_of(schema.sources, location=location, flat=self._flat)
            self._ids[location] = found
        return self._ids[location]

    def _earlier_listing(self, location: str, label: str) -> Listing:
        """Empty where the source is out of reach, since a run needs only those that it names."""
        try:
            if location not in self._remembered:
                self._remembered[location] = None
                cache = self._writer.index.folder / ARCHIVE_CACHE
                self._remembered[location] = open_source(location, cache=cache, flat=self._flat)
            source = self._remembered[location]
            return source.listing(label) if source else Listing()
        except (CosegdError, OSError):
            return Listing()

    def list(self, label: str, class_id: int | None) -> Membership:
        """Empty where no named source has an image of the class."""
        found = Membership()
        for source in self.by_label[label]:
            listing = source.listing(label)
            found.other_files += listing.other_files
            if listing.entries or listing.unreadable:
                found.add(self._source_id(source.location), source.location, listing)
        if found.unreadable and not found.files:
            path, cause = next(iter(found.unreadable.items()))
            raise IncompleteClass(f"none of its images can be read ({path}: {cause})")
        if found.files and class_id is not None:
            for location, source_id in files.sources_of(self._writer, class_id, self._flat).items():
                if location in self._named or self._only_named:
                    found.reached[source_id] = location
                elif (listing := self._earlier_listing(location, label)).entries:
                    found.add(source_id, location, listing)
                else:
                    found.absent[source_id] = location
        found.files.sort()
        if self._limit:
            found.cut(self._limit)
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
