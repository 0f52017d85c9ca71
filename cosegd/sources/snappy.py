"""A few bytes from the middle of a Snappy stream, without the rest.

A stream is a row of pieces: literals, which hold their bytes, and copies of earlier output. Images
barely compress, so each is mostly literals, and seldom needs anything that came before it.
"""

from array import array
from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

_FURTHEST = 1 << 17  # compressors start afresh every 64 KiB


class Extract(NamedTuple):
    offset: int  # of the packed bytes that are needed
    packed: int
    literal: int  # they begin with so many bytes of a literal
    skip: int  # of their output
    size: int


def unpack(data: bytes, literal: int, skip: int, size: int) -> bytes:
    """The bytes of an Extract. Damaged input gives other bytes, or fewer."""
    output = bytearray(data[:literal])
    for _, place, length, distance in _pieces(data, literal):
        if not distance:
            output += data[place : place + length]
        elif distance >= length:
            output += output[len(output) - distance : len(output) - distance + length]
        else:
            output += (output[-distance:] * (length // distance + 1))[:length]
        if len(output) >= skip + size:
            break
    return bytes(output[skip : skip + size])


class Stream:
    """Where each piece of a whole, valid stream is."""

    def __init__(self, data: bytes) -> None:
        self._starts, self._places, self._distances = array("q"), array("q"), array("q")
        start = 0
        after_size = next(place for place, byte in enumerate(data) if byte < 0x80) + 1
        for tag, place, length, distance in _pieces(data, after_size):
            self._starts.append(start)
            self._places.append(tag if distance else place)
            self._distances.append(distance)
            start += length

    def extract(self, start: int, size: int) -> Extract | None:
        """None if the bytes depend on too much before them."""
        starts, places, distances = self._starts, self._places, self._distances
        end = start + size
        first = last = bisect_right(starts, end - 1) - 1
        needed = start
        while True:
            if distances[first]:
                needed = min(needed, starts[first] - distances[first])
            elif starts[first] <= needed:
                break
            if start - needed > _FURTHEST:
                return None
            first -= 1
        offset = places[first] + needed - starts[first]
        literal = (starts[first + 1] if first < last else end) - needed
        # A copy's tag has at most five bytes, and the stream's end is followed by the file's.
        stop = places[last] + (5 if distances[last] else end - starts[last])
        return Extract(offset, stop - offset, literal, start - needed, size)


def _pieces(data: bytes, tag: int) -> Iterator[tuple[int, int, int, int]]:
    """Where each one's tag is and ends, its length, and how far back it copies from, or 0."""
    end = len(data)
    while tag < end:
        kind, bits = data[tag] & 3, data[tag] >> 2
        after = tag + 1 + (max(0, bits - 59), 1, 2, 4)[kind]
        number = int.from_bytes(data[tag + 1 : after], "little")
        if kind == 0:
            length = (number if bits >= 60 else bits) + 1
            yield tag, after, length, 0
            after += length
        elif kind == 1:
            yield tag, after, (bits & 7) + 4, (bits >> 3 << 8) + number
        else:
            yield tag, after, bits + 1, number
        tag = after
