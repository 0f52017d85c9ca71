"""A table of paths and classes as a source."""

import os
import posixpath
import re
import unicodedata
from collections import Counter, defaultdict
from functools import lru_cache, partial
from urllib.parse import unquote

from cosegd.errors import UsageError
from cosegd.sources import locations, urls
from cosegd.sources.folders import look_up
from cosegd.sources.layouts import Layout
from cosegd.sources.listing import Listing
from cosegd.sources.names import IMAGE_EXTENSIONS
from cosegd.sources.reading import read_bytes
from cosegd.sources.tables import Column, read_table
from cosegd.text import counted

_IMAGE = f".+({'|'.join(map(re.escape, IMAGE_EXTENSIONS))})"
_COLUMNS = (
    Column(
        (
            *("path", "file path", "image path", "img path", "relative path", "url", "image url"),
            *("uri", "file", "file name", "image file", "image name", "image", "img", "photo"),
            *("paths", "files", "file paths", "file names", "images"),
        ),
        looks=_IMAGE,
    ),
    Column(
        (
            *("class", "class name", "label name", "label", "class label", "wnid", "synset"),
            *("category", "category name", "species", "classes", "labels", "class id"),
        ),
        looks=f"(?!{_IMAGE}$).+",
    ),
)


def read_manifest(location: str) -> Layout:
    rows: defaultdict[str, list[str]] = defaultdict(list)
    half_empty = []
    first_seen: dict[str, tuple[str, int]] = {}
    for line, (path, label) in read_table(read_bytes(location), location, _COLUMNS):
        if path and label:
            label = " ".join(unicodedata.normalize("NFC", label).split())
            spelling, first_line = first_seen.setdefault(_folded(label), (label, line))
            try:
                # Not merged: ImageNet's "Cardigan" is a dog, and its "cardigan" is not.
                if spelling != label:
                    raise UsageError(
                        f"is {label!r} the class {spelling!r} of line {first_line}? "
                        "Spell them alike, or give one another name"
                    )
                rows[label].append(_checked(path))
            except UsageError as error:
                raise UsageError(f"{location}, line {line}: {error}") from None
        elif path or label:
            half_empty.append(line)
    folder = locations.parent(location)
    layout = Layout({label: partial(_listing, folder, label, rows[label]) for label in rows})
    if half_empty:
        layout.notes.append(
            f"{location} has {counted(len(half_empty), 'row')} with no path or no class, "
            f"first on line {half_empty[0]}: left out"
        )
    return layout


@lru_cache(maxsize=1 << 16)
def _folded(label: str) -> str:
    """What is left of a class's name once slips of typing are taken out."""
    return unicodedata.normalize("NFKC", label).casefold().replace("_", " ").rstrip(".,; ")


def _checked(path: str) -> str:
    if "\0" in path:
        raise UsageError("the path holds a NUL character")
    if urls.is_url(path):
        return locations.absolute(path)
    return posixpath.normpath(path.replace("\\", "/"))


def _listing(folder: str, label: str, paths: list[str]) -> Listing:
    """A file's path in its class is what follows a folder named as the class, where there is one.

    Files that would then share a path keep more of theirs.
    """
    files = (_location(folder, path) for path in paths)
    choices = {location: _names(location, folder, label) for location in files}
    chosen = {location: names[0] for location, names in choices.items()}
    for choice in (1, 2):
        uses = Counter(chosen.values())
        chosen |= {file: choices[file][choice] for file, name in chosen.items() if uses[name] > 1}
    return look_up({name: location for location, name in chosen.items()})


def _location(folder: str, path: str) -> str:
    if urls.is_url(path):
        return path
    if os.path.isabs(path) or path.startswith("~/"):
        return locations.absolute(path)
    if not urls.is_url(folder):
        return locations.absolute(locations.join(folder, path))
    while path.startswith("../"):
        folder, path = locations.parent(folder), path[3:]
    return locations.join(folder, path)


def _names(location: str, folder: str, label: str) -> tuple[str, str, str]:
    """From the class's folder, from the manifest's, and from the top."""
    whole, base = _parts(location), _parts(folder)
    near = whole[len(base) :] if whole[: len(base)] == base else whole
    short = near[near.index(label) + 1 :] if label in near[:-1] else near
    return "/".join(short), "/".join(near), "/".join(whole)


def _parts(location: str) -> list[str]:
    path = unquote(location) if location.startswith("http") else location
    parts = path.replace(os.sep, "/").split("/")
    return [part.rstrip(":") or "_" for part in parts if part not in ("", ".", "..")]
