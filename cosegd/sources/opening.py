"""Which kind of source a location is."""

from bisect import bisect_left
from contextlib import suppress
from functools import partial
from pathlib import Path
from threading import Thread

from cosegd.errors import ImageError, IncompleteClass, SourceError, UsageError
from cosegd.sources import locations, urls
from cosegd.sources.archive_index import IndexCache
from cosegd.sources.folders import folder_at, look_up, stamped
from cosegd.sources.layouts import Layout, find_layout, one_class, validation_beside
from cosegd.sources.listing import Listing, Source
from cosegd.sources.manifests import read_manifest
from cosegd.sources.names import TABLE_EXTENSIONS, is_archive, is_image
from cosegd.sources.options import SourceOptions
from cosegd.sources.places import Place, archive_place, folder_place
from cosegd.sources.solution import SOLUTION_FILE

_ARCHIVES_AHEAD = 16


class _IndexAhead:
    """At a URL each header is a round trip. Once classes are asked for in order, overlap them."""

    def __init__(self, archives: dict[str, Place]) -> None:
        self._archives, self._order = archives, sorted(archives)
        self._threads: dict[str, Thread] = {}
        self._last: str | None = None

    def reach(self, label: str) -> None:
        number = bisect_left(self._order, label)
        if number and self._order[number - 1] == self._last:
            for coming in self._order[number : number + _ARCHIVES_AHEAD]:
                if coming not in self._threads:
                    self._threads[coming] = Thread(target=self._index, args=[coming], daemon=True)
                    self._threads[coming].start()
        self._last = label
        if label in self._threads:
            self._threads[label].join()

    def _index(self, label: str) -> None:
        with suppress(Exception):  # listing the class meets the same fault, and reports it
            self._archives[label].open()


class _OpenSource:
    def __init__(self, location: str, layout: Layout, cache: IndexCache) -> None:
        self.location = location
        self.notes, self.faults, self.other_files = layout.notes, layout.faults, layout.other_files
        self._classes, self._cache = layout.classes, cache
        remote = cache.folder and urls.is_url(location)
        self._ahead = _IndexAhead(layout.archives if remote else {})

    def labels(self) -> list[str]:
        return sorted(self._classes)

    def listing(self, label: str) -> Listing:
        self._ahead.reach(label)
        try:
            listing = stamped(self._classes.get(label, Listing)())
        except FileNotFoundError:
            self._check_still_there()
            return self._listed_again(label)
        except IncompleteClass:
            self._check_still_there()
            raise
        except PermissionError as error:
            raise IncompleteClass(f"{error.filename} may not be read") from None
        except OSError as error:
            raise SourceError(f"{self.location} cannot be listed: {error}") from None
        finally:
            self._cache.flush()
        self._check_still_there(look_inside=label in self._classes and not listing.entries)
        return listing

    def _listed_again(self, label: str) -> Listing:
        """A folder went while it was being listed: one inside the class, or the class's own."""
        try:
            return stamped(self._classes[label]())
        except FileNotFoundError:
            return Listing()

    def _check_still_there(self, *, look_inside: bool = True) -> None:
        try:
            if locations.status(self.location).kind == "folder" and look_inside:
                left = folder_at(self.location).scan()
                # A lost mount leaves an empty folder behind.
                if not (left.folders or left.images or left.files or left.unreadable):
                    raise FileNotFoundError
        except OSError as error:
            cause = error.strerror or "it is gone"
            raise SourceError(f"{self.location} can no longer be read: {cause}") from None


def open_source(
    location: str,
    *,
    cache: Path | None = None,
    flat: bool = False,
    options: SourceOptions | None = None,
) -> Source:
    """`cache` is a folder for the indexes of archives. `flat` makes all of a folder one class."""
    location = locations.absolute(location)
    indexes = IndexCache(cache)
    try:
        return _OpenSource(location, _layout(location, indexes, flat), indexes)
    except FileNotFoundError as error:
        raise UsageError(f"{error.filename or location} does not exist") from None
    except IncompleteClass as error:
        raise UsageError(str(error)) from None
    except ImageError as error:
        raise UsageError(f"{location}: {error}") from None
    except OSError as error:
        raise SourceError(f"{error.filename or location}: {error.strerror or error}") from None


def place_at(location: str, cache: IndexCache) -> Place | None:
    """The folder or archive at `location`, if it is one."""
    name, kind = locations.name_of(location), locations.status(location).kind
    if kind == "folder":
        return folder_place(location, cache)
    return archive_place(name, location, location, cache) if is_archive(name) else None


def _layout(location: str, cache: IndexCache, flat: bool) -> Layout:
    name, folder = locations.name_of(location), locations.parent(location)
    if place := place_at(location, cache):
        if place.contents.is_our_output:
            raise UsageError(f"{location} is a store or an export, and those are never input")
        return one_class(place) if flat else find_layout(place)
    if is_image(name):
        return Layout({locations.name_of(folder): partial(look_up, {name: location})})
    if name == SOLUTION_FILE:
        return validation_beside(folder_place(folder, cache))
    if name.lower().endswith(TABLE_EXTENSIONS):
        return read_manifest(location)
    raise UsageError(f"{location} is not a folder, an image, a tar or zip file, or a CSV manifest")
