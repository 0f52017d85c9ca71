"""Tables as people and spreadsheets save them: any separator, a title on top, empty rows."""

import csv
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from cosegd.errors import UsageError

_SEPARATORS = (",", ";", "\t", "|", " ")
_TITLE_ROWS = 100  # the table must start within these


@dataclass(frozen=True)
class Column:
    names: tuple[str, ...]  # its headers, the likeliest first; case and punctuation do not count
    looks: str = ".+"  # a regular expression that finds it in a table with no header


@dataclass(frozen=True)
class _Shape:
    separator: str
    first_row: int
    places: tuple[int, ...]
    width: int
    header: list[str] | None


def read_text(data: bytes, name: str) -> str:
    """UTF-8 or UTF-16, with or without a byte order mark."""
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(
            f"{name}, line {line}: this is not UTF-8; save the file as UTF-8"
        ) from None


def read_table(
    data: bytes, name: str, columns: Sequence[Column]
) -> Iterator[tuple[int, tuple[str, ...]]]:
    """Each row's line number and its cells in `columns`, trimmed. `name` is for messages."""
    text = read_text(data, name)
    shape = _find_shape(text, name, columns)
    rows = _rows(text, shape.separator)
    try:
        for line, cells in islice(rows, shape.first_row, None):
            if not any(cells) or cells == shape.header or _is_comment(cells):
                continue
            if any(cells[shape.width :]):
                raise UsageError(
                    f"{name}, line {line}: more cells than the table has columns; "
                    f"put quotes around a value that holds {shape.separator!r}"
                )
            cells += [""] * (shape.width - len(cells))
            yield line, tuple(cells[place] for place in shape.places)
    except csv.Error as error:
        raise UsageError(f"{name}, {error}") from None


def _rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    lines = (line[0] for line in re.finditer(r"[^\r\n]*(?:\r*\n|\r)|[^\r\n]+", text))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            # A quote that is never closed swallows the rows after it.
            if reader.line_num > line and text.count('"') % 2:
                raise csv.Error("a quote is never closed")
            yield line, [cell.strip() for cell in cells]
            line = reader.line_num + 1
    except csv.Error as error:
        raise csv.Error(f"line {line}: {error}") from None


def _is_comment(cells: list[str]) -> bool:
    return cells[0].startswith("#") and (cells[0][1:2] == " " or not any(cells[1:]))


def _find_shape(text: str, name: str, columns: Sequence[Column]) -> _Shape:
    tops: dict[str, list[list[str]]] = {separator: [] for separator in _SEPARATORS}
    for separator, top in tops.items():
        with suppress(csv.Error):  # reported if this turns out to be the separator
            for _, cells in islice(_rows(text, separator), _TITLE_ROWS):
                top.append(cells)
    for separator, top in tops.items():
        for number, cells in enumerate(top):
            # Split at spaces, a title such as "Image and class list" would pass for a header.
            prose = separator == " " and len(cells) > len(columns)
            if not prose and (places := _places_by_header(cells, name, columns)):
                return _Shape(separator, number + 1, places, len(cells), cells)
    shapes = [
        _Shape(separator, number, places, max(places) + 1, None)
        for separator, top in tops.items()
        for number, cells in enumerate(top)
        if not (cells and _is_comment(cells)) and (places := _places_by_looks(cells, columns))
        # Split at its space, the file name "IMG 1.jpg" would pass for a class and a path.
        if separator != " " or list(places) == sorted(places)
    ]
    if not shapes:
        wanted = " and ".join(column.names[0] for column in columns)
        raise UsageError(f"{name} needs a header row with the columns {wanted}")
    return min(shapes, key=lambda shape: shape.first_row)


def _plain(header: str) -> str:
    return re.sub(r"[\W_]", "", header).casefold()


def _places_by_header(cells: list[str], name: str, columns: Sequence[Column]) -> tuple[int, ...]:
    headers = [_plain(cell) for cell in cells]
    found = [next((n for n in map(_plain, c.names) if n in headers), "") for c in columns]
    if not all(found):
        return ()
    for header in found:
        if headers.count(header) > 1:
            raise UsageError(f"{name} has two columns named {header}; remove or rename one")
    return tuple(map(headers.index, found))


def _places_by_looks(cells: list[str], columns: Sequence[Column]) -> tuple[int, ...]:
    """With no header, a row must hold these columns and no others."""
    free = [place for place, cell in enumerate(cells) if cell]
    if len(free) != len(columns):
        return ()
    places = []
    for column in columns:
        fitting = [p for p in free if re.fullmatch(column.looks, cells[p], re.IGNORECASE)]
        if not fitting:
            return ()
        places.append(fitting[0])
        free.remove(fitting[0])
    return tuple(places)
