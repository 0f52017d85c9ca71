"""A class as the page shows it, and the changes that the page makes to it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from sqlalchemy import select

from cosegd.errors import CosegdError, UsageError
from cosegd.report.gallery import mark
from cosegd.results.result import Result
from cosegd.results.selection import Selection
from cosegd.results.status import status
from cosegd.results.view import View, resolve
from cosegd.store import corrections
from cosegd.store.corrections import Decision
from cosegd.store.index import Index
from cosegd.store.schema import run_classes, settings, snapshots
from cosegd.store.writer import open_beside_a_job
from cosegd.text import printable

Json = dict[str, Any]
_EVERY = {"include_rejected": True}


class Stale(CosegdError):
    """The class has newer masks than those on the page."""


def overview(index: Index) -> list[Json]:
    counts = {row["label"]: row for row in status(index)["classes"]}
    return [
        {
            "id": each.class_id,
            "label": printable(f"{each.label} {each.words}" if each.words else each.label),
            "images": each.images,
            "done": sum(counts.get(each.label, {}).get(n, 0) for n in ("checked", "rejected")),
        }
        for each in resolve(index, kind="masks").snapshots
    ]


def shown_view(index: Index, class_id: int) -> View:
    view = resolve(index, kind="masks")
    if not (own := tuple(each for each in view.snapshots if each.class_id == class_id)):
        raise UsageError("the store has no such class")
    return replace(view, snapshots=own)


class OpenClass:
    """One snapshot. The page names an image by its place in it, and never by a path."""

    def __init__(self, index: Index, view: View) -> None:
        self.index, (self.snapshot,) = index, view.snapshots
        self.images = list(iter(Selection(index, view, _EVERY)))  # as they were when it was opened
        self._places: dict[str, list[int]] = defaultdict(list)
        for place, result in enumerate(self.images):
            self._places[result.hash].append(place)

    def now(self, places: Iterable[int] | None = None, *, to_change: bool = False) -> list[Result]:
        """These images with the corrections of this moment. Nobody may judge a mask unseen."""
        view = resolve(self.index, kind="masks", labels=[self.snapshot.label])
        (shown,) = view.snapshots
        if to_change and shown.id != self.snapshot.id:
            raise Stale("a run has given this class new masks, so that was not saved")
        view = replace(view, snapshots=(replace(self.snapshot, revision=shown.revision),))
        if places is None:
            return list(iter(Selection(self.index, view, _EVERY)))
        paths = [self.images[place].path for place in places]
        found = {each.path: each for each in Selection(self.index, view, _EVERY | {"path": paths})}
        return [found[path] for path in paths]

    def rows(self, places: Iterable[int] | None = None) -> list[Json]:
        """What the cards say. Copies of a photograph share its correction, so they come too."""
        if places is not None:
            places = sorted({p for place in places for p in self._places[self.images[place].hash]})
        results = self.now(places)
        return [
            {
                "place": place,
                "path": printable(result.path),
                "width": result.width,
                "height": result.height,
                "confidence": result.confidence or 0,
                "share": (result.guess_area or 0) / (result.width * result.height),
                "present": result.present,
                "mark": mark(result),
            }
            for place, result in zip(places or range(len(results)), results, strict=True)
        ]

    def decide(self, places: Sequence[int], verdict: str) -> int | None:
        """Accept, reject or clear. Returns the revision, if anything changed."""
        results = self.now(places, to_change=True)
        with open_beside_a_job(self.index.folder) as writer:
            if verdict == "clear":
                marked = [r.subject[:2] for r in results if r.checked or r.rejected]
                return corrections.clear(writer, marked) if marked else None
            if verdict == "accept":
                new = [Decision(r.subject, "accept") for r in results if not r.checked]
            else:
                new = [Decision(r.subject, "reject") for r in results if not r.rejected]
            return corrections.decide(writer, new) if new else None

    def save(self, result: Result, values: np.ndarray) -> int:
        decision = corrections.drawn(result.subject, values)
        with open_beside_a_job(self.index.folder) as writer:
            return corrections.decide(writer, [decision])

    def undo(self, revision: int) -> int:
        with open_beside_a_job(self.index.folder) as writer:
            return corrections.undo(writer, revision)

    @cached_property
    def earlier_run(self) -> int | None:
        """The last run that left the class with other masks than these, unless they are pruned."""
        query = (
            select(run_classes.c.run_id)
            .join(snapshots, snapshots.c.id == run_classes.c.snapshot_id)
            .where(run_classes.c.class_id == self.snapshot.class_id)
            .join(settings, settings.c.id == snapshots.c.settings_id)
            .where(snapshots.c.id != self.snapshot.id, settings.c.kind == "masks")
            .where(snapshots.c.limited == self.snapshot.limited)
            .order_by(run_classes.c.run_id.desc())
        )
        return next((run for (run,) in self.index.rows(query.limit(1))), None)

    @cached_property
    def _earlier(self) -> dict[str, Result]:
        if self.earlier_run is None:
            return {}
        view = resolve(self.index, self.earlier_run, labels=[self.snapshot.label])
        ours = replace(view, snapshots=(replace(view.snapshots[0], revision=0),))
        return {result.hash: result for result in Selection(self.index, ours, _EVERY)}

    def earlier_mask(self, result: Result) -> np.ndarray | None:
        before = self._earlier.get(result.hash)
        return before.mask if before else None

    def changes(self) -> list[float]:
        """For each image, 1 less the Jaccard of its mask with the earlier one. 0 for a person's."""
        found = []
        for result in self.now():
            before = None if result.corrected or result.rejected else self.earlier_mask(result)
            if before is None:
                found.append(0.0)
            else:
                mask = result.mask
                differing, either = np.count_nonzero(mask ^ before), np.count_nonzero(mask | before)
                found.append(round(int(differing) / max(int(either), 1), 4))
        return found


def editable(result: Result) -> np.ndarray:
    """The mask, with its instances where they are more than its pieces."""
    return result.instance_map if result.has_own_instances else result.mask
