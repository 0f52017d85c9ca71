"""Folders on a disk or at a URL, and the walk that lists a class. Archives are folders too."""

import errno
import os
import stat
from collections import deque
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Protocol

from cosegd.errors import IncompleteClass
from cosegd.markers import EXPORT_LIST, INDEX_FILE
from cosegd.sources import locations, urls
from cosegd.sources.listing import Entry, Listing
from cosegd.sources.names import extensions_of, is_archive, is_hidden, is_image
from cosegd.sources.outputs import is_all_output, output_among_images

MAX_DEPTH = 100
REQUESTS_AT_ONCE = 16
_MARKERS = (INDEX_FILE, EXPORT_LIST)


@dataclass
class Contents:
    """What one folder holds, by name, leaving out what is hidden."""

    images: list[Entry] = field(default_factory=list)  # an index page gives them no stamps
    folders: dict[str, "Folder"] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)  # the others' locators, archives included
    unreadable: dict[str, str] = field(default_factory=dict)
    cut: str | None = None  # why there may be more than this

    def add(self, name: str, locator: str, stamp: str, size: int) -> None:
        if is_image(name):
            self.images.append(Entry(name, locator, stamp, size))
        else:
            self.files[name] = locator

    def add_to(self, listing: Listing, prefix: str) -> None:
        if prefix:
            listing.entries += [entry._replace(path=prefix + entry.path) for entry in self.images]
        else:
            listing.entries += self.images
        listing.unreadable |= {prefix + name: why for name, why in self.unreadable.items()}
        listing.others += extensions_of(self.files)

    @property
    def is_our_output(self) -> bool:
        return any(marker in self.files for marker in _MARKERS)


class Folder(Protocol):
    @property
    def location(self) -> str:
        """For messages."""

    @property
    def identity(self) -> str:
        """The same by whichever link the folder was reached."""

    def scan(self) -> Contents:
        """Raises FileNotFoundError if the folder is gone."""


@dataclass(frozen=True)
class LocalFolder:
    location: str
    identity: str
    behind: tuple[str, ...] = ()  # the real folders whose links led here
    exported: frozenset[str] = frozenset()  # paths below that an export further up wrote

    def scan(self) -> Contents:
        contents, exported = Contents(), self.exported
        if own := output_among_images(self.location):
            exported |= own
        with os.scandir(self.location) as items:
            for item in items:
                name = item.name
                if is_hidden(name) or (exported and item.path in exported):
                    continue
                try:
                    self._take(item, name, contents, exported)
                except OSError as error:
                    _take_broken(item, error, contents)
        return contents

    def _take(
        self, item: os.DirEntry[str], name: str, contents: Contents, exported: frozenset[str]
    ) -> None:
        if is_image(name) and not item.is_dir():
            info = item.stat()
            if stat.S_ISREG(info.st_mode):
                stamp = locations.local_stamp(info)
                contents.images.append(Entry(name, item.path, stamp, info.st_size))
            else:
                contents.unreadable[name] = "not a regular file"
        elif not item.is_dir():
            if item.is_symlink():
                item.stat()  # raises if it dangles
            contents.files[name] = item.path
        elif is_all_output(item.path):
            return
        elif not item.is_symlink():
            real = os.path.join(self.identity, name)
            contents.folders[name] = LocalFolder(item.path, real, self.behind, exported)
        else:
            real, behind = os.path.realpath(item.path), (*self.behind, self.identity)
            if not any(PurePath(folder).is_relative_to(real) for folder in behind):
                contents.folders[name] = LocalFolder(item.path, real, behind)


def _take_broken(item: os.DirEntry[str], error: OSError, contents: Contents) -> None:
    if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EACCES):
        raise error
    if not item.is_symlink():
        if error.errno == errno.EACCES:  # the folder may be listed, but not entered
            raise error
    elif is_image(item.name) or is_archive(item.name) or "." not in item.name:
        contents.unreadable[item.name] = f"a link that cannot be followed: {error.strerror}"
    else:
        contents.files[item.name] = item.path


@dataclass(frozen=True)
class RemoteFolder:
    location: str
    on_a_page: bool = False  # an index page links to it

    @property
    def identity(self) -> str:
        return self.location

    def scan(self) -> Contents:
        contents = Contents()
        try:
            items = urls.list_folder(self.location)
        except FileNotFoundError:
            if self.on_a_page:  # unlike in a bucket, that does not say that the class was deleted
                raise IncompleteClass(f"{self.location} is listed, but does not exist") from None
            raise
        for last, details in items.items():
            location = f"{self.location}/{last}"
            name = locations.name_of(location)
            if not name or "/" in name or is_hidden(name):
                continue
            if details["type"] == "directory":
                contents.folders[name] = RemoteFolder(location, urls.is_web(location))
            elif (size := details.get("size")) is None:
                contents.add(name, location, "", 0)
            else:
                contents.add(name, location, urls.stamp_of(details), size)
        return contents


def folder_at(location: str) -> Folder:
    if urls.is_url(location):
        return RemoteFolder(location)
    return LocalFolder(location, str(Path(location).resolve()))


def walk(top: Folder, listing: Listing | None = None, start: str = "") -> Listing:
    """All that is below `top`, added to `listing` with `start` before each path."""
    listing = listing or Listing()
    for prefix, _, contents in folders_below(top):
        contents.add_to(listing, start + prefix)
    return listing


def folders_below(top: Folder, *, lenient: bool = False) -> Iterator[tuple[str, Folder, Contents]]:
    """Each folder is read once: by its own name, if it is also linked.

    `lenient` passes over folders that may not be read.
    """
    seen: set[str] = set()
    direct, linked = deque([("", top)]), deque[tuple[str, Folder]]()
    while direct or linked:
        prefix, folder = (direct or linked).popleft()
        if folder.identity in seen:
            continue
        seen.add(folder.identity)
        try:
            contents = whole_contents(folder)
        except IncompleteClass:
            if lenient and isinstance(folder, LocalFolder):
                continue
            raise
        if contents.is_our_output:
            continue
        if contents.folders and prefix.count("/") >= MAX_DEPTH:
            raise IncompleteClass(f"{top.location} has folders more than {MAX_DEPTH} deep")
        yield prefix, folder, contents
        for name, inner in sorted(contents.folders.items()):
            queue = direct if inner.identity == os.path.join(folder.identity, name) else linked
            queue.append((f"{prefix}{name}/", inner))


def whole_contents(folder: Folder) -> Contents:
    """Raises IncompleteClass, so that a class never shrinks unnoticed."""
    try:
        contents = folder.scan()
    except PermissionError:
        raise IncompleteClass(f"{folder.location} may not be read") from None
    if contents.cut:
        raise IncompleteClass(contents.cut)
    return contents


def look_up(files: Mapping[str, str]) -> Listing:
    """List files that are known by path and location already."""
    return stamped(Listing([Entry(path, location, "") for path, location in files.items()]))


def stamped(listing: Listing) -> Listing:
    """Ask for the size and version of each entry that has no stamp yet."""
    unknown = [entry for entry in listing.entries if not entry.stamp]
    files = [entry.locator for entry in unknown]
    if any(map(urls.is_url, files)):
        with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
            found = list(pool.map(_status_or_cause, files))
    else:
        found = list(map(_status_or_cause, files))
    listing.entries = [entry for entry in listing.entries if entry.stamp]
    for (path, location, *_), status in zip(unknown, found, strict=True):
        if isinstance(status, str):
            listing.unreadable[path] = status
        else:
            listing.entries.append(Entry(path, location, status.stamp, status.size or 0))
    if unknown and not listing.entries:  # more likely a lost mount or a wrong prefix than bad files
        first = min(unknown)
        raise IncompleteClass(
            f"no image of the class can be read, such as {first.locator}: "
            f"{listing.unreadable[first.path]}"
        )
    return listing


def _status_or_cause(location: str) -> locations.Status | str:
    try:
        status = locations.status(location)
    except FileNotFoundError:
        return "the file does not exist"
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.ELOOP, errno.ENAMETOOLONG):
            raise
        return str(error.strerror)
    return status if status.kind == "file" else "not a regular file"
