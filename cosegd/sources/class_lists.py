"""Names for classes that shards only number, from a list that lies beside them."""

import json
import re
from contextlib import suppress

from cosegd.errors import UsageError
from cosegd.sources.layout import Layout
from cosegd.sources.names import is_wnid
from cosegd.sources.parquet import distinct
from cosegd.sources.places import Place
from cosegd.sources.reading import read_bytes
from cosegd.sources.tables import read_text

_LISTS = ("classes.txt", "classnames.txt", "classes.json", "synsets.txt", "LOC_synset_mapping.txt")
_LEVELS_UP = 1  # further up, a list is as likely another data set's


def names_for_numbers(labels: list[str], near: Place, layout: Layout) -> dict[str, str]:
    """A name for each label. A list counts from 0, as WebDataset does, unless it gives numbers."""
    if labels and all(label.isdecimal() for label in labels):
        for title, locator in near.nearby(_LISTS, _LEVELS_UP):
            names = _read_list(locator, title)
            if names.keys() >= set(labels):
                layout.notes.append(f"the names of the shards' classes come from {title}")
                return names
            raise UsageError(
                f"{title} has no name for the class {min(set(labels) - names.keys())}, counting "
                "from 0; put each class's number before its name, or move the file away"
            )
        layout.notes.append(
            f"the shards' classes are numbers; a {_LISTS[0]} beside them would name them"
        )
    return {label: label for label in labels}


def _read_list(locator: str, title: str) -> dict[str, str]:
    text = read_text(read_bytes(locator), title)
    if title.lower().endswith(".json"):
        pairs = _json_pairs(text, title)
    else:
        lines = [line.strip() for line in text.splitlines() if line.strip()]
        numbered = [
            found.groups() for line in lines if (found := re.fullmatch(r"(\d+)[\s,;:]+(.+)", line))
        ]
        pairs = numbered if len(numbered) == len(lines) else list(enumerate(lines))
    names = [name[:9] if is_wnid(name[:9]) else name for name in (str(n).strip() for _, n in pairs)]
    return dict(zip((str(number) for number, _ in pairs), distinct(names), strict=True))


def _json_pairs(text: str, title: str) -> list[tuple[object, ...]]:
    """A list of names, names by number, or numbers by name."""
    with suppress(ValueError, RecursionError):
        value = json.loads(text)
        if isinstance(value, list):
            return list(enumerate(value))
        if isinstance(value, dict):
            return [(v, k) if isinstance(v, int) else (k, v) for k, v in value.items()]
    raise UsageError(f"{title} is not a JSON list of the classes' names")
