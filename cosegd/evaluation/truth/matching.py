"""Which image each truth is of."""

import operator
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import takewhile
from typing import NamedTuple

from cosegd.errors import CosegdError
from cosegd.evaluation.truth.catalogue import Truth, fold

_MARK = re.compile(r"[-_.](gt|mask|seg|segmentation|label|trimap)\Z")  # as in 1_1_s_GT.bmp


class Subject(NamedTuple):
    """An image that may have a truth."""

    label: str
    path: str
    hash: str | None  # None if it was refused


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
    folded = set(map(fold, labels))
    above_classes = {
        folders[:depth]
        for folders in {truth.folders for truth in truths}
        for depth, name in enumerate(folders)
        if name in folded
    }
    places = {
        name: _by_place(found, above_classes) for name, found in by_name.items() if len(found) > 1
    }
    by_hash = {truth.coco.hash: truth for truth in truths if truth.coco and truth.coco.hash}
    copies = {}
    claims: dict[Truth, list[tuple[tuple[int, ...], Subject]]] = defaultdict(list)
    for subject in subjects:
        *folders, file = fold(subject.path).split("/")
        label = fold(subject.label)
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
                    f"both {first} and {others[0]} may be the truth of "
                    f"{subject.label}/{subject.path}: give a folder that holds only one"
                )
            claims[first].append((best, subject))
        elif subject.hash in by_hash:  # a data set's one image for a photograph in two classes
            copies[subject.label, subject.path] = by_hash[subject.hash]
    return copies | {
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
            f"{truth} may be the truth of {first} or of {second}: lay the truth out as "
            "<class>/<path>, and keep the image's extension where two differ only in that"
        )
    copies = [subject for rank, subject in rivals if rank != best and subject.hash in photos]
    return [subject for subject in leaders if subject.hash or not photos] + copies
