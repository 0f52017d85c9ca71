"""Taking the metadata out of an image file, for when it is broken and the pixels may not be."""

import re
import struct

_PNG_PIXEL_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND")
_JPEG_MARKER = re.compile(rb"\xff([^\xff\x00])(..)", re.DOTALL)
_JPEG_SEGMENT = re.compile(rb"\xff([\xc0-\xcf\xda-\xfe])(..)", re.DOTALL)
_START_OF_FRAME = (0xC0, 0xC1, 0xC2)
_START_OF_SCAN, _APP0, _APP1, _APP14, _COMMENT = 0xDA, 0xE0, 0xE1, 0xEE, 0xFE


def split_metadata(data: bytes, kind: str) -> tuple[bytes, bytes]:
    """The file with only what its pixels need, and its EXIF block."""
    if kind == "JPEG":
        return _split_jpeg(data)
    if kind == "PNG":
        return _split_png(data)
    if kind == "AVIF":  # an item of an unknown type is ignored; the orientation is kept elsewhere
        return re.sub(rb"(?s)(infe.{8})Exif", rb"\1skip", data, count=1), b""
    return data, b""


def has_every_scan(jpeg: bytes) -> bool:
    """Whether scans have begun for the last bit of all 64 coefficients of each component."""
    components, finished, place = 0, 0, 2
    while marker := _JPEG_SEGMENT.search(jpeg, place):
        code, place = marker[1][0], marker.start(2) + max(2, int.from_bytes(marker[2]))
        body = jpeg[marker.end() : place]
        if code in _START_OF_FRAME and len(body) > 5:
            components = body[5]
        elif code == _START_OF_SCAN and place <= len(jpeg) and len(body) > 5:
            first, last, bits = body[-3:]
            finished += 0 if bits & 0xF else body[0] * (last - first + 1)
    return finished >= 64 * components


def _split_jpeg(data: bytes) -> tuple[bytes, bytes]:
    kept, exif, place = bytearray(data[:2]), b"", 2
    while (marker := _JPEG_MARKER.search(data, place)) and marker[1][0] != _START_OF_SCAN:
        code, place = marker[1][0], marker.start(2) + max(2, int.from_bytes(marker[2]))
        body = data[marker.end() : place]
        if code == _APP1 and body.startswith(b"Exif"):
            exif = exif or body
        # Adobe's segment says how the colours are coded.
        elif not _APP0 <= code <= _COMMENT or (code == _APP14 and len(body) >= 12):
            kept += data[marker.start() : place]
    return bytes(kept) + data[place:], exif


def _split_png(data: bytes) -> tuple[bytes, bytes]:
    kept, exif, place = bytearray(data[:8]), b"", 8
    while place + 8 <= len(data):
        size, name = struct.unpack_from(">I4s", data, place)
        if name in _PNG_PIXEL_CHUNKS:
            kept += data[place : place + size + 12]
        elif name == b"eXIf":
            exif = data[place + 8 : place + 8 + size]
        elif not name.isalpha() or name[:1].isupper():  # not metadata, so the pixels are damaged
            break
        place += size + 12
    return bytes(kept), exif
