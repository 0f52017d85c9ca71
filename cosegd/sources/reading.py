"""The bytes that a locator stands for.

A locator is a location, `tar:OFFSET:SIZE:LOCATION` for bytes inside a file,
`zip:OFFSET:PACKED:SIZE:METHOD:CRC:LOCATION` for the zip member whose header is at OFFSET, or
`snappy:OFFSET:PACKED:LITERAL:SKIP:SIZE:LOCATION` for an extract from a page of a Parquet file.
"""

import bz2
import io
import os
import re
import stat
import struct
import zipfile
import zlib
from collections.abc import Callable

from cosegd.errors import ImageError, SourceError
from cosegd.sources import snappy, urls
from cosegd.sources.locations import open_file

MAX_FILE_BYTES = 1 << 30  # 200 megapixels of uncompressed RGBA fit
ZIP_HEADER = struct.Struct("<4s2xHH4xIIIHH")  # mark, flags, method, CRC, two sizes, two lengths
ZIP_MARK = b"PK\x03\x04"
_DEFLATE64 = 9  # what Windows Explorer writes for large folders
_MEMBER = re.compile(
    r"(?:tar:(\d+):(\d+)|(?:zip|snappy):(\d+):(\d+):(\d+):(\d+):(\d+)):(.*)", re.DOTALL
)


def read_bytes(locator: str) -> bytes:
    """Raises FileNotFoundError, PermissionError or ImageError for a fault of this one file.

    SourceError and any other OSError are the world's.
    """
    member = parse_member(locator)
    if member is None:
        return urls.read(locator, _check_size) if urls.is_url(locator) else _read_local(locator)
    archive, numbers = member
    if locator.startswith("zip"):
        return _read_zip_member(archive, *numbers)
    _check_size(numbers[-1])
    if locator.startswith("snappy"):
        return snappy.unpack(read_range(archive, *numbers[:2]), *numbers[2:])
    return read_range(archive, *numbers)


def parse_member(locator: str) -> tuple[str, list[int]] | None:
    """The archive's location and the numbers, if the locator is a member's."""
    match = _MEMBER.fullmatch(locator)
    if match is None:
        return None
    *numbers, archive = match.groups()
    return archive, [int(number) for number in numbers if number is not None]


def read_range(location: str, offset: int, size: int) -> bytes:
    """Part of an archive. Trouble with the archive is never the fault of one image in it."""
    try:
        if size == 0:
            return b""
        if urls.is_url(location):
            data = urls.read_range(location, offset, size)
        else:
            with io.BufferedReader(open_file(location), 1) as file:  # type: ignore[type-var]
                file.seek(offset)
                data = file.read(size)
    except OSError as error:
        raise SourceError(f"{location} cannot be read: {error.strerror or error}") from None
    if len(data) > size:
        raise SourceError(f"the server of {location} does not send ranges of bytes")
    if len(data) < size:
        raise SourceError(f"{location} has changed: it ends before byte {offset + size:,}")
    return data


def zip_data_offset(location: str, header_offset: int) -> int:
    mark, *_, name, extra = ZIP_HEADER.unpack(read_range(location, header_offset, ZIP_HEADER.size))
    if mark != ZIP_MARK:
        raise ImageError("its header in the zip file is damaged")
    return header_offset + ZIP_HEADER.size + name + extra


def _check_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise ImageError(f"the file has {size:,} bytes, over the limit of 1 GiB")


def _read_local(path: str) -> bytes:
    try:
        with open_file(path) as file:
            info = os.fstat(file.fileno())
            if not stat.S_ISREG(info.st_mode):
                raise ImageError("not a regular file")
            _check_size(info.st_size)
            return file.read()
    except (IsADirectoryError, NotADirectoryError):
        raise FileNotFoundError(f"{path} is no longer a file") from None


def _inflate64(packed: bytes, most: int) -> bytes:
    from stream_inflate import stream_inflate64

    data = bytearray()
    for piece in stream_inflate64()[0]([packed]):
        data += piece
        if len(data) >= most:
            break
    return bytes(data)


_INFLATERS: dict[int, Callable[[bytes, int], bytes]] = {
    zipfile.ZIP_DEFLATED: lambda data, most: zlib.decompressobj(-15).decompress(data, most),
    zipfile.ZIP_BZIP2: lambda data, most: bz2.BZ2Decompressor().decompress(data, most),
    _DEFLATE64: _inflate64,
}


def _read_zip_member(
    location: str, offset: int, packed: int, size: int, method: int, crc: int
) -> bytes:
    _check_size(max(size, packed))
    if method != zipfile.ZIP_STORED and method not in _INFLATERS:
        raise ImageError(f"zip method {method} cannot be read in place; unzip the archive")
    data = read_range(location, zip_data_offset(location, offset), packed)
    if method in _INFLATERS:
        try:
            data = _INFLATERS[method](data, size + 1)  # no more than it declares
        except (MemoryError, ImportError):
            raise
        except Exception as error:  # each library has types of its own
            cause = str(error) or type(error).__name__
            raise ImageError(f"damaged in its zip file: {cause}") from None
    if (len(data), zlib.crc32(data)) != (size, crc):
        raise ImageError("damaged in its zip file: it fails its checksum")
    return data
