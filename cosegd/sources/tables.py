"""Tables as people and spreadsheets save them: any separator, a title on top, empty rows."""

import csv
import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

from cosegd.errors import UsageError

_SEPARATORS = (",", ";", "\t", "|", " ")
_TITLE_ROWS = 100  # the table must start within these

Rows = Iterator[tuple[int, tuple[Any, ...]]]
_Top = list[tuple[int, list[str]]]


@dataclass(frozen=True)
class Column:
    names: tuple[str, ...]  # its headers, the likeliest first; case and punctuation do not count
    looks: str = ".+"  # a regular expression that finds it in a table with no header

    def fits(self, cell: object) -> bool:
        return isinstance(cell, str) and re.fullmatch(self.looks, cell, re.IGNORECASE) is not None


@dataclass(frozen=True)
class Table:
    name: str  # for messages
    header: list[str]  # "1", "2" and so on, where the file has none
    read: Callable[[Sequence[int]], Rows]  # each row's number, and its cells in these columns
    has_header: bool = True
    unit: str = "line"  # what a row's number counts
    skipped: tuple[int, ...] = ()  # lines above the data that nothing shows to be a title or header
    class_columns: tuple[int, ...] = ()  # those that the file itself declares to hold classes

    def find(self, names: Collection[str]) -> int | None:
        """The column with the first of these names that any has."""
        headers = list(map(plain, self.header))
        found = next((name for name in map(plain, names) if name in headers), None)
        if found and headers.count(found) > 1:
            raise UsageError(f"{self.name} has two columns named {found}; remove or rename one")
        return headers.index(found) if found else None


@dataclass(frozen=True)
class _Shape:
    separator: str
    first_line: int
    width: int
    header: list[str] | None
    skipped: tuple[int, ...] = ()


def plain(header: str) -> str:
    return re.sub(r"[\W_]", "", header).casefold()


def read_text(data: bytes, name: str, encoding: str | None = None) -> str:
    """UTF-8 or UTF-16, with or without a byte order mark, unless `encoding` says otherwise."""
    try:
        return data.decode(encoding or json.detect_encoding(data)).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(
            f"{name}, line {line}: this is not {encoding or 'UTF-8'}; save the file as UTF-8"
        ) from None


def read_table(data: bytes, name: str, columns: Sequence[Column]) -> Rows:
    """Each row's line number and its cells in `columns`, trimmed. `name` is for messages."""
    table = text_table(read_text(data, name), name, columns, columns[-1])
    places = [table.find(column.names) for column in columns]
    if None in places and len(table.header) == len(columns):
        _, first = next(table.read(range(len(columns))), (0, ()))
        places = [next((n for n, cell in enumerate(first) if c.fits(cell)), None) for c in columns]
    found = [place for place in places if place is not None]
    if len(set(found)) < len(columns):
        wanted = " and ".join(column.names[0] for column in columns)
        raise UsageError(f"{name} needs a header row with the columns {wanted}")
    return table.read(found)


def text_table(text: str, name: str, columns: Sequence[Column], telling: Column) -> Table:
    """A header is known by the names of `columns`, and data by a cell that fits `telling`."""
    tops: dict[str, _Top] = {separator: [] for separator in _SEPARATORS}
    for separator, top in tops.items():
        with suppress(csv.Error):  # reported if this turns out to be the separator
            top.extend(islice(_rows(text, separator), _TITLE_ROWS))
    shape = _by_header(tops, columns, telling, name) or _by_data(tops, columns, telling)
    shape = shape or _by_width(tops, columns[0], telling)
    header = shape.header or [str(number + 1) for number in range(shape.width)]
    read = partial(_read, text, name, shape, telling)
    return Table(name, header, read, bool(shape.header), skipped=shape.skipped)


def _read(text: str, name: str, shape: _Shape, telling: Column, places: Sequence[int]) -> Rows:
    try:
        for line, cells in _rows(text, shape.separator):
            if line < shape.first_line or cells == shape.header:
                continue
            if shape.separator == " " and shape.width == 2 and _is_path_and_words(cells, telling):
                cells = [cells[0], " ".join(cells[1:]).strip()]
            if any(cells[shape.width :]):
                raise UsageError(
                    f"{name}, line {line}: more cells than the table has columns; "
                    f"put quotes around a value that holds {shape.separator!r}"
                )
            cells += [""] * (shape.width - len(cells))
            yield line, tuple([cells[place] for place in places])
    except csv.Error as error:
        raise UsageError(f"{name}, {error}") from None


def _rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Without empty rows and comments."""
    lines = (line[0] for line in re.finditer(r"[^\r\n]*(?:\r*\n|\r)|[^\r\n]+", text))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line, odd_quotes = 1, text.count('"') % 2
    try:
        for row in reader:
            # A quote that is never closed swallows the rows after it.
            if reader.line_num > line and odd_quotes:
                raise csv.Error("a quote is never closed")
            cells = [cell.strip() for cell in row]
            if any(cells) and not _is_comment(cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise csv.Error(f"line {line}: {error}") from None


def _is_comment(cells: list[str]) -> bool:
    return cells[0].startswith("#") and (cells[0][1:2] == " " or not any(cells[1:]))


def _is_path_and_words(cells: list[str], telling: Column) -> bool:
    """`1.jpg red fox`. With a number among the words, they may as well be columns."""
    words = cells[1:]
    return (
        len(words) > 1
        and telling.fits(cells[0])
        and not any(_is_number(word) or telling.fits(word) for word in words)
    )


def _is_number(cell: str) -> bool:
    return re.fullmatch(r"[-+]?\d*\.?\d+", cell) is not None


def _width(cells: list[str]) -> int:
    return max(place for place, cell in enumerate(cells) if cell) + 1


def _names(cells: list[str], column: Column) -> bool:
    return not set(map(plain, column.names)).isdisjoint(map(plain, cells))


def _by_header(
    tops: dict[str, _Top], columns: Sequence[Column], telling: Column, name: str
) -> _Shape | None:
    for separator, top in tops.items():
        for number, (line, cells) in enumerate(top):
            # Split at spaces, a title such as "Image and class list" would pass for a header.
            prose = separator == " " and len(cells) > len(columns)
            if prose or any(map(telling.fits, cells)):
                continue
            if all(_names(cells, column) for column in columns):
                for above, row in top[:number]:
                    if any(map(telling.fits, row)) and len(row) == len(cells):
                        raise UsageError(f"{name}, line {above}: a row above the header")
                return _Shape(separator, line + 1, len(cells), cells)
    return None


def _by_data(tops: dict[str, _Top], columns: Sequence[Column], telling: Column) -> _Shape | None:
    """Every row from the first that has a telling cell is data, whatever its shape."""
    data = {
        separator: [(line, cells) for line, cells in top if any(map(telling.fits, cells))]
        for separator, top in tops.items()
    }
    # Split at its space, the file name "IMG 1.jpg" would pass for a class and a path.
    if telling is columns[0]:
        data[" "] = [(line, cells) for line, cells in data[" "] if telling.fits(cells[0])]
    wide = {sep: [row for _, row in rows if _width(row) > 1] for sep, rows in data.items()}
    separator = next((sep for sep in wide if 2 * len(wide[sep]) > max(map(len, wide.values()))), "")
    if not separator:
        return None
    top = tops[separator]
    widths = Counter(
        2 if separator == " " and _is_path_and_words(cells, telling) else _width(cells)
        for cells in wide[separator]
    )
    width = max(sorted(widths), key=widths.__getitem__)
    values = {cell for cells in wide[separator] for cell in cells if cell}
    start = next(n for n, (_, cells) in enumerate(top) if any(map(telling.fits, cells)))
    while start and len(above := top[start - 1][1]) == width and not values.isdisjoint(above[1:]):
        start -= 1  # it has one of the classes, and a path of another kind
    if (
        start
        and len(header := top[start - 1][1]) >= width
        and _width(header) > 1
        and separator != " "
    ):
        known = any(_names(header, column) for column in columns)
        skipped = () if known else tuple(line for line, _ in top[:start])
        return _Shape(separator, top[start][0], len(header), header, skipped)
    return _Shape(separator, top[start][0], width, None, tuple(line for line, _ in top[:start]))


def _by_width(tops: dict[str, _Top], key: Column, telling: Column) -> _Shape:
    """Nothing looks like data, as in a table of ids. Its first full row may be a header."""
    for separator, top in tops.items():
        widths = Counter(len(cells) for _, cells in top)
        width = max(sorted(widths, reverse=True), key=widths.__getitem__, default=0)
        if width < 2 or any(telling.fits(cell) for _, cells in top for cell in cells):
            continue
        full = [(line, cells) for line, cells in top if len(cells) == width and _width(cells) > 1]
        # A title may have the header's width and one of its words, but then the header follows.
        for (line, cells), (_, after) in zip(full, [*full[1:], (0, [])], strict=True):
            if _names(cells, key) and not _names(after, key):
                return _Shape(separator, line + 1, width, cells)
        if full and not any(set(full[0][1]) & set(cells) for _, cells in full[1:]):
            line, cells = full[0]
            return _Shape(separator, line + 1, width, cells, tuple(n for n, _ in top if n <= line))
        return _Shape(separator, 1, width, None)
    top = tops[","]
    if top and len(top[0][1]) == 1 and _names(top[0][1], key):
        return _Shape("\t", top[0][0] + 1, 1, top[0][1])
    return _Shape("\t", 1, 1, None)
