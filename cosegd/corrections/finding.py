"""From the names in people's files to the store's images."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property, lru_cache
from urllib.parse import unquote

from cosegd.errors import UsageError
from cosegd.export.classes import CLASS_LIST, title
from cosegd.export.folder import RESERVED
from cosegd.export.names import flat_name, folder_names, ignoring_case, stems
from cosegd.results.result import Result
from cosegd.results.selection import Selection
from cosegd.results.view import resolve
from cosegd.sources.names import stem_of_image
from cosegd.store.index import Index
from cosegd.text import listed, printable

_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}(-|__)")  # which Label Studio puts before a file's name


class ClassImages:
    def __init__(self, results: Selection) -> None:
        self.by_path = {result.path: result for result in results}

    @cached_property
    def by_hash(self) -> dict[str, Result]:
        return {result.hash: result for result in reversed(self.by_path.values())}

    @cached_property
    def _spellings(self) -> list[dict[str, list[Result]]]:
        """The strictest first: as exports write them, with or without the extension, any case."""
        exact, loose = defaultdict(list), defaultdict(list)
        exported = [stems(self.by_path, [".png"], fold) for fold in (str, ignoring_case)]
        for path, result in self.by_path.items():
            names = {path, printable(path), stem_of_image(path), *(each[path] for each in exported)}
            for name in names:
                exact[name].append(result)
            for name in set(map(ignoring_case, names)):
                loose[name].append(result)
        return [{exported[0][path]: [each] for path, each in self.by_path.items()}, exact, loose]

    def named(self, name: str) -> list[Result]:
        """By a path, or a stem."""
        if name in self.by_path:
            return [self.by_path[name]]
        return self.with_stem(name)

    def with_stem(self, name: str) -> list[Result]:
        exported, exact, loose = self._spellings
        return exported.get(name) or exact.get(name) or loose.get(ignoring_case(name), [])


class Finder:
    """Every image of a store as it is now, rejected ones too."""

    def __init__(self, index: Index) -> None:
        self.all = Selection(index, resolve(index, kind="masks"), {"include_rejected": True})
        self.snapshots = {snapshot.label: snapshot for snapshot in self.all.view.snapshots}
        if not self.snapshots:
            raise UsageError(f"the store {index.folder} has no masks yet: see `cosegd status`")
        self.of_class = lru_cache(None)(lambda label: ClassImages(self.all.filter(label)))
        self._labels: dict[str, set[str]] = defaultdict(set)
        for fold in (str, ignoring_case):
            for label, folder in folder_names(
                self.snapshots, (*RESERVED, CLASS_LIST), fold
            ).items():
                for name in (
                    label,
                    printable(label),
                    folder,
                    title(label, self.snapshots[label].words),
                ):
                    self._labels[ignoring_case(name)].add(label)

    def label(self, name: str) -> str | None:
        """The class that a folder's or a category's name stands for."""
        found = (
            {name}
            if name in self.snapshots
            else self._labels.get(ignoring_case(name.strip()), set())
        )
        return min(found) if len(found) == 1 else None

    def unknown_class(self, name: str) -> str:
        return f"'{printable(name)}' is no class of this store, which has {listed(self.snapshots)}"

    def in_classes(self, name: str) -> Iterator[tuple[ClassImages, str]]:
        """Each way to read `name` as <class>/<rest>. A class's name may hold a slash."""
        for slash in re.finditer("/", name):
            if (label := self.label(name[: slash.start()])) is not None:
                yield self.of_class(label), name[slash.end() :]

    def by_content(self, label: str, key: str, path: str = "") -> Result | None:
        """Also where the file, or the class's folder, has been renamed since."""
        if label not in self.snapshots:
            heirs = self._by_hash.get(key, [])
            return heirs[0] if len(heirs) == 1 else None
        images = self.of_class(label)
        same = images.by_path.get(path)
        return same if same and same.hash == key else images.by_hash.get(key)

    @cached_property
    def _by_hash(self) -> dict[str, list[Result]]:
        found = defaultdict(list)
        for label in self.snapshots:
            for key, result in self.of_class(label).by_hash.items():
                found[key].append(result)
        return found

    def by_name(self, name: str) -> list[Result]:
        """By <class>/<path>, in whatever folder. A name from Windows has backslashes."""
        for spelling in dict.fromkeys([name, name.replace("\\", "/")]):
            parts = spelling.split("/")
            for start in range(len(parts)):
                for images, rest in self.in_classes("/".join(parts[start:])):
                    if found := images.named(rest):
                        return found
        return []

    def by_file_name(self, name: str) -> list[Result]:
        """As annotation tools name an image: often by its last part alone, or as a URL."""
        plain = unquote(name.rpartition("?d=")[2]).replace("\\", "/")
        if found := self.by_name(name) or self.by_name(plain):
            return found
        last = posixpath.basename(plain)
        for each in (posixpath.basename(name), last, _UPLOAD_PREFIX.sub("", last)):
            if found := self._by_last_part.get(_key(each), []):
                nearer = [result for result in found if f"/{plain}".endswith(f"/{result.path}")]
                longest = max((len(result.path) for result in nearer), default=0)
                return [result for result in nearer if len(result.path) == longest] or found
        return []

    @cached_property
    def _by_last_part(self) -> dict[str, list[Result]]:
        found = defaultdict(list)
        for label in self.snapshots:
            for path, result in self.of_class(label).by_path.items():
                found[_key(posixpath.basename(path))].append(result)
                found[ignoring_case(flat_name(label, path, result.hash))].append(result)
        return found


def _key(file: str) -> str:
    return ignoring_case(stem_of_image(file))


def the_one(found: list[Result], what: str) -> Result:
    """Copies of one photograph in a class are one image."""
    if not found:
        raise UsageError(f"{what} is of no image in the store")
    if len({(result.label, result.hash) for result in found}) > 1:
        names = listed([f"{result.label}/{result.path}" for result in found])
        raise UsageError(f"{what} could be of several images: {names}. Name it as one of them")
    return found[0]
