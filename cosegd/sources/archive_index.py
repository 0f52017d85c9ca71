"""An archive's members by folder: built once, and kept in the store."""

import gzip
import hashlib
import json
import os
import re
import tempfile
import uuid
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from functools import cache, cached_property
from pathlib import Path
from weakref import WeakValueDictionary

from cosegd.sources.members import Damage, Member
from cosegd.sources.names import is_hidden

_FORMAT = 2
_MOST_LINKS = 8
_MOST_PARTS = 128

Parts = tuple[str, ...]


@dataclass(frozen=True)
class ArchiveIndex:
    stamp: str
    # Each folder's members stay JSON until asked for: a fifth of the memory that objects take.
    folders: dict[str, str]
    damage: str | None
    whole: list[str]  # where there is damage, the folders that ended before it
    foreign_name: str | None = None  # one whose encoding the archive does not tell

    def rows(self, folder: str) -> list[Member]:
        return [Member(*row) for row in json.loads(f"[{self.folders.get(folder, '')[:-1]}]")]

    def members(self, folder: str) -> dict[str, Member]:
        """Of two members with one name, the later counts, as it does in unpacking."""
        return {member.name: member for member in self.rows(folder)}


# Whoever opens an archive that is already open shares its index, with a cache or without.
_IN_USE: WeakValueDictionary[tuple[str, str], ArchiveIndex] = WeakValueDictionary()


class _Progress:
    """Which folders an archive has finished with, if it turns out to be cut here."""

    def __init__(self) -> None:
        self._current: Parts = ()
        self._left: set[Parts] = set()
        self._mixed: set[Parts] = set()  # their subfolders take turns, so any may go on later

    def reach(self, folder: Parts, *, enter: bool) -> None:
        while self._current != folder[: len(self._current)]:
            self._left.add(self._current)
            self._current = self._current[:-1]
        while enter and self._current != folder:
            self._current = folder[: len(self._current) + 1]
            if self._current in self._left:
                self._mixed.add(self._current[:-1])

    def whole(self) -> list[str]:
        return sorted(
            "/".join(folder)
            for folder in self._left
            if not any(folder[:depth] in self._mixed for depth in range(len(folder)))
        )


def build_index(members: Iterable[Member], stamp: str) -> ArchiveIndex:
    rows: defaultdict[Parts, bytearray] = defaultdict(bytearray, {(): bytearray()})
    links: list[tuple[Parts, str]] = []
    progress, damage = _Progress(), None

    def add(folder: Parts, member: Member) -> None:
        rows[folder] += _row(member)

    try:
        for member in members:
            parts = _parts(member.name)
            if ".." in parts or len(parts) > _MOST_PARTS:
                cause = "its name leads out of the archive" if ".." in parts else "nested too deep"
                add((), Member(member.name, "unreadable", cause))
                continue
            if not parts or any(map(is_hidden, parts)):
                continue
            folder = parts if member.kind == "folder" else parts[:-1]
            progress.reach(folder, enter=member.kind != "folder")
            while folder not in rows:
                missing = next(folder[:n] for n in range(len(folder) + 1) if folder[:n] not in rows)
                add(missing[:-1], Member(missing[-1], "folder"))
                rows[missing] = bytearray()
            if member.kind == "link":
                links.append((parts, str(member.detail)))
            if member.kind != "folder":
                add(folder, member._replace(name=parts[-1]))
    except Damage as error:
        damage = str(error)

    folders = {"/".join(folder): rows.pop(folder).decode() for folder in list(rows)}
    index = ArchiveIndex(stamp, folders, damage, progress.whole() if damage else [])
    _follow_links(index, links)
    return index


def index_by_class(members: Iterable[tuple[str, Member]], stamp: str) -> ArchiveIndex:
    """A shard's: each class stands where an archive's has a folder."""
    rows: defaultdict[str, bytearray] = defaultdict(bytearray)
    for label, member in members:
        rows[label] += _row(member)
    return ArchiveIndex(stamp, {label: rows[label].decode() for label in rows}, None, [])


def _row(member: Member) -> bytes:
    return json.dumps(member, separators=(",", ":")).encode() + b","


def safe_parts(name: str) -> Parts:
    """Empty for a hidden file. No part leads upward."""
    parts = tuple(part for part in _parts(name) if part != "..")[-_MOST_PARTS:]
    return () if any(map(is_hidden, parts)) else parts


def _parts(name: str) -> Parts:
    """Like tar itself, drop a leading slash or drive."""
    path = re.sub(r"\A[A-Za-z]:/", "", name)
    return tuple(part for part in path.split("/") if part not in ("", "."))


def _follow_links(index: ArchiveIndex, links: list[tuple[Parts, str]]) -> None:
    members = cache(index.members)
    followed = defaultdict(list)
    for parts, target in links:
        found: Member | None = Member("", "link", target)
        for _ in range(_MOST_LINKS):
            if found and found.kind == "link":
                *folder, name = _parts(str(found.detail)) or ("",)
                found = members("/".join(folder)).get(name)
        if not found or found.kind in ("link", "folder"):
            found = Member("", "unreadable", "a link that leads to no file in its archive")
        followed["/".join(parts[:-1])].append(json.dumps(found._replace(name=parts[-1])) + ",")
    for home, rows in followed.items():
        index.folders[home] += "".join(rows)


class IndexCache:
    """A folder of indexes. Nothing is written before `flush`, when the store is known to be one."""

    def __init__(self, folder: Path | None, encoding: str | None = None) -> None:
        self.folder = folder
        self.encoding = encoding  # of the names in archives
        self.foreign_names: dict[str, str] = {}  # one from each archive that needs an encoding
        self._unsaved: dict[Path, ArchiveIndex] = {}

    def key(self, *identity: object) -> str:
        named = (*identity, self.encoding) if self.encoding else identity
        return hashlib.sha256(ascii(named).encode()).hexdigest()[:32]

    def spool(self, key: str) -> Path:
        """A file for images that cannot be read in place."""
        return (self.folder or Path(self._scratch.name)) / f"{key}.images"

    @cached_property
    def _scratch(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix="cosegd-")

    def get(
        self,
        key: str,
        stamp: str,
        build: Callable[[], ArchiveIndex],
        usable: Callable[[ArchiveIndex], bool] = bool,
    ) -> ArchiveIndex:
        file = self.folder / f"{key}.json.gz" if self.folder else None
        index = _IN_USE.get((key, stamp)) or (_load(file, stamp) if file else None)
        index = index if index and usable(index) else None
        is_new = index is None
        index = _IN_USE[key, stamp] = index or build()
        if file and (is_new or not file.exists()):
            self._unsaved[file] = index
        return index

    def flush(self) -> None:
        for file in list(self._unsaved):
            if index := self._unsaved.pop(file, None):
                _save(index, file)


def _load(file: Path, stamp: str) -> ArchiveIndex | None:
    """None if it is missing, stale or damaged: gzip's checksum sees to that."""
    try:
        fields = json.loads(gzip.decompress(file.read_bytes()))
    except (OSError, EOFError, ValueError, zlib.error):
        return None
    current = fields.pop("format") == _FORMAT and fields["stamp"] == stamp
    return ArchiveIndex(**fields) if current else None


def _save(index: ArchiveIndex, file: Path) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(f".{uuid.uuid4().hex}")
    try:
        with gzip.open(draft, "wt", compresslevel=1) as stream:
            json.dump({"format": _FORMAT, **asdict(index)}, stream)
        os.replace(draft, file)
    finally:
        draft.unlink(missing_ok=True)
