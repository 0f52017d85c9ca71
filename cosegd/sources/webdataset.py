"""WebDataset's tars: files that share a key are one sample, such as `17.jpg` and `17.cls`."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice, takewhile
from typing import Any

from cosegd.errors import UsageError
from cosegd.sources import columns
from cosegd.sources.archive_index import safe_parts
from cosegd.sources.members import Damage, Member, Window, tar_members
from cosegd.sources.names import is_archive, is_image, is_jpeg
from cosegd.sources.tables import plain

_LABEL_FILES = ("cls", "class", "label", "cls.txt", "class.txt", "label.txt")
_CLASS_FIELDS = columns.CLASS.names
_LARGEST_LABEL = 1 << 20
_FIRST_MEMBERS = 24


def first_samples(file: Window, wanted: str | None) -> tuple[bool, set[str], bool]:
    """Whether any has a class, the kinds of file beside their images, and if all lie at the top."""
    members: list[Member] = []
    with suppress(Damage):
        first = islice(tar_members(file), _FIRST_MEMBERS)
        members.extend(takewhile(lambda member: not is_archive(member.name), first))
    found = list(_samples(file, members, wanted))
    kinds = {kind for _, _, beside in found for kind in beside}
    return any(labels for _, labels, _ in found), kinds, all("/" not in m.name for m, *_ in found)


def has_label_file(kinds: set[str]) -> bool:
    return not kinds.isdisjoint(_LABEL_FILES)


def samples(file: Window, wanted: str | None) -> Iterator[tuple[Member, columns.Labels]]:
    """Each sample's image and its classes. Raises Damage."""
    return ((image, labels) for image, labels, _ in _samples(file, tar_members(file), wanted))


def _samples(
    file: Window, members: Iterable[Member], wanted: str | None
) -> Iterator[tuple[Member, columns.Labels, list[str]]]:
    images: defaultdict[str, list[Member]] = defaultdict(list)
    beside: defaultdict[str, dict[str, Any]] = defaultdict(dict)
    read = (*_LABEL_FILES, *filter(None, [wanted]))
    for member in members:
        parts = safe_parts(member.name)
        if not parts or member.kind == "folder":
            continue
        name = "/".join(parts)
        key, kind = _key_and_kind(name, read)
        if is_image(name):
            images[key].append(member._replace(name=name))
        elif member.kind == "tar":
            offset, size = map(int, member.detail)
            worth = (kind in read or kind == "json") and size <= _LARGEST_LABEL
            # Now, while the bytes that came with its header are at hand.
            beside[key] |= (
                _fields(kind, file.read_at(offset, size), wanted) if worth else {kind: None}
            )
    for key, files in images.items():
        first_dot = key.find(".", key.rfind("/") + 1)
        if first_dot < 0 or key in beside:
            fields = beside.get(key, {})
        elif (short := key[:first_dot]) in beside and short in images:
            continue  # `17.mask.png` beside `17.jpg`
        else:
            fields = beside.get(short, {})
        yield min(files, key=lambda m: not is_jpeg(m.name)), _labels(fields, wanted), list(fields)


def _key_and_kind(name: str, known: Iterable[str]) -> tuple[str, str]:
    kind = max((each for each in known if name.endswith(f".{each}")), key=len, default="")
    kind = kind or name.rpartition(".")[2]
    return name[: -len(kind) - 1], kind.lower()


def _fields(kind: str, data: bytes, wanted: str | None) -> dict[str, Any]:
    """Of JSON only the class is kept, and the names of the other fields."""
    if kind != "json":
        return {kind: data.decode(errors="replace").strip()}
    with suppress(ValueError, RecursionError):
        if isinstance(record := json.loads(data), dict):
            names = {plain(name): name for name in record}
            fits = [
                names[n] for n in map(plain, [wanted] if wanted else _CLASS_FIELDS) if n in names
            ]
            fits.sort(key=lambda name: _are_numbers(record[name]))
            return {
                **dict.fromkeys(f"json:{name}" for name in record),
                "json": fits and record[fits[0]],
            }
    return {"json": None}


def _are_numbers(value: Any) -> bool:
    values = value if isinstance(value, list | tuple) else [value]
    return all(columns.text_of(each).lstrip("-").isdecimal() for each in values)


def _labels(fields: dict[str, Any], wanted: str | None) -> columns.Labels:
    """A name is preferred to a number, and else `.cls` to JSON."""
    kinds = (wanted.lower(), "json") if wanted else (*_LABEL_FILES, "json")
    found = []
    for kind in kinds:
        with suppress(UsageError):  # a field that is no name
            found.append(columns.labels_in(fields.get(kind)))
    return min(filter(None, found), key=_are_numbers, default="")
