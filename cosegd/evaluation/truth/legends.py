"""Label files, which say what the values of the masks beside them mean."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from cosegd.errors import CosegdError
from cosegd.evaluation.truth.values import packed
from cosegd.evaluation.truth.vocabularies import BACKGROUND, canonical

MAX_LEGEND_BYTES = 1 << 20  # a longer file lists images, not classes

_NAME = re.compile(r"label|class|categor|colou?r|palette|legend|dataset_meta", re.IGNORECASE)
_OF_IMAGES = re.compile(r"\.(jpe?g|png|bmp|tiff?|webp)\b", re.IGNORECASE)
_SUFFIXES = (".txt", ".csv", ".tsv", ".json")
_HEX = re.compile(r"#([0-9a-f]{6})\b", re.IGNORECASE)
_NUMBER = re.compile(r"(?<![\w.#-])(\d{1,9})(?:\.0*)?(?![\w.-])")
_CHANNELS = {"r": 0, "red": 0, "g": 1, "green": 1, "b": 2, "blue": 2}
_INDEX_KEYS = ("id", "index", "idx", "value")
_NAME_KEYS = ("name", "title", "label", "class", "class_name")
_HEADINGS = {*_NAME_KEYS, "names", "labels", "classes", "classname", "category"}


class Entry(NamedTuple):
    name: str
    number: int | None = None
    colour: int | None = None


@dataclass(frozen=True)
class Legend:
    file: Path
    entries: tuple[Entry, ...]

    @property
    def is_of_masks(self) -> bool:
        """A list of a classifier's classes has neither colours nor a background."""
        return any(e.colour is not None or canonical(e.name) in BACKGROUND for e in self.entries)


def legends_in(folder: Path) -> list[Legend]:
    """The likeliest first."""
    try:
        named = [file for file in folder.iterdir() if file.suffix.lower() in _SUFFIXES]
    except PermissionError:  # above the truth that was named
        return []
    files = sorted(file for file in named if _NAME.search(file.stem) and file.name[0] != ".")
    found = [Legend(file, entries) for file in files if (entries := read_legend(file))]
    return sorted(found, key=lambda legend: not legend.is_of_masks)


def read_legend(file: Path) -> tuple[Entry, ...]:
    """Nothing if it is another kind of file."""
    if not file.is_file() or file.stat().st_size > MAX_LEGEND_BYTES:
        return ()
    data = file.read_bytes()
    text = data.decode(json.detect_encoding(data), "replace")
    if _OF_IMAGES.search(text):
        return ()
    if file.suffix.lower() != ".json":
        return _from_lines(text)
    try:
        return tuple(_from_json(json.loads(text)))
    except (ValueError, RecursionError) as error:
        if "}\n{" in text.replace("\r", ""):  # JSON Lines: a row for each image
            return ()
        raise CosegdError(f"the label file {file} cannot be read: {error}") from None


def _from_lines(text: str) -> tuple[Entry, ...]:
    """A line has a name, and in any order an index, a colour, both or neither."""
    entries, columns = [], [3, 0, 1, 2]  # of numbers: the index is 3, and the channels 0 to 2
    for line in map(str.strip, text.splitlines()):
        words = re.findall(r"[a-z]+", line.lower())
        if len({_CHANNELS[word] for word in words if word in _CHANNELS}) == 3:
            columns = [_CHANNELS.get(w, 3) for w in words if w in _CHANNELS or w in _INDEX_KEYS]
        if line.startswith("#") and not _HEX.match(line):
            continue
        colours = [int(digits, 16) for digits in _HEX.findall(line)]
        line = _HEX.sub(";", line)
        numbers = list(map(int, _NUMBER.findall(line)))
        cells = (cell.strip(" \"'()[]") for cell in re.split(r"[,;:=|\t]", _NUMBER.sub(";", line)))
        if name := next(filter(None, cells), None):
            held = dict(zip(reversed(columns), reversed(numbers), strict=False))
            if held.keys() >= {0, 1, 2}:
                entries.append(Entry(name, held.get(3), packed(held[0], held[1], held[2])))
            else:
                entries.append(Entry(name, next(iter(numbers), None), next(iter(colours), None)))
    # Among lines with values, one that has none is a title or a header.
    valued = [entry for entry in entries if entry[1:] != (None, None)]
    if 2 * len(valued) >= min(len(entries), 4):
        return tuple(valued)
    return tuple(entry for entry in entries if canonical(entry.name) not in _HEADINGS)


def _from_json(data: Any) -> Iterator[Entry]:
    if isinstance(data, dict):
        for key in ("label_map", "id2label", "classes", "categories", "labels", "names"):
            if isinstance(data.get(key), list | dict):
                yield from _from_json(data[key])
                return
        for key, item in data.items():
            if not key.isdecimal():
                yield Entry(key, item if isinstance(item, int) else None, _colour(item))
            elif name := _name(item):
                yield Entry(name, int(key))
    elif isinstance(data, list):
        for item in filter(_name, data):
            facts = item if isinstance(item, dict) else {}
            index = facts.get("id", facts.get("index"))
            yield Entry(
                _name(item), index if isinstance(index, int) else None, _colour(facts.get("color"))
            )


def _name(item: Any) -> str:
    if isinstance(item, dict):
        item = next((item[key] for key in _NAME_KEYS if key in item), None)
    return item if isinstance(item, str) else ""


def _colour(item: Any) -> int | None:
    if isinstance(item, str) and (digits := _HEX.fullmatch(item)):
        return int(digits[1], 16)
    if isinstance(item, list) and len(item) == 3 and all(isinstance(n, int) for n in item):
        return packed(*item)
    return None
