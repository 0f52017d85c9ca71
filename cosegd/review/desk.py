"""What the page can ask for. Each method blocks, and the server calls it in a thread."""

import math
from collections import OrderedDict
from threading import Lock
from typing import Any

import numpy as np
from sqlalchemy import select

from cosegd.errors import CosegdError, UsageError
from cosegd.image.drawing import encode_jpeg
from cosegd.image.pieces import numbered_pieces, without_specks
from cosegd.models.sam import Sam
from cosegd.report.outlines import overlay_of, path, svg
from cosegd.results.result import Result
from cosegd.review import editing
from cosegd.review.classes import Json, OpenClass, Stale, editable, overview, shown_view
from cosegd.review.proposals import Proposer
from cosegd.review.refit import Refit
from cosegd.store.index import Index
from cosegd.store.schema import snapshots
from cosegd.text import printable

THUMBNAIL_SIDE = 384
_LONGEST_SIDE = 8192  # browsers are slow beyond it. Masks are edited at full size all the same
_KEPT_OPEN = 4
_FARTHEST = 1e6  # pixels


class Desk:
    def __init__(self, index: Index, model: Sam | None, no_sam: str, workers: int | None) -> None:
        """`no_sam` says why `model` is None."""
        self.index, self._no_sam, self._workers = index, no_sam, workers
        self._proposer = Proposer(model)
        self._classes: OrderedDict[int, OpenClass] = OrderedDict()  # by snapshot
        self._refit: Refit | None = None
        self._changing = Lock()

    def close(self) -> None:
        self._proposer.close()
        self.stop_job()

    def store(self) -> Json:
        return {
            "name": printable(self.index.folder.name),
            "noSam": None if self._proposer.model else self._no_sam,
            "classes": overview(self.index),
        }

    def open_class(self, class_id: int) -> Json:
        view = shown_view(self.index, class_id)
        (snapshot,) = view.snapshots
        with self._changing:
            opened = self._classes.pop(snapshot.id, None) or OpenClass(self.index, view)
            self._classes[snapshot.id] = opened
            while len(self._classes) > _KEPT_OPEN:
                self._classes.popitem(last=False)
        return {
            "snapshot": snapshot.id,
            "settings": str(snapshot.settings),
            "keptModel": bool(
                self.index.rows(select(snapshots.c.kept).filter_by(id=snapshot.id))[0][0]
            ),
            "hasEarlier": opened.earlier_run is not None,
            "images": opened.rows(),
        }

    def _class(self, snapshot: int) -> OpenClass:
        if opened := self._classes.get(snapshot):
            return opened
        raise Stale("this page was out of date, so that was not saved")

    def changes(self, snapshot: int) -> list[float]:
        return self._class(snapshot).changes()

    def photo(self, snapshot: int, place: int, *, full: bool) -> tuple[bytes, bool]:
        """A JPEG, and whether it is the photograph and no stand-in."""
        result = self._class(snapshot).images[place]
        rgb, trouble = result.preview(_LONGEST_SIDE if full else THUMBNAIL_SIDE)
        return encode_jpeg(rgb, 92 if full else 80), not trouble

    def overlay(self, snapshot: int, place: int, *, full: bool, earlier: bool) -> str:
        opened = self._class(snapshot)
        (result,) = opened.now([place])
        before = opened.earlier_mask(result) if earlier else None
        if full and result.present:
            return svg(editable(result), dashed=before)
        scale = min(1, THUMBNAIL_SIDE / max(result.height, result.width))
        shape = tuple(max(1, round(side * scale)) for side in (result.height, result.width))
        return overlay_of(result, None if full else shape, before)[0]

    def decide(self, snapshot: int, body: Json) -> Json:
        opened = self._class(snapshot)
        places = _places(opened, body)
        if body["verdict"] not in ("accept", "reject", "clear"):
            raise UsageError("the verdict is accept, reject or clear")
        with self._changing:
            revision = opened.decide(places, body["verdict"])
        return {"revision": revision, "images": opened.rows(places) if places else []}

    def undo(self, snapshot: int, body: Json) -> Json:
        opened = self._class(snapshot)
        places = _places(opened, body)
        with self._changing:
            revision = opened.undo(int(body["revision"]))
        return {"revision": revision, "images": opened.rows(places) if places else []}

    def open_image(self, snapshot: int, place: int, body: Json) -> Json:
        """Get ready for clicks. With `sam`, it answers once SAM is ready too."""
        image = self._proposer.open(self._class(snapshot).images[place])
        if body.get("sam"):
            self._proposer.encoded(image)
        return {"trouble": image.trouble}

    def propose(self, snapshot: int, place: int, body: Json) -> Json:
        """What a click there would do."""
        (result,) = self._class(snapshot).now([place])
        x, y = _point(body["point"], result)
        region = self._proposer.region(result, body["tool"], _size(body), (x, y))
        return {
            "path": path(region, exact=False),
            "scale": 0.5 / self._proposer.open(result).scale,
            "add": not result.mask[int(y), int(x)],
        }

    def edit(self, snapshot: int, place: int, body: Json) -> Json:
        """Every edit is saved at once, as a revision of its own."""
        opened = self._class(snapshot)
        with self._changing:
            (result,) = opened.now([place], to_change=True)
            before = editable(result)
            if before.dtype == bool and not result.corrected:
                before = without_specks(before)  # in a person's mask, each would be an instance
            after = self._edited(result, before, body)
            same = after.dtype == before.dtype and np.array_equal(after, before)
            revision = None if same else opened.save(result, after)
        overlay = None if same else svg(after)
        return {"revision": revision, "images": opened.rows([place]), "overlay": overlay}

    def _edited(self, result: Result, mask: np.ndarray, body: Json) -> np.ndarray:
        tool, add = body["tool"], not body.get("remove")
        if tool == "empty":
            return np.zeros_like(mask)
        if tool == "guess":
            return mask if result.present else without_specks(result.guess)
        if tool == "brush":
            points = [(x, y) for x, y in map(_numbers, body["points"])]
            (radius,) = _numbers([body["radius"]])
            region = editing.stroke(points, min(radius, _LONGEST_SIDE), mask.shape)
        elif "box" in body:
            left, top, right, bottom = _numbers(body["box"])
            box = left, top, right, bottom
            if add:
                found = self._proposer.region(result, tool, _size(body), box)
                region = editing.tidied(found, mask, add=add)
            else:
                region = editing.rectangle(box, mask.shape)
        else:
            x, y = _point(body["point"], result)
            add = add and bool(body.get("apart") or not mask[int(y), int(x)])
            found = self._proposer.region(result, tool, _size(body), (x, y))
            region = editing.tidied(found, mask, add=add)
        apart = add and bool(body.get("apart"))
        if apart and mask.dtype == bool:
            mask = numbered_pieces(mask, specks=True)
        return editing.applied(mask, region, add=add, apart=apart)

    def start_job(self, snapshot: int, body: Json) -> Json | None:
        with self._changing:
            if self._refit and self._refit.running:
                raise CosegdError("a class is already being fitted: wait for it, or stop it")
            self._refit = Refit(self.index, self._class(snapshot).snapshot.class_id, self._workers)
        return self.job()

    def job(self) -> Json | None:
        return self._refit.state() if self._refit else None

    def stop_job(self) -> Json | None:
        if self._refit:
            self._refit.stop()
        return self.job()


def _places(opened: OpenClass, body: Json) -> list[int]:
    places = [int(place) for place in body["places"]]
    if not all(0 <= place < len(opened.images) for place in places):
        raise UsageError("the class has no such image")
    return places


def _numbers(values: Any) -> list[float]:
    numbers = [float(value) for value in values]
    if not all(math.isfinite(each) and abs(each) <= _FARTHEST for each in numbers):
        raise UsageError("that is too far from the image")
    return numbers


def _point(values: Any, result: Result) -> tuple[float, float]:
    x, y = _numbers(values)
    if not (0 <= x < result.width and 0 <= y < result.height):
        raise UsageError("that point is outside the image")
    return x, y


def _size(body: Json) -> int:
    return min(max(int(body["size"]), 0), len(editing.SIZES) - 1)
