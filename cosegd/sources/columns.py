"""Which columns of a table hold the images and their classes, and what their cells mean."""

import ast
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import Any

from cosegd.errors import UsageError
from cosegd.sources.folder_names import mentions_masks, words_of
from cosegd.sources.names import IMAGE_EXTENSIONS
from cosegd.sources.tables import Column, Table, plain

_PATHS = (
    *("path", "file path", "image path", "img path", "relative path", "url", "image url"),
    *("uri", "file", "file name", "image file", "image name", "image", "img", "photo"),
    *("paths", "files", "file paths", "file names", "images"),
)
_IDS = ("image id", "img id", "img name", "file id", "photo id", "id", "id code", "key", "name")
PATH = Column((*_PATHS, *_IDS), rf"[^\t;|]+({'|'.join(map(re.escape, IMAGE_EXTENSIONS))})")
CLASS = Column(
    (
        *("class", "class name", "label name", "label", "class label", "wnid", "synset"),
        *("category", "category name", "species", "classes", "labels", "class id"),
        *("breed", "cls", "target", "tag", "tags", "categories", "label id", "category id"),
    )
)
_LISTS = ("classes", "labels", "tags", "categories")
_NEVER_CLASSES = {
    *("caption", "captions", "text", "description", "prompt", "comment", "notes", "title"),
    *("width", "height", "size", "bytes", "x", "y", "w", "h", "xmin", "ymin", "xmax", "ymax"),
    *("bbox", "box", "split", "set", "subset", "fold", "valid", "train", "test", "unnamed"),
    *("index", "license", "licence", "author", "photographer", "credit", "url", "source", "date"),
    *("time", "timestamp", "latitude", "longitude", "hash", "md", "sha", "score", "path"),
}
_YES, _NO = {"1", "true", "yes", "x"}, {"", "0", "-1", "false", "no"}
_WHOLE_NUMBER = re.compile(r"-?\d{1,15}\.0+([eE]\+00)?")
_SAMPLE = 200

Labels = str | tuple[str, ...]  # text, which may yet be a list, or names that are known to be apart


class NoClasses(UsageError):
    """A table that says nothing about classes, such as one of captions."""


@dataclass(frozen=True)
class ClassColumns:
    places: tuple[int, ...]
    names: tuple[str, ...] = ()  # with a column for each class, theirs
    guessed: bool = False  # no header says so: it is the only column left

    def labels(self, cells: Sequence[Any]) -> Labels:
        if len(self.places) == 1:
            return labels_in(cells[0])
        if not self.names:
            return tuple(label for cell in cells for label in as_tuple(labels_in(cell)))
        marks = [text_of(cell).lower() for cell in cells]
        for name, mark in zip(self.names, marks, strict=True):
            if mark not in _YES and mark not in _NO:
                raise UsageError(f"the column {name} holds {mark!r}, which is neither 0 nor 1")
        return tuple(name for name, mark in zip(self.names, marks, strict=True) if mark in _YES)


def path_column(table: Table, wanted: str | None) -> int:
    if wanted:
        return _named(table, wanted)
    if (place := table.find(_PATHS)) is not None:
        return place
    sample = _sample(table, range(len(table.header)))
    fitting = [place for place in sample if any(map(PATH.fits, sample[place]))]
    fitting = [place for place in fitting if not mentions_masks(table.header[place])] or fitting
    if len(fitting) == 1:
        return fitting[0]
    if not fitting and (place := table.find(_IDS)) is not None:
        return place
    if len(table.header) == 1:
        return 0
    if len(table.header) == 2 and (place := table.find(CLASS.names)) is not None:
        return 1 - place
    raise UsageError(f"{_columns(table)}; which holds the images? Name it with --path-column")


def class_columns(table: Table, taken: int | None, wanted: str | None) -> ClassColumns:
    """`taken` is the column of images."""
    if wanted:
        names = [wanted] if table.find([wanted]) is not None else wanted.split(",")
        places = tuple(_named(table, name) for name in names)
        return _one_each(table, _sample(table, places)) or ClassColumns(places)
    if len(table.class_columns) == 1:
        return ClassColumns(table.class_columns)
    if (place := table.find(CLASS.names)) is not None:
        return ClassColumns((place,))
    words = {n: set(words_of(name)) for n, name in enumerate(table.header) if name and n != taken}
    likely = [n for n in words if words[n] & {"class", "label", "labels", "category", "species"}]
    sample = _sample(table, [n for n in words if not _is_never_a_class(table.header[n])])
    sample = {
        n: cells for n, cells in sample.items() if any(cells) and not any(map(PATH.fits, cells))
    }
    if table.has_header and (each := _one_each(table, sample)):
        return each
    if len(likely) == 1:
        return ClassColumns((likely[0],))
    if not table.has_header and len(sample) > 1:  # the numbers beside a name are its box
        named = {n: cells for n, cells in sample.items() if re.search(r"[^\W\d]", "".join(cells))}
        sample = named or sample
    sample = {n: cells for n, cells in sample.items() if len(set(cells)) < max(20, len(cells))}
    marks = table.has_header and {"0"} <= {c for cells in sample.values() for c in cells} <= {
        "0",
        "1",
    }
    if len(sample) == 1 and not marks:  # in a column such as `has_cactus`, 0 is no class
        return ClassColumns(tuple(sample), guessed=True)
    fault = UsageError if sample else NoClasses
    raise fault(f"{_columns(table)}; which holds the classes? Name it with --label-column")


def _is_never_a_class(header: str) -> bool:
    words = [word for word in words_of(header) if word not in ("is", "image", "file")]
    return plain(header) == "id" or (bool(words) and _NEVER_CLASSES.issuperset(words))


def _one_each(table: Table, sample: dict[int, list[str]]) -> ClassColumns | None:
    marks = {cell.lower() for cells in sample.values() for cell in cells}
    if len(sample) < 2 or not marks <= _YES | _NO:
        return None
    return ClassColumns(tuple(sample), tuple(_tidy(table.header[place]) for place in sample))


def _sample(table: Table, places: Sequence[int]) -> dict[int, list[str]]:
    rows = [cells for _, cells in islice(table.read(places), _SAMPLE)] if places else []
    return {place: [text_of(row[n]) for row in rows] for n, place in enumerate(places)}


def _named(table: Table, name: str) -> int:
    if name in table.header:
        return table.header.index(name)
    if (place := table.find([name])) is not None:
        return place
    if name.isdecimal() and 0 < int(name) <= len(table.header):
        return int(name) - 1
    raise UsageError(f"{_columns(table)}, and none named {name}")


def _columns(table: Table) -> str:
    if table.has_header:
        return f"{table.name} has the columns {', '.join(table.header[:50]) or '(none)'}"
    line, cells = next(table.read(range(len(table.header))), (0, ()))
    shown = ", ".join(f"{number} ({cell[:40]})" for number, cell in enumerate(cells[:50], 1))
    if not line:
        raise NoClasses(f"{table.name} is empty")
    return f"{table.name} has no header; on line {line} are the columns {shown}"


def text_of(cell: Any) -> str:
    """A number as a person would write it: pandas saves the class 3 as 3.0 if one is missing."""
    if cell is None or cell != cell:
        return ""
    text = str(cell).strip()
    return str(int(float(text))) if _WHOLE_NUMBER.fullmatch(text) else text


def labels_in(cell: Any) -> Labels:
    if isinstance(cell, str):
        return _labels_in_text(cell)
    if isinstance(cell, dict):
        raise UsageError(f"the class is not a name, but has the fields {', '.join(map(str, cell))}")
    if isinstance(cell, list | tuple):
        return tuple(dict.fromkeys(label for each in cell for label in as_tuple(labels_in(each))))
    return _labels_in_text(text_of(cell))


@lru_cache(maxsize=1 << 16)
def _labels_in_text(text: str) -> Labels:
    if re.fullmatch(r"\[[^\[\]]*\]", text):  # a list, as JSON, Python or NumPy prints it
        listed = re.sub(r"""(?<=['"\d])\s+(?=['"\d])""", ",", text) if "," not in text else text
        with suppress(ValueError, SyntaxError):
            return labels_in(ast.literal_eval(listed))
        return tuple(filter(None, map(_tidy, text[1:-1].split(","))))
    label = _tidy(text_of(text))
    return "" if label == "-1" else label  # how test sets say that they have none


def _tidy(label: str) -> str:
    return " ".join(unicodedata.normalize("NFC", label).split())


def as_tuple(labels: Labels, separator: str | None = None) -> tuple[str, ...]:
    if isinstance(labels, tuple):
        return labels
    pieces = labels.split(separator) if separator else [labels]
    return tuple(dict.fromkeys(filter(None, map(str.strip, pieces))))


def find_separator(cells: Collection[str], header: str, name: str, given: str | None) -> str | None:
    """What parts the classes in one cell, if anything does. `cells` are the distinct ones."""
    if given:
        return {"none": None, "space": " "}.get(given, given)
    for separator in "|;, ":
        lists = {cell: as_tuple(cell, separator) for cell in cells if separator in cell}
        lists = {cell: pieces for cell, pieces in lists.items() if len(pieces) > 1}
        if not lists:
            continue
        uses = Counter(piece for cell in cells for piece in as_tuple(cell, separator))
        plural = plain(header) in _LISTS
        known = 2 * sum(all(p in cells for p in pieces) for pieces in lists.values()) > len(lists)
        numbers = separator != "," and all(map(str.isdecimal, uses))
        shared = max(uses.values()) > 1
        if separator in "|;":
            sure, possible = plural or known, shared
        else:
            sure, possible = (
                plural and (known or len(uses) < len(cells)),
                known or (plural and shared),
            )
        if sure or numbers:
            return separator
        if possible:
            spelt = "space" if separator == " " else repr(separator)
            raise UsageError(
                f"{name}: is {min(lists)!r} one class or several? "
                f"Give --label-separator {spelt} for several, or --label-separator none for one"
            )
    return None
