"""Which of the masks that were handed in are edits.

`judge` looks at one mask. `sort_out` settles those that only the others can explain.
"""

from collections import Counter
from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

import numpy as np

from cosegd.corrections.given import Given
from cosegd.corrections.history import History, drawn_masks, our_masks
from cosegd.corrections.telling import Known, Similarity, has_holes, similarity
from cosegd.export.listing import mask_digest
from cosegd.store.corrections import Decision, drawn
from cosegd.store.index import Index

_MANY = 6  # slight differences that are too many to be a person's


class Finding(Enum):
    """A value says why such a mask may not be an edit."""

    OURS = "it is ours"
    HELD = "the store has it"
    EDITED = ""
    TRACED = "it differs from ours only along the outline, as if a tool had traced it again"
    SLIGHT = "most of the masks differ from ours a little, as if a tool had changed them"
    FILLED = "it is our mask with its holes filled, which some tools do"
    MERGED = "it is our mask with its instances as one, which some tools do"
    UNANNOTATED = "it has no annotation, so either its object was deleted or nobody looked at it"
    ONCE_ABSENT = "it is empty, and an earlier run found the class absent there"
    OUTDATED = "it is an earlier correction, and the image has had another since"
    PRUNED = "the masks to compare it with are gone, as after `prune --superseded`"


class Judged(NamedTuple):
    finding: Finding
    decision: Decision | None = None
    shows: frozenset[Finding] = frozenset()  # what the tool that wrote it evidently does not do


def judge(index: Index, task: tuple[Given, History]) -> Judged:
    given, history = task
    values = given.read()
    if given.drawn:
        history = History(drawn=history.drawn)
    finding = _finding(index, given, history, values)
    if finding not in (Finding.OURS, Finding.HELD):
        return Judged(finding, drawn(given.result.subject, values))
    shows = {Finding.MERGED} if values.max() > 1 else set()
    if given.polygons and has_holes(values > 0):
        shows.add(Finding.FILLED)
    return Judged(finding, None, frozenset(shows))


def _finding(index: Index, given: Given, history: History, values: np.ndarray) -> Finding:
    result, receipt, inside = given.result, given.receipt, values > 0
    polygons = given.polygons or bool(receipt and receipt.polygons)
    as_written = bool(receipt and mask_digest(inside) == receipt.digest)
    if (
        receipt
        and as_written
        and (values.dtype == bool or receipt.instances == mask_digest(values))
    ):
        return Finding.OURS
    if not (inside.any() or given.polygons):
        return Finding.OURS if as_written else _of_an_empty_mask(given, history)

    def compared(known: Known) -> Similarity:
        return similarity(values, known, polygons=polygons)

    def is_written(known: Known) -> bool:
        return bool(receipt and receipt.digest in map(mask_digest, known.forms()))

    if result.corrected and compared(Known(result.mask, result.instance_map)) is Similarity.SAME:
        return Finding.HELD
    # A file that an export's list describes has been through no tool that explains a change.
    in_place = bool(receipt) and not given.coco
    seen, has_written = set(), False
    for known in our_masks(index, history, inside.shape):
        found, written = compared(known), is_written(known)
        despeckled = in_place and written and not as_written and (inside ^ known.mask).any()
        if found is Similarity.SAME and not despeckled:
            return Finding.OURS
        seen.add(found)
        has_written |= written
    for known in drawn_masks(index, history, inside.shape):
        has_written |= (written := is_written(known))
        if compared(known) is Similarity.SAME:
            if written:
                return Finding.HELD
            return Finding.OUTDATED if result.corrected or result.rejected else Finding.EDITED
    if receipt and not has_written:
        if as_written:
            return Finding.PRUNED if in_place else Finding.OURS
        if receipt.polygons or (given.polygons and not given.run_lengths):
            return Finding.PRUNED
    if history.pruned and not receipt:
        return Finding.PRUNED
    for each in (Similarity.MERGED, Similarity.FILLED, Similarity.TRACED, Similarity.SLIGHT):
        if each in seen and not in_place and (each is Similarity.MERGED or polygons or not receipt):
            return Finding[each.name]
    return Finding.EDITED


def _of_an_empty_mask(given: Given, history: History) -> Finding:
    result = given.result
    if result.corrected and not result.area:
        return Finding.HELD
    if given.receipt or given.drawn:
        return Finding.EDITED
    if not result.area:
        return Finding.OURS
    if given.unannotated:
        return Finding.UNANNOTATED
    if history.was_absent:
        return Finding.ONCE_ABSENT
    return Finding.PRUNED if history.pruned else Finding.EDITED


class Sorted(NamedTuple):
    """Findings. Those in neither set cannot be told."""

    edits: set[Finding]
    left: set[Finding]


def sort_out(judged: Sequence[Judged]) -> Sorted:
    counts = Counter(each.finding for each in judged)
    edits, left = {Finding.EDITED}, {Finding.OURS, Finding.HELD}
    shown = Counter(finding for each in judged for finding in each.shows)
    edits |= {finding for finding, count in shown.items() if count > counts[finding]}
    if counts[Finding.SLIGHT] < max(_MANY, len(judged) / 2):
        edits.add(Finding.SLIGHT)
    if not counts[Finding.OURS]:  # so it is no export that has come back
        edits.add(Finding.OUTDATED)
        if counts[Finding.EDITED] > counts[Finding.TRACED]:  # a drawn mask may come close to ours
            edits.add(Finding.TRACED)
    elif 2 * counts[Finding.UNANNOTATED] <= counts[Finding.OURS]:
        edits.add(Finding.UNANNOTATED)
    if any(counts[each] for each in edits):
        left |= {Finding.FILLED, Finding.MERGED} - edits
        if not counts[Finding.OURS]:  # a few images of many were annotated from nothing
            left.add(Finding.UNANNOTATED)
    return Sorted(edits, left)
