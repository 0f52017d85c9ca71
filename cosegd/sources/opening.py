"""Which kind of source a location is."""

from bisect import bisect_left
from collections import Counter
from contextlib import suppress
from functools import partial
from pathlib import Path
from threading import Thread

from cosegd.errors import ImageError, IncompleteClass, SourceError, UsageError
from cosegd.sources import locations, patterns, urls
from cosegd.sources.archive_index import IndexCache
from cosegd.sources.containers import everything_below
from cosegd.sources.folders import folder_at, look_up, stamped
from cosegd.sources.imagenet import validation_beside
from cosegd.sources.layout import Layout
from cosegd.sources.layouts import find_layout
from cosegd.sources.listing import Listing, Source
from cosegd.sources.manifests import manifest_layout
from cosegd.sources.masks import without_masks
from cosegd.sources.names import is_image, is_parquet, is_table
from cosegd.sources.options import SourceOptions
from cosegd.sources.places import Place, folder_place, place_at, place_of_files
from cosegd.sources.shard_index import Shard, all_images
from cosegd.sources.shards import shards_in
from cosegd.sources.solution import SOLUTION_FILE
from cosegd.text import counted

_LIKELY_ENCODINGS = ("gbk", "cp932", "cp949", "big5", "cp866")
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
        self.faults, self.other_files = layout.faults, layout.others.total()
        self._notes = layout.notes
        self._others: dict[str | None, Counter[str]] = {None: layout.others}  # by class
        self._masks: dict[str, tuple[int, str]] = {}  # by class: how many, and the first
        self._classes, self._cache = layout.classes, cache
        remote = cache.folder and urls.is_url(location)
        self._ahead = _IndexAhead(layout.archives if remote else {})

    @property
    def notes(self) -> list[str]:
        notes = list(self._notes)
        if self._masks:
            count, first = sum(count for count, _ in self._masks.values()), min(self._masks)
            notes.append(
                f"{counted(count, 'mask')} or other annotations among the images, "
                f"such as {first}/{self._masks[first][1]}: left out"
            )
        if self._cache.foreign_names:
            notes.append(_encoding_note(*min(self._cache.foreign_names.items())))
        return notes

    def passed_over(self) -> str:
        others = sum(self._others.values(), Counter[str]())
        return ", ".join(
            counted(count, f"{extension} file")
            if extension
            else f"{counted(count, 'file')} with no extension"
            for extension, count in others.most_common(5)
        ) + (", ..." if len(others) > 5 else "")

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
        self._others[label] = listing.others
        if listing.masks:
            self._masks[label] = len(listing.masks), listing.masks[0]
        self._check_still_there(look_inside=label in self._classes and not listing.entries)
        return listing

    def _listed_again(self, label: str) -> Listing:
        """A folder went while it was being listed: one inside the class, or the class's own."""
        try:
            return stamped(self._classes[label]())
        except FileNotFoundError:
            return Listing()

    def _check_still_there(self, *, look_inside: bool = True) -> None:
        if patterns.is_pattern(self.location):
            return
        try:
            if locations.status(self.location).kind == "folder" and look_inside:
                left = folder_at(self.location).scan()
                # A lost mount leaves an empty folder behind.
                if not (left.folders or left.images or left.files or left.unreadable):
                    raise FileNotFoundError
        except OSError as error:
            cause = error.strerror or "it is gone"
            raise SourceError(f"{self.location} can no longer be read: {cause}") from None


def _encoding_note(title: str, name: str) -> str:
    readings = []
    for encoding in _LIKELY_ENCODINGS:
        with suppress(UnicodeError):
            readings.append(f"{name.encode('cp437').decode(encoding)} in {encoding}")
    return (
        f"{title} does not tell the encoding of its names, so one is read as {name}; "
        f"if that is wrong, give --encoding: it would be {', '.join(readings)}"
    )


def open_source(
    location: str,
    *,
    cache: Path | None = None,
    flat: bool = False,
    options: SourceOptions | None = None,
) -> Source:
    """`cache` is a folder for the indexes of archives. `flat` makes all of a folder one class."""
    location = locations.absolute(location)
    options = options or SourceOptions()
    indexes = IndexCache(cache, options.encoding)
    try:
        return _OpenSource(location, _layout(location, indexes, options, flat), indexes)
    except FileNotFoundError as error:
        raise UsageError(f"{error.filename or location} does not exist") from None
    except IncompleteClass as error:
        raise UsageError(str(error)) from None
    except ImageError as error:
        raise UsageError(f"{location}: {error}") from None
    except OSError as error:
        raise SourceError(f"{error.filename or location}: {error.strerror or error}") from None


def _layout(location: str, cache: IndexCache, options: SourceOptions, flat: bool) -> Layout:
    name, folder = locations.name_of(location), locations.parent(location)
    as_one = flat or options.class_level == 0
    place: Place | None
    alone = place_of_files(location, {name: location}, cache)
    if patterns.is_pattern(location):
        place = place_of_files(location, patterns.expand(location), cache)
    elif not _is_shard(alone, as_one, options):
        place = place_at(location, cache)
    elif as_one:
        shard = Shard(name, location, location)
        return Layout({shard.stem: partial(all_images, [shard], cache, options)})
    else:
        place = alone
    if place:
        if place.contents.is_our_output:
            raise UsageError(f"{location} is a store or an export, and those are never input")
        return _one_class(place, flat) if as_one else find_layout(place, options)
    if is_image(name):
        return Layout({locations.name_of(folder): partial(look_up, {name: location})})
    if name == SOLUTION_FILE and not as_one:
        return validation_beside(folder_place(folder, cache))
    if is_table(name):
        return manifest_layout(location, cache, options, as_one)
    raise UsageError(
        f"{location} is not a folder, an image, a tar, zip or Parquet file, "
        "or a label file in CSV or JSON"
    )


def _is_shard(alone: Place, as_one: bool, options: SourceOptions) -> bool:
    """A tar whose classes are not wanted is read as any other."""
    wanted = is_parquet(alone.location) or not (as_one or options.class_level)
    is_file = locations.status(alone.location).kind == "file"
    return wanted and is_file and bool(shards_in(alone, options))


def _one_class(place: Place, with_masks: bool) -> Layout:
    everything = partial(everything_below, place)
    return Layout({place.name: everything if with_masks else lambda: without_masks(everything())})
