"""What a folder of ground truth holds, and which image each truth is of."""

import operator
import os
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from cosegd.errors import CosegdError, UsageError
from cosegd.evaluation.truth.boxes import Annotation, read_solution
from cosegd.sources.names import is_hidden

_KINDS = {
    **dict.fromkeys((".png", ".bmp", ".gif", ".tif", ".tiff"), "mask"),
    **dict.fromkeys((".jpg", ".jpeg"), "jpeg"),
    **dict.fromkeys((".csv", ".tsv", ".txt"), "table"),
    ".xml": "boxes",
    ".mat": "regions",
    ".seg": "seg",
}
_MARK = re.compile(r"[-_.](gt|mask|seg|label)\Z")  # as in MSRC's 1_1_s_GT.bmp


@dataclass(frozen=True, eq=False)
class Truth:
    name: str  # folded, without its extension
    folders: tuple[str, ...]  # folded, from the truth folder's own name down
    files: tuple[Path, ...]  # several only for .seg, which has a file for each annotator
    annotation: Annotation | None = None  # for a row of a table
    row: str = ""  # that row's name, as it is spelt there


class Subject(NamedTuple):
    """An image that may have a truth."""

    label: str
    path: str
    hash: str | None  # None if it was refused


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def find_truths(place: Path, photo_folders: Collection[Path] = ()) -> dict[str, list[Truth]]:
    """Those of each kind: "mask", "boxes" and "regions". Images in `photo_folders` are no masks."""
    if not place.exists():
        raise UsageError(f"the truth {place} does not exist")
    # A folder of masks may lie inside a source, if it is named itself.
    photos = set(photo_folders).difference(place.resolve().parents)
    found: dict[str, list[Truth]] = defaultdict(list)
    for folders, real, files in _walk(place):
        among_photos = not photos.isdisjoint((real, *real.parents))
        for file in files:
            kind = _KINDS.get(file.suffix.lower())
            if kind and not (among_photos and kind in ("mask", "jpeg")):
                found[kind].append(Truth(_fold(file.stem), folders, (file,)))

    known = {truth.name for truth in found["boxes"]}
    for table in found["table"]:
        for image, annotation in _rows(table.files[0], named=table.files[0] == place).items():
            if (name := _fold(image)) not in known:
                known.add(name)
                found["boxes"].append(Truth(name, (), table.files, annotation, image))
    annotators = defaultdict(list)
    for truth in found["seg"]:
        annotators[truth.name].append(truth.files[0])
    for name in annotators.keys() - {truth.name for truth in found["regions"]}:
        found["regions"].append(Truth(name, (), tuple(annotators[name])))
    truths = {kind: found[kind] for kind in ("mask", "boxes", "regions")}
    # JPEGs are nearly always the photographs, so they are masks only where nothing else is truth.
    return truths if any(truths.values()) else truths | {"mask": found["jpeg"]}


def _walk(place: Path) -> Iterator[tuple[tuple[str, ...], Path, list[Path]]]:
    if not place.is_dir():
        yield (), place.resolve().parent, [place]
        return
    top = Path(os.path.abspath(place))
    for parent, folders, files in _top_down(top):
        real = parent.resolve()
        # A link to a folder that the walk is already in would never end.
        above = {folder.resolve() for folder in parent.parents}
        folders[:] = [] if real in above else sorted(f for f in folders if not is_hidden(f))
        if real not in above:
            names = top.name, *parent.relative_to(top).parts
            shown = [parent / name for name in sorted(files) if not is_hidden(name)]
            yield tuple(map(_fold, names)), real, shown


def _top_down(top: Path) -> Iterator[tuple[Path, list[str], list[str]]]:
    def fail(error: OSError) -> None:
        raise CosegdError(f"the truth {error.filename} cannot be read: {error.strerror}")

    for parent, folders, files in os.walk(top, onerror=fail, followlinks=True):
        yield Path(parent), folders, files


def _rows(file: Path, *, named: bool) -> dict[str, Annotation]:
    """Other tables lie among truth too, and Kaggle's sample submission has the same columns."""
    name = file.name.lower()
    if named or "solution" in name:
        return read_solution(file)
    if "submission" not in name and not name.endswith(".txt"):
        with suppress(UsageError):
            return read_solution(file)
    return {}


def match(
    truths: Collection[Truth], subjects: Iterable[Subject], labels: Collection[str]
) -> dict[tuple[str, str], Truth]:
    """Each image's truth, by class and path. Names must agree, and folders settle ties.

    A folder that is named after one of `labels`, or stands beside one that is, holds one class.
    """
    by_name = defaultdict(list)
    for truth in truths:
        by_name[truth.name].append(truth)
        if _MARK.search(truth.name):
            by_name[_MARK.sub("", truth.name)].append(truth)
    folded = set(map(_fold, labels))
    above_classes = {
        folders[:depth]
        for folders in {truth.folders for truth in truths}
        for depth, name in enumerate(folders)
        if name in folded
    }
    places = {
        name: _by_place(found, above_classes) for name, found in by_name.items() if len(found) > 1
    }
    claims: dict[Truth, list[tuple[tuple[int, ...], Subject]]] = defaultdict(list)
    for subject in subjects:
        *folders, file = _fold(subject.path).split("/")
        label = _fold(subject.label)
        ranked = []
        for name in {file, posixpath.splitext(file)[0]} & by_name.keys():
            place = places.get(name) or _by_place(by_name[name], above_classes)
            for truth, below in (*place.get(label, ()), *place.get(None, ())):
                if (rank := _rank(truth, below, folders)) is not None:
                    ranked.append(((*rank, name == file, name == truth.name), truth))
        if ranked:
            best = max(rank for rank, _ in ranked)
            first, *others = (truth for rank, truth in ranked if rank == best)
            if others:
                raise CosegdError(
                    f"both {first.files[0]} and {others[0].files[0]} may be the truth of "
                    f"{subject.label}/{subject.path}: give a folder that holds only one"
                )
            claims[first].append((best, subject))
    return {
        (subject.label, subject.path): truth
        for truth, rivals in claims.items()
        for subject in _winners(truth, rivals)
    }


_Placed = dict[str | None, list[tuple[Truth, tuple[str, ...] | None]]]


def _by_place(truths: list[Truth], above_classes: set[tuple[str, ...]]) -> _Placed:
    """By class folder, each with the folders below that. Under None, those in no class folder."""
    placed: _Placed = {}
    for truth in truths:
        depths = [d for d in range(len(truth.folders)) if truth.folders[:d] in above_classes]
        for depth in depths:
            placed.setdefault(truth.folders[depth], []).append((truth, truth.folders[depth + 1 :]))
        if not depths:
            placed.setdefault(None, []).append((truth, None))
    return placed


def _rank(
    truth: Truth, below: tuple[str, ...] | None, folders: list[str]
) -> tuple[int, ...] | None:
    """Higher is likelier, and None is impossible."""
    theirs = truth.folders if below is None else below
    shared = sum(takewhile(bool, map(operator.eq, reversed(theirs), reversed(folders))))
    if below is None:
        return False, shared, shared == len(folders)
    if shared < min(len(theirs), len(folders)):
        return None
    return True, shared, len(theirs) == len(folders)


def _winners(truth: Truth, rivals: list[tuple[tuple[int, ...], Subject]]) -> list[Subject]:
    """One photo in two classes shares a truth, but two photos cannot."""
    best = max(rank for rank, _ in rivals)
    leaders = [subject for rank, subject in rivals if rank == best]
    photos = {subject.hash: subject for subject in leaders if subject.hash}
    if len(photos) > 1:
        first, second, *_ = (f"{subject.label}/{subject.path}" for subject in photos.values())
        raise CosegdError(
            f"{truth.files[0]} may be the truth of {first} or of {second}: lay the truth out as "
            "<class>/<path>, and keep the image's extension where two differ only in that"
        )
    copies = [subject for rank, subject in rivals if rank != best and subject.hash in photos]
    return [subject for subject in leaders if subject.hash or not photos] + copies
