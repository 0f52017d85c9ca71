"""A folder or an archive that may hold classes, opened only when it is looked into."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial

from cosegd.errors import SourceError
from cosegd.sources import locations
from cosegd.sources.archive_index import IndexCache
from cosegd.sources.archives import ArchiveFolder, open_archive
from cosegd.sources.folders import Contents, Folder, folder_at
from cosegd.sources.names import is_archive, is_compressed_tar, is_image, stem_of_archive

_LEVELS_UP = 5  # from a class of Kaggle's ILSVRC/Data/CLS-LOC/train to the files beside ILSVRC


@dataclass(frozen=True)
class Place:
    name: str  # an archive's is its stem
    location: str
    open: Callable[[], Folder]  # afresh each time
    cache: IndexCache
    above: "Place | None" = None

    def parents(self) -> Iterator["Place"]:
        """Up to the source itself."""
        if self.above:
            yield self.above
            yield from self.above.parents()

    def forget(self) -> None:
        """Free what was seen here and below, which may be every image of a large data set."""
        for place in self.__dict__.pop("inner", {}).values():
            place.forget()
        self.__dict__.pop("contents", None)

    @property
    def depth(self) -> int:
        return sum(1 for _ in self.parents())

    @cached_property
    def folder(self) -> Folder:
        return self.open()

    @cached_property
    def contents(self) -> Contents:
        return self.folder.scan()

    @cached_property
    def inner(self) -> dict[str, "Place"]:
        """Its folders and archives. Of two with one name, a folder counts, then a plain archive."""
        places = {
            name: Place(name, folder.location, partial(_itself, folder), self.cache, self)
            for name, folder in self.contents.folders.items()
        }
        for name in sorted(self.archives, key=lambda name: (is_compressed_tar(name), name)):
            title = f"{self.folder.location}/{name}"
            place = archive_place(name, self.contents.files[name], title, self.cache, self)
            places.setdefault(place.name, place)
        return places

    @property
    def archives(self) -> list[str]:
        return [name for name in self.contents.files if is_archive(name)]

    @property
    def damage(self) -> str | None:
        return self.folder.damage if isinstance(self.folder, ArchiveFolder) else None

    def nearby(self, names: Sequence[str], levels: int = _LEVELS_UP) -> Iterator[tuple[str, str]]:
        """The title and locator of each file so named, in or above this place, nearest first."""
        for name in names:
            for found, locator in self.contents.files.items():
                if found.casefold() == name.casefold():
                    yield f"{self.folder.location}/{found}", locator
        if self.above:
            yield from self.above.nearby(names, levels)
        else:
            yield from ((file, file) for file in files_above(self.location, names, levels))


def files_above(location: str, names: Sequence[str], levels: int = _LEVELS_UP) -> Iterator[str]:
    """Looked for by name, since a folder above the source may be huge or closed to us."""
    for _ in range(levels):
        if location == (location := locations.parent(location)):
            return
        for file in (locations.join(location, name) for name in names):
            with suppress(OSError, SourceError):
                if locations.status(file).kind == "file":
                    yield file


def place_at(location: str, cache: IndexCache) -> Place | None:
    """The folder or archive at `location`, if it is one."""
    name, kind = locations.name_of(location), locations.status(location).kind
    if kind == "folder":
        return folder_place(location, cache)
    return archive_place(name, location, location, cache) if is_archive(name) else None


def folder_place(location: str, cache: IndexCache) -> Place:
    return Place(locations.name_of(location), location, partial(folder_at, location), cache)


def place_of_files(location: str, files: dict[str, str], cache: IndexCache) -> Place:
    """For a `location` that stands for some of a folder's files: as if it held no others."""
    folder = locations.parent(location)
    return Place(locations.name_of(folder), location, partial(_SomeFiles, folder, files), cache)


@dataclass(frozen=True)
class _SomeFiles:
    location: str
    files: dict[str, str]

    @property
    def identity(self) -> str:
        return self.location

    def scan(self) -> Contents:
        return Contents(files=dict(self.files))


def archive_place(
    name: str, locator: str, title: str, cache: IndexCache, above: Place | None = None
) -> Place:
    stem = stem_of_archive(name) or name
    return Place(stem, title, partial(_open_unwrapped, stem, locator, title, cache), cache, above)


def _itself(folder: Folder) -> Folder:
    return folder


def _open_unwrapped(stem: str, locator: str, title: str, cache: IndexCache) -> Folder:
    """`cat.tar` gives the same paths whether it holds `1.jpg` or `cat/1.jpg`."""
    archive = open_archive(locator, title, cache)
    members = archive.index.members("")
    if stem in members and not any(
        member.kind == "folder" or is_image(name) or is_archive(name)
        for name, member in members.items()
        if name != stem
    ):
        return archive.scan().folders.get(stem, archive)
    return archive
