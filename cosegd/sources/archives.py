"""Tar and zip files as folders, read in place."""

import os
import shlex
import sys
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

from cosegd.errors import ImageError, IncompleteClass
from cosegd.sources import locations, urls
from cosegd.sources.archive_index import ArchiveIndex, IndexCache, build_index
from cosegd.sources.folders import Contents
from cosegd.sources.listing import Entry
from cosegd.sources.members import Member, Window, ZipNames, tar_members, zip_members
from cosegd.sources.names import is_archive, is_image, stem_of_archive
from cosegd.sources.reading import parse_member, zip_data_offset

_DECOMPRESSORS = {
    b"\x1f\x8b\x08": "gzip",
    b"BZh": "bzip2",
    b"\xfd7zXZ\0": "xz",
    b"\x28\xb5\x2f\xfd": "zstd",
}


@dataclass(frozen=True)
class ArchiveFolder:
    title: str  # the archive, for messages
    file: str  # the location of the outermost archive
    start: int  # where this archive starts in that file
    index: ArchiveIndex
    path: str = ""

    @property
    def location(self) -> str:
        return f"{self.title}/{self.path}" if self.path else self.title

    @property
    def identity(self) -> str:
        return self.location

    @property
    def damage(self) -> str | None:
        if self.index.damage is None:
            return None
        inside = f" (it starts at byte {self.start:,} of {self.file})" if self.start else ""
        return f"{self.title} {self.index.damage}{inside}"

    def scan(self) -> Contents:
        contents = Contents(cut=None if self.path in self.index.whole else self.damage)
        for name, kind, detail in self.index.members(self.path).values():
            if kind == "folder":
                contents.folders[name] = replace(self, path=f"{self.path}/{name}".lstrip("/"))
            elif not isinstance(detail, str):
                entry = member_entry(
                    Member(name, kind, detail), self.file, self.start, self.index.stamp
                )
                contents.add(*entry)
            elif is_image(name) or is_archive(name) or "." not in name:
                contents.unreadable[name] = detail
            else:
                contents.files[name] = ""
        return contents


def member_entry(member: Member, file: str, start: int, stamp: str) -> Entry:
    """For a member of the archive that begins at `start` in `file`."""
    offset, *numbers = map(int, member.detail)
    locator = ":".join(map(str, (member.kind, start + offset, *numbers, file)))
    size = numbers[1] if member.kind == "zip" else numbers[-1]
    return Entry(member.name, locator, f"{stamp}@{start + offset}", size)


def open_archive(locator: str, title: str, cache: IndexCache) -> ArchiveFolder:
    """Raises IncompleteClass for an archive that cannot be read in place."""
    file, start, _ = extent(locator, title)
    status = locations.status(file)
    if status.kind != "file":
        raise IncompleteClass(f"{title} is not a regular file")
    read = partial(_read_headers, locator, title, status.stamp, cache.encoding)
    index = cache.get(cache.key(file, start), status.stamp, read)
    if index.foreign_name:
        cache.foreign_names[title] = index.foreign_name
    return ArchiveFolder(title, file, start, index)


def extent(locator: str, title: str) -> tuple[str, int, int]:
    """The file that holds the locator's bytes as they are, their offset, and at most how many."""
    member = parse_member(locator)
    if member is None:
        return locator, 0, sys.maxsize
    file, (offset, size, *zipped) = member
    if not zipped:
        return file, offset, size
    if zipped[1] != zipfile.ZIP_STORED:
        raise IncompleteClass(
            f"{title} is compressed inside a zip file, so it cannot be read in place; "
            f"run: unzip {shlex.quote(file)}"
        )
    try:
        return file, zip_data_offset(file, offset), size
    except ImageError as error:
        raise IncompleteClass(f"{title}: {error}") from None


@contextmanager
def archive_window(locator: str, title: str) -> Iterator[Window]:
    file, start, size = extent(locator, title)
    if not urls.is_url(file) and locations.status(file).kind != "file":
        raise IncompleteClass(f"{title} is not a regular file")
    with locations.open_file(file) as stream:
        window = Window(stream, start, size)
        head = window.read(262)
        for mark, program in _DECOMPRESSORS.items():
            if head.startswith(mark) and not _is_tar(head):
                raise IncompleteClass(_how_to_decompress(program, title))
        yield window


def _read_headers(locator: str, title: str, stamp: str, encoding: str | None) -> ArchiveIndex:
    with archive_window(locator, title) as window:
        head = window.read_at(0, 262)
        if _is_tar(head) or not (
            head.startswith((b"PK\3\4", b"PK\5\6")) or title.lower().endswith(".zip")
        ):
            return build_index(tar_members(window, encoding or "utf-8"), stamp)
        names = ZipNames(encoding)
        index = build_index(zip_members(window, names), stamp)
        return replace(index, foreign_name=names.foreign)


def _is_tar(head: bytes) -> bool:
    return head[257:] == b"ustar"


def _how_to_decompress(program: str, title: str) -> str:
    name = locations.name_of(title)
    plain = stem_of_archive(name) + (".plain.tar" if name.lower().endswith(".tar") else ".tar")
    given, made = name, plain  # for one at a URL or in an archive, which must be fetched first
    if os.path.isfile(title):
        given, made = title, locations.join(locations.parent(title), plain)
    return (
        f"{title} is compressed, so it cannot be read in place; "
        f"run: {program} -dc {shlex.quote(given)} > {shlex.quote(made)}"
    )
