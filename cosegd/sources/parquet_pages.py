"""Where in a Parquet file the bytes of each image lie, so that one can be read without its page.

pyarrow reads no less than a page, which is a hundred images or more, and does not tell offsets. So
the pages of the one column are walked here, as the Parquet and Thrift specifications lay them out.
"""

import io
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

from cosegd.sources import snappy

_DATA, _DICTIONARY, _DATA_V2 = 0, 2, 3
_PLAIN, _BY_DICTIONARY, _RUN_LENGTHS = 0, (2, 8), 3
_LARGEST_HEADER = 1 << 24


class NotInPlace(Exception):
    """The column is compressed or encoded so that its values cannot be read one by one."""


class Value(NamedTuple):
    kind: str  # of its locator
    numbers: tuple[int, ...]
    head: bytes  # its first bytes, which tell its format


def values_in(file: IO[bytes], chunk: Any, top_level: int) -> Iterator[Value | None]:
    """For each row of pyarrow's `chunk` of a column, whose highest definition level is given."""
    if chunk.compression not in ("SNAPPY", "UNCOMPRESSED") or "DELTA" in str(chunk.encodings):
        raise NotInPlace
    place = min(filter(None, (chunk.dictionary_page_offset, chunk.data_page_offset)))
    left = chunk.num_values
    dictionary: list[Value | None] = []
    while left > 0:
        file.seek(place)
        header = _struct(file)
        kind, size, packed = header[1], header[2], header[3]
        start, place = file.tell(), file.tell() + packed
        if not 0 <= packed <= chunk.total_compressed_size:
            raise ValueError("a page is larger than its column")
        data, packs = file.read(packed), chunk.compression == "SNAPPY"
        if kind == _DICTIONARY:
            dictionary = list(_Page(data, start, size, packs).values(0, header[7][1]))
        elif kind in (_DATA, _DATA_V2):
            if kind == _DATA:
                count, encoding = header[5][1], header[5][2]
                if top_level and header[5][3] != _RUN_LENGTHS:
                    raise NotInPlace
                page = _Page(data, start, size, packs)
                skip = 4 + int.from_bytes(page.data[:4], "little") if top_level else 0
                levels = page.data[4:skip]
            else:
                count, encoding, skip = header[8][1], header[8][4], 0
                ahead = header[8][5] + header[8][6]
                levels, packs = data[header[8][6] : ahead], packs and header[8].get(7, True)
                page = _Page(data[ahead:], start + ahead, size - ahead, packs)
            if not 0 < count <= left:
                raise ValueError("a page has more values than its column")
            there = [level == top_level for level in _runs(levels, top_level.bit_length(), count)]
            values = _page_values(page, skip, encoding, sum(there), dictionary)
            yield from [values.pop() if is_there else None for is_there in there]
            left -= count


class _Page:
    def __init__(self, data: bytes, offset: int, size: int, is_packed: bool) -> None:
        import pyarrow

        self.data, self._offset, self._stream = data, offset, None
        if is_packed and size:
            self.data = pyarrow.decompress(data, size, "snappy", asbytes=True)
            self._stream = snappy.Stream(data)

    def values(self, place: int, count: int) -> Iterator[Value | None]:
        """Each follows its length."""
        for _ in range(count):
            start, size = place + 4, int.from_bytes(self.data[place : place + 4], "little")
            if (place := start + size) > len(self.data):
                raise ValueError("a value is longer than its page")
            head = bytes(self.data[start : start + 12])
            if not (self._stream and size):
                yield Value("tar", (self._offset + start, size), head)
            elif not (extract := self._stream.extract(start, size)):
                raise NotInPlace
            elif extract.literal == extract.packed:
                yield Value("tar", (self._offset + extract.offset, size), head)
            else:
                yield Value("snappy", (self._offset + extract.offset, *extract[1:]), head)


def _page_values(
    page: _Page, skip: int, encoding: int, count: int, dictionary: list[Value | None]
) -> list[Value | None]:
    """The last one first."""
    if encoding == _PLAIN or not count:
        return list(page.values(skip, count))[::-1]
    if encoding in _BY_DICTIONARY:
        return [dictionary[n] for n in _runs(page.data[skip + 1 :], page.data[skip], count)][::-1]
    raise NotInPlace


def _runs(data: bytes, width: int, count: int) -> list[int]:
    """Numbers of `width` bits, in runs of one number and in packed groups of eight."""
    stream = io.BytesIO(data)
    numbers = [] if width else [0] * count
    while len(numbers) < count:
        length, is_packed = divmod(_varint(stream), 2)
        if is_packed:
            for _ in range(min(length, count)):
                group = int.from_bytes(stream.read(width), "little")
                numbers += [group >> (n * width) & ((1 << width) - 1) for n in range(8)]
        else:
            numbers += [int.from_bytes(stream.read(-(-width // 8)), "little")] * min(length, count)
    return numbers[:count]


def _varint(file: IO[bytes]) -> int:
    number = 0
    for shift in range(0, 70, 7):
        byte = file.read(1)[0]
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            break
    return number


def _struct(file: IO[bytes]) -> dict[int, Any]:
    """By field number, in Thrift's compact protocol. Only the types that page headers have."""
    fields: dict[int, Any] = {}
    number = 0
    while byte := file.read(1)[0]:
        step, kind = divmod(byte, 16)
        number = number + step if step else _varint(file) >> 1
        if kind in (1, 2):
            fields[number] = kind == 1
        elif kind in (4, 5, 6):
            zigzag = _varint(file)
            fields[number] = zigzag >> 1 ^ -(zigzag & 1)
        elif kind == 8:  # bytes: statistics, which may hold two whole images
            file.seek(min(_varint(file), _LARGEST_HEADER), io.SEEK_CUR)
        elif kind == 12:
            fields[number] = _struct(file)
        else:
            raise NotInPlace
    return fields
