"""The members of a tar or zip file, from its headers alone."""

import io
import posixpath
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, NamedTuple

from cosegd.sources.reading import ZIP_HEADER, ZIP_MARK

_BLOCK = tarfile.BLOCKSIZE
_MOST_PADDING = 4 << 20  # after a tar's end mark; more is a download that was never filled in
_MOST_HEADER = 1 << 20  # of a long name or other extended header
_ENCRYPTED, _SIZES_FOLLOW, _UTF8 = 0x1, 0x8, 0x800


class Member(NamedTuple):
    name: str
    kind: str  # "folder", "tar" or "zip" (a file), "link" or "unreadable"
    detail: tuple[int, ...] | str = ()  # a locator's numbers, a link's target, or the cause


class Damage(Exception):
    """The archive cannot be read beyond the members given so far."""


class Window(io.RawIOBase):
    """Part of a file, as a file: an archive inside an archive."""

    def __init__(self, file: IO[bytes], start: int, size: int) -> None:
        self._file, self._start, self._place = file, start, 0
        self.size = max(0, min(size, file.seek(0, io.SEEK_END) - start))

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._place = max(0, offset + (0, self._place, self.size)[whence])
        return self._place

    def read(self, size: int = -1) -> bytes:
        left = max(0, self.size - self._place)
        if not left:
            return b""
        self._file.seek(self._start + self._place)
        data = self._file.read(left if size < 0 else min(size, left))
        self._place += len(data)
        return data

    def read_at(self, offset: int, size: int) -> bytes:
        self.seek(offset)
        return self.read(size)


class _BoundedHeader(tarfile.TarInfo):
    def _proc_member(self, archive: tarfile.TarFile) -> tarfile.TarInfo:
        # tarfile reads an extended header whole, and steps back over a negative size.
        if self.size < 0 or (self.type in b"xXgLK" and self.size > _MOST_HEADER):
            raise tarfile.ReadError
        return super()._proc_member(archive)  # type: ignore[misc]


def tar_members(file: Window, encoding: str = "utf-8") -> Iterator[Member]:
    """tarfile takes most damage for the end of the archive, so the end is checked here."""
    place = file.seek(0)
    with suppress(tarfile.TarError, ValueError, RecursionError):
        archive = tarfile.TarFile(fileobj=file, tarinfo=_BoundedHeader, encoding=encoding)
        while (header := archive.next()) and archive.offset > place:
            archive.members.clear()  # type: ignore[attr-defined]
            place = archive.offset
            yield _tar_member(header)
    if place + _BLOCK > file.size:
        raise Damage(f"is cut off at byte {file.size:,}")
    if any(file.read_at(place, 2 * _BLOCK)):
        raise Damage(f"is cut off or damaged at byte {place:,}")
    # A second tar that was appended starts on the next whole record.
    record = -(-(place + 2 * _BLOCK) // tarfile.RECORDSIZE) * tarfile.RECORDSIZE
    if file.size - place > _MOST_PADDING or any(file.read_at(record, _BLOCK)):
        raise Damage(f"ends early, at byte {place:,} of {file.size:,}")


def _tar_member(header: tarfile.TarInfo) -> Member:
    if header.isdir():
        return Member(header.name, "folder")
    if header.islnk():
        return Member(header.name, "link", header.linkname)
    if header.issym():
        target = posixpath.join(posixpath.dirname(header.name), header.linkname)
        return Member(header.name, "link", posixpath.normpath(target))
    if header.issparse() or not header.isreg():
        return Member(header.name, "unreadable", "not stored as a regular file")
    return Member(header.name, "tar", (header.offset_data, header.size))


class ZipNames:
    """A zip file says of each name only whether it is UTF-8, and not always that."""

    def __init__(self, encoding: str | None) -> None:
        self._encoding = encoding
        self.foreign: str | None = None  # the first that was read in the format's default, cp437

    def decode(self, name: bytes, flags: int, extra: bytes = b"") -> str:
        if flags & _UTF8 or name.isascii():
            return name.decode(errors="replace")
        # Info-ZIP's field for the name in UTF-8: its tag and size, a version, and a checksum.
        start = extra.find(b"\1" + struct.pack("<I", zlib.crc32(name)))
        if start >= 4 and extra[start - 4 : start - 2] == b"up":
            end = start + int.from_bytes(extra[start - 2 : start], "little")
            return extra[start + 5 : end].decode(errors="replace")
        for encoding in filter(None, (self._encoding, "utf-8")):  # macOS and Linux set no flag
            with suppress(UnicodeError):
                return name.decode(encoding)
        self.foreign = self.foreign or name.decode("cp437")
        return name.decode("cp437")


def zip_members(file: Window, names: ZipNames) -> Iterator[Member]:
    try:
        headers = zipfile.ZipFile(file).infolist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError, struct.error):
        headers = None
    # A zip that was cut just after a zip inside it ends in that one's table of contents.
    if headers is None or (
        file.read_at(0, 4) == ZIP_MARK and all(header.header_offset for header in headers)
    ):
        yield from _members_before_cut(file, names)
        raise Damage(f"is cut off at byte {file.size:,}, or its table of contents is damaged")
    for header in sorted(headers, key=lambda header: header.header_offset):
        sizes = header.compress_size, header.file_size
        numbers = (header.header_offset, *sizes, header.compress_type, header.CRC)
        raw = header.orig_filename.encode("utf-8" if header.flag_bits & _UTF8 else "cp437")
        name = names.decode(raw.partition(b"\0")[0], header.flag_bits, header.extra)
        if header.external_attr >> 28 == 0xA:
            yield Member(name, "unreadable", "a link in a zip file")
        else:
            yield _zip_member(name, header.flag_bits, numbers)


def _members_before_cut(file: Window, names: ZipNames) -> Iterator[Member]:
    """The table of contents is at the end and lost, but each member has a header of its own."""
    place = 0
    while len(header := file.read_at(place, ZIP_HEADER.size)) == ZIP_HEADER.size:
        mark, flags, method, crc, packed, size, *lengths = ZIP_HEADER.unpack(header)
        name = file.read(lengths[0])
        if mark != ZIP_MARK or len(name) < lengths[0]:
            return
        text = names.decode(name, flags, file.read(lengths[1]))
        yield _zip_member(text, flags, (place, packed, size, method, crc))
        if flags & _SIZES_FOLLOW:  # then nothing says where the next header is
            return
        place += ZIP_HEADER.size + sum(lengths) + packed


def _zip_member(name: str, flags: int, numbers: tuple[int, ...]) -> Member:
    name = name.replace("\\", "/")
    if name.endswith("/"):
        return Member(name, "folder")
    if flags & _ENCRYPTED:
        return Member(name, "unreadable", "encrypted in its zip file")
    if numbers[0] < 0:
        return Member(name, "unreadable", "its header in the zip file is damaged")
    return Member(name, "zip", numbers)
