"""The words for wnids, from `LOC_synset_mapping.txt` or `words.txt`."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

from cosegd.errors import ImageError, UsageError
from cosegd.sources import locations
from cosegd.sources.archive_index import IndexCache
from cosegd.sources.layouts import files_about
from cosegd.sources.names import is_wnid
from cosegd.sources.patterns import is_pattern
from cosegd.sources.places import files_above, place_at
from cosegd.sources.reading import read_bytes
from cosegd.sources.tables import read_text

WORDS_FILES = ("LOC_synset_mapping.txt", "words.txt")
_LINE = re.compile(r"""[\s,;"]*([^\s,;|:"]+)[\s,;|:"]+(.*)""")


def read_words(location: str, labels: Collection[str]) -> dict[str, str]:
    """A file that the user named. It must be about these classes."""
    location = locations.absolute(location)
    words = _parse(read_lines(location, location), labels)
    if not words:
        raise UsageError(f"{location} has no line of a class and its words, for any class here")
    return words


def find_words(sources: Sequence[str], labels: Collection[str]) -> dict[str, str]:
    """From the files in and above the sources, the nearest first."""
    wnids = set(filter(is_wnid, labels))
    words: dict[str, str] = {}
    for title, locator in (file for source in sources if wnids for file in _nearby(source)):
        # A words.txt that merely lies near the source may be anything, and must not stop a job.
        with suppress(UsageError, OSError):
            words = _parse(read_lines(locator, title), wnids) | words
        if len(words) == len(wnids):
            break
    return words


def read_lines(locator: str, title: str) -> list[str]:
    try:
        return read_text(read_bytes(locator), title).splitlines()
    except FileNotFoundError:
        raise UsageError(f"{title} does not exist") from None
    except ImageError as error:
        raise UsageError(f"{title}: {error}") from None


def _nearby(source: str) -> Iterator[tuple[str, str]]:
    location = locations.absolute(source)
    if not is_pattern(location) and (place := place_at(location, IndexCache(None))):
        return files_about(place, WORDS_FILES)
    return ((file, file) for file in files_above(location, WORDS_FILES))


def _parse(lines: list[str], labels: Collection[str]) -> dict[str, str]:
    words = {}
    for match in filter(None, map(_LINE.match, lines)):
        label = match[1].lower() if is_wnid(match[1].lower()) else match[1]
        if label in labels and (text := " ".join(match[2].split()).rstrip(' ,;"')):
            words[label] = text
    return words
