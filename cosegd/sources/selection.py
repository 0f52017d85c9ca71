"""Which classes a job is to do."""

import difflib
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from cosegd.errors import UsageError
from cosegd.sources import urls
from cosegd.sources.locations import absolute
from cosegd.sources.names import TABLE_EXTENSIONS, is_wnid
from cosegd.sources.words import WORDS_FILES, find_words, read_lines, read_words

_WNID = re.compile(r"\bn[0-9]{8}\b", re.IGNORECASE)
_NUMBER = re.compile(r" \(\d+\)$")  # that tells namesakes apart
_HEADERS = ("class", "classes", "label", "labels", "wnid", "wnids", "synset", "synsets", "name")
_MOST_COMMAS = 20  # in one class's name or words


def select_classes(
    wanted: Sequence[str] | None,
    labels: Sequence[str],
    *,
    locations: Sequence[str],
    words_file: str | None,
) -> dict[str, str | None]:
    """The chosen labels, sorted, with their words. `wanted` holds names, or files of them."""
    known = set(labels)
    words = read_words(words_file, known) if words_file else find_words(locations, known)
    chosen = known if wanted is None else choose_classes(wanted, known, words)
    return {label: words.get(label) for label in sorted(chosen)}


def choose_classes(wanted: Sequence[str], known: set[str], words: dict[str, str]) -> set[str]:
    """The labels that `wanted` stands for, among the `known` ones."""
    names = _Names(known, words)
    chosen: set[str] = set()
    for item in names.rejoined(wanted):
        if not names.matches(item) and _is_file(item):
            chosen.update(_from_file(absolute(item), names))
        else:
            chosen.add(names.resolve(item))
    if not chosen:
        raise UsageError("the list of classes is empty")
    return chosen


def matching_classes(
    names: Iterable[str], known: set[str], words: dict[str, str]
) -> dict[str, set[str]]:
    """The labels that each name could stand for."""
    meanings = _Names(known, words)
    return {name: meanings.matches(name) for name in names}


def _is_file(name: str) -> bool:
    return urls.is_url(name) or os.path.isfile(os.path.expanduser(name))


def _plain(name: str) -> str:
    composed = unicodedata.normalize("NFC", name).casefold()
    return " ".join(re.sub(r"[-_,]", " ", composed).split())


class _Names:
    """Every way to name the classes that the sources have."""

    def __init__(self, labels: set[str], words: dict[str, str]) -> None:
        self._labels, self._words = labels, words
        self._meanings: defaultdict[str, set[str]] = defaultdict(set)
        for label in labels:
            text = words.get(label, "")
            for name in filter(
                None,
                map(_plain, (label, *_NUMBER.sub("", label).split(","), text, *text.split(","))),
            ):
                self._meanings[name].add(label)

    def matches(self, name: str) -> set[str]:
        return {name} if name in self._labels else self._meanings.get(_plain(name), set())

    def rejoined(self, pieces: Sequence[str]) -> Iterator[str]:
        """Undo the splitting at commas where a name holds them, as 'crib, cot' does."""
        start = 0
        while start < len(pieces):
            ends = range(min(len(pieces), start + _MOST_COMMAS), start + 1, -1)
            end = next((e for e in ends if self._is_one_name(pieces[start:e])), start + 1)
            name, start = ",".join(pieces[start:end]), end
            if name.strip():
                yield name if name in self._labels else name.strip()

    def _is_one_name(self, pieces: Sequence[str]) -> bool:
        return any(
            "," in label + self._words.get(label, "")
            and not all(piece in self._labels for piece in pieces)
            for label in self.matches(",".join(pieces))
        )

    def resolve(self, name: str) -> str:
        found = sorted(self.matches(name))
        if len(found) > 1:
            raise UsageError(f"{name} is ambiguous; name one of: {self._described(found)}")
        if not found:
            raise UsageError(f"no class is named {name}{self._hint(name)}")
        return found[0]

    def _described(self, labels: Sequence[str]) -> str:
        words = self._words
        return ", ".join(
            f"{label} ({words[label]})" if label in words else label for label in labels
        )

    def _hint(self, name: str) -> str:
        if name.lower().endswith(TABLE_EXTENSIONS):
            return ", and no file is"
        if not self._words and any(map(is_wnid, self._labels)) and not re.search(r"\d", name):
            return f"; words need {' or '.join(WORDS_FILES)} beside the source, or --words FILE"
        plain = _plain(name)
        near = difflib.get_close_matches(plain, self._meanings, 5)
        near += [known for known in sorted(self._meanings) if plain in known.split()]
        labels = list(dict.fromkeys(label for n in near for label in sorted(self._meanings[n])))
        if labels:
            return f"; near it: {self._described(labels[:5])}"
        more = ", ..." if len(self._labels) > 5 else ""
        return f"; the classes are: {self._described(sorted(self._labels)[:5])}{more}"


def _from_file(file: str, names: _Names) -> Iterator[str]:
    """A line holds names, or wnids with any remarks. A header row may follow a title."""
    lines = [line.strip() for line in read_lines(file, file)]
    rows = [[piece.strip("\"' ") for piece in re.split(r"[,;\t]", line)] for line in lines]
    start = 0
    for number, (line, pieces) in enumerate(zip(lines, rows, strict=True)):
        if _WNID.search(line) or any(map(names.matches, pieces)):
            break
        if any(_plain(piece) in _HEADERS for piece in pieces):
            start = number + 1
    for number in range(start, len(lines)):
        line = lines[number]
        if names.matches(line):
            items: Iterable[str] = [line]
        else:
            items = () if line[:1] == "#" else _WNID.findall(line) or names.rejoined(rows[number])
        try:
            yield from map(names.resolve, items)
        except UsageError as error:
            raise UsageError(f"{file}, line {number + 1}: {error}") from None
