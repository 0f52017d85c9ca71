"""A table of images and their classes as a source."""

import os
import posixpath
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from urllib.parse import unquote

from cosegd.errors import IncompleteClass, UsageError
from cosegd.sources import columns, locations, urls
from cosegd.sources.archive_index import IndexCache
from cosegd.sources.containers import images_below
from cosegd.sources.folder_names import mentions_masks, words_of
from cosegd.sources.json_tables import json_table
from cosegd.sources.layout import Layout
from cosegd.sources.listing import Entry, Listing
from cosegd.sources.matching import match
from cosegd.sources.names import is_image, is_parquet
from cosegd.sources.options import SourceOptions
from cosegd.sources.parquet import parquet_table
from cosegd.sources.places import place_at
from cosegd.sources.reading import read_bytes
from cosegd.sources.tables import Table, read_text, text_table
from cosegd.text import counted

_PROBES = 20
_TABLE_FOLDERS = {"meta", "metadata", "lists", "splits", "csv"}


@dataclass
class Manifest:
    name: str
    rows: dict[str, list[str]]  # the images of each class, as the table names them
    guessed: bool  # no header says that these are classes
    notes: list[str] = field(default_factory=list)

    def paths(self) -> set[str]:
        return set(chain.from_iterable(self.rows.values()))


def open_table(locator: str, title: str, encoding: str | None) -> Table:
    if is_parquet(title):
        return parquet_table(locator, title)
    try:
        text = read_text(read_bytes(locator), title, encoding)
    except UsageError as error:
        raise UsageError(f"{error}, or give its --encoding") from None
    if title.lower().endswith((".json", ".jsonl", ".ndjson")):
        return json_table(text, title)
    return text_table(text, title, (columns.PATH, columns.CLASS), columns.PATH)


def read_manifest(table: Table, options: SourceOptions, default: str | None = None) -> Manifest:
    """With a `default`, that is the class of every image."""
    path_column = columns.path_column(table, options.path_column)
    chosen = columns.ClassColumns(())
    if not default:
        chosen = columns.class_columns(table, path_column, options.label_column)
    by_cell: defaultdict[columns.Labels, list[str]] = defaultdict(list)
    first_rows: dict[columns.Labels, int] = {}
    half_empty = []
    for number, (cell, *cells) in table.read([path_column, *chosen.places]):
        try:
            path, labels = _path_in(cell), chosen.labels(cells) or default or ""
        except UsageError as error:
            raise UsageError(f"{table.name}, {table.unit} {number}: {error}") from None
        if path and labels:
            by_cell[labels].append(path)
            first_rows.setdefault(labels, number)
        else:
            half_empty.append(number)

    manifest = Manifest(table.name, {}, chosen.guessed)
    texts = {cell for cell in by_cell if isinstance(cell, str)}
    header = table.header[chosen.places[0]] if chosen.places else ""
    given = "none" if default or table.class_columns else options.label_separator
    if separator := columns.find_separator(texts, header, table.name, given):
        manifest.notes.append(f"in {table.name}, {separator!r} parts the classes of one image")
    spellings: dict[str, tuple[str, int]] = {}
    for labels, number in first_rows.items():
        paths = by_cell.pop(labels)
        for label in columns.as_tuple(labels, separator):
            spelling, first = spellings.setdefault(_folded(label), (label, number))
            # Not merged: ImageNet's "Cardigan" is a dog, and its "cardigan" is not.
            if spelling != label and not table.class_columns:
                raise UsageError(
                    f"{table.name}, {table.unit} {number}: is {label!r} the class {spelling!r} of "
                    f"{table.unit} {first}? Spell them alike, or give one another name"
                )
            manifest.rows.setdefault(label, []).extend(paths)
    if chosen.guessed and table.has_header:
        manifest.notes.append(f"the classes are taken from the column {header} of {table.name}")
    if table.skipped:
        manifest.notes.append(
            f"{table.name} begins with {counted(len(table.skipped), 'row')} taken for a title or "
            f"header, up to line {table.skipped[-1]}: left out"
        )
    if half_empty:
        manifest.notes.append(
            f"{table.name} has {counted(len(half_empty), 'row')} with no path or no class, "
            f"first on {table.unit} {half_empty[0]}: left out"
        )
    return manifest


def manifest_layout(location: str, cache: IndexCache, options: SourceOptions, flat: bool) -> Layout:
    """Paths start at the table's folder. If they lead nowhere, the images are looked for."""
    default = locations.name_of(location).rpartition(".")[0] if flat else None
    manifest = read_manifest(open_table(location, location, options.encoding), options, default)
    folder = locations.parent(location)
    if options.image_folder:
        folder = image_folder(options.image_folder, folder)
    rows = [paths[n * len(paths) // 2] for paths in manifest.rows.values() for n in (0, 1)]
    probes = [*islice(rows, 0, None, len(rows) // _PROBES + 1)]
    found = None
    if probes and not any(urls.is_url(row) or _is_file(_location(folder, row)) for row in probes):
        found = _search(manifest, folder, cache) or None
        name = locations.name_of(folder)
        if not found and (mentions_masks(name) or _TABLE_FOLDERS & set(words_of(name))):
            found = _search(manifest, locations.parent(folder), cache) or None
        if not found and not any(map(is_image, probes)):
            raise UsageError(
                f"no image in or below {folder} has a name from {location}, such as {probes[0]}; "
                "say where they are with --image-folder, or name their column with --path-column"
            )
    return Layout(listers(manifest, folder, found), manifest.notes)


def image_folder(given: str, home: str) -> str:
    """From the table's folder or, where there is none such, from the current one."""
    for folder in (_location(home, _path_in(given)), locations.absolute(given)):
        if _kind(folder):
            return folder
    if urls.is_web(folder := _location(home, _path_in(given))):  # it may have no index page
        return folder
    raise UsageError(f"the image folder {given} does not exist, in {home} or here")


def listers(
    manifest: Manifest, folder: str, found: Mapping[str, Entry] | None
) -> dict[str, Callable[[], Listing]]:
    rows = manifest.rows
    return {label: partial(_listing, folder, label, rows[label], found) for label in rows}


def _search(manifest: Manifest, folder: str, cache: IndexCache) -> dict[str, Entry]:
    place = place_at(folder, cache) if _kind(folder) else None
    return match(manifest.paths(), images_below(place), manifest.name) if place else {}


def _kind(location: str) -> str | None:
    try:
        return locations.status(location).kind
    except OSError:
        return None


def _is_file(location: str) -> bool:
    return _kind(location) == "file"


def _folded(label: str) -> str:
    """What is left of a class's name once slips of typing are taken out."""
    return unicodedata.normalize("NFKC", label).casefold().replace("_", " ").rstrip(".,; ")


def _path_in(cell: object) -> str:
    path = columns.text_of(cell.get("path") if isinstance(cell, dict) else cell)
    if "\0" in path:
        raise UsageError("the path holds a NUL character")
    if urls.is_url(path):
        return locations.absolute(path)
    return path and posixpath.normpath(path.replace("\\", "/"))


def _listing(
    folder: str, label: str, rows: list[str], found: Mapping[str, Entry] | None
) -> Listing:
    """A file's path in its class is what follows a folder named as the class, where there is one.

    Files that would then share a path keep more of theirs.
    """
    listing = Listing()
    if found is None:
        files = {file: Entry("", file, "") for file in (_location(folder, row) for row in rows)}
    else:
        files = {locations.join(folder, found[r].path): found[r] for r in rows if r in found}
        listing.unreadable = {row: "no image has this name" for row in rows if row not in found}
        if not files:
            raise IncompleteClass(f"none of its images is found, such as {rows[0]}")
    choices = {location: _names(location, folder, label) for location in files}
    chosen = {location: names[0] for location, names in choices.items()}
    for choice in (1, 2):
        uses = Counter(chosen.values())
        chosen |= {file: choices[file][choice] for file, name in chosen.items() if uses[name] > 1}
    listing.entries = [files[location]._replace(path=name) for location, name in chosen.items()]
    return listing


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
