"""Drawing the reference: a bounded sample of all the classes, for each to be fitted against.

The draw depends on content alone, and yet hashes only a few files. A file's size is content too, so
each class puts its files in an order that comes from their sizes. The first of every class are
candidates, then the second, and so on. Those are hashed, which settles the ties.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeVar

import numpy as np

from cosegd.engine import tasks
from cosegd.engine.describing import Describer, Owned, even_parts
from cosegd.engine.dispatch import Plan, Step
from cosegd.engine.membership import Catalogue, File
from cosegd.engine.task_wrapper import TaskBug
from cosegd.errors import ImageError, IncompleteClass, SourceError
from cosegd.sources.reading import read_bytes
from cosegd.store import descriptions, files, models
from cosegd.store.keys import content_hash
from cosegd.text import counted

_Sized = TypeVar("_Sized", File, files.ShownFile)

_CLASSES_AT_ONCE = 64
_REDUCE_BATCH = 64


def ranks_of(sizes: Iterable[int]) -> np.ndarray:
    """SplitMix64's mixing, so that neither small nor large files come first."""
    values = np.fromiter(sizes, np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        values = (values ^ (values >> np.uint64(shift))) * np.uint64(factor)
    return values ^ (values >> np.uint64(31))


def _ranked(every: Sequence[_Sized], wanted: set[int]) -> dict[_Sized, int]:
    pairs = zip(every, ranks_of(file.size for file in every).tolist(), strict=True)
    return {file: rank for file, rank in pairs if rank in wanted}


class Reference:
    """It is drawn when the first class needs fitting, from what the job found at its start."""

    def __init__(self, describer: Describer, catalogue: Catalogue) -> None:
        self._describer, self._catalogue = describer, catalogue
        self._run, self._writer = describer.run, describer.run.writer
        self._fit_key = describer.schedule.fit_key
        self.wanted = describer.schedule.recipe.reference_size
        self.images = 0  # in all the classes
        self.described_for: set[int] = set()
        self._listed: dict[int, str] = {}  # the run's labels, by class id
        self._stored: list[int] = []  # the store's other classes
        self._firsts: dict[int, np.ndarray] = {}
        self._drawing = False
        self._data: dict[str, bytes] | None = None if self.wanted else {}

    def firsts(self, sizes: Iterable[int]) -> np.ndarray:
        """The ranks of as many of a class's files as it could be asked for."""
        return np.unique(ranks_of(sizes if self.wanted else ()))[: 2 * self.wanted].copy()

    def offer(self, class_id: int, label: str, images: int, firsts: np.ndarray) -> None:
        self._listed[class_id], self._firsts[class_id] = label, firsts
        self.images += images

    def offer_stored(self, class_id: int, images: int) -> None:
        self._stored.append(class_id)
        self.images += images

    def of(self, own: Collection[str]) -> dict[str, bytes]:
        """The reference of the class with these hashes, once `drawn` has run."""
        assert self._data is not None
        others = [key for key in self._data if key not in own][: self.wanted]
        return {key: self._data[key] for key in others}

    def drawn(self) -> Plan:
        while self._drawing:
            yield ()
        if self._data is not None:
            return
        self._drawing = True
        try:
            if models.draw_of(self._writer, self._run.id) is None:
                yield from self._describer.retrying(self._draw, self._listed)
            hashes = models.draw_of(self._writer, self._run.id) or []
            data = models.reference_data(self._writer, self._fit_key, hashes)
            self._data = {key: data[key] for key in hashes if key in data}
        finally:
            self._drawing = False

    def _candidates(self, count: int) -> dict[int, set[int]]:
        """The ranks that each class is asked for."""

        def places() -> Iterable[tuple[tuple[int, int], int]]:
            for class_id, ranks in self._firsts.items():
                yield from ((place, class_id) for place in enumerate(ranks.tolist()))

        last = heapq.nsmallest(count, (place for place, _ in places()))[-1]
        wanted = defaultdict(set)
        for place, class_id in places():
            if place <= last:
                wanted[class_id].add(place[1])
        return wanted

    def _draw(self) -> Plan:
        for class_id in self._stored:
            sizes = (file.size for file in files.shown_files(self._writer, class_id))
            self._firsts[class_id] = self.firsts(sizes)
        if (classes := len(self._firsts)) < 2:
            models.record_draw(self._run, [])
            return
        # Enough that each class has a whole reference without its own.
        count = math.ceil(self.wanted * classes / (classes - 1))
        wanted, best = self._candidates(count), list[tuple[tuple[int, int, str], Owned]]()
        # A few classes at a time: where all files have one size, all are candidates.
        for some in even_parts(list(wanted), _CLASSES_AT_ONCE):
            hashed = yield from self._hashed({class_id: wanted[class_id] for class_id in some})
            for class_id, locators in hashed.items():
                for place, (rank, key) in enumerate(sorted(locators)[:count]):
                    best.append(((place, rank, key), Owned(class_id, locators[rank, key])))
            # Of a photograph in two classes, take the one that the run can read.
            best.sort(key=lambda each: (each[0], each[1].class_id not in self._listed))
            images: dict[str, tuple[tuple[int, int, str], Owned]] = {}
            for each in best:
                images.setdefault(each[0][2], each)
            best = list(images.values())[:count]
        drawn = {key: image for (*_, key), image in best}
        yield from self._prepare(drawn)
        have = models.reference_data(self._writer, self._fit_key, drawn)
        models.record_draw(self._run, [key for key in drawn if key in have])

    def _hashed(
        self, wanted: Mapping[int, set[int]]
    ) -> Step[dict[int, dict[tuple[int, str], str]]]:
        """The locators of each class's files of these ranks, by rank and hash."""
        found, unhashed = {}, {}
        for class_id, ranks in wanted.items():
            if class_id in self._listed:
                with suppress(IncompleteClass):
                    members = self._catalogue.list(self._listed[class_id], class_id)
                    unhashed[class_id] = _ranked(members.files, ranks)
            else:
                stored = _ranked(files.shown_files(self._writer, class_id), ranks).items()
                found[class_id] = {(rank, file.hash): file.locator for file, rank in stored}
        hashes, _ = yield from self._describer.hash({c: list(f) for c, f in unhashed.items()})
        for class_id, ranked in unhashed.items():
            readable = filter(hashes.__contains__, ranked)
            found[class_id] = {(ranked[file], hashes[file]): file.locator for file in readable}
        return found

    def _prepare(self, images: Mapping[str, Owned]) -> Plan:
        """Compute what the index lacks of these images."""
        describer, writer = self._describer, self._writer
        lacking = images.keys() - models.reference_data(writer, self._fit_key, images).keys()
        away = {
            key
            for key in lacking - describer.located(lacking).keys()
            if images[key].class_id not in self._listed and not _in_reach(key, images[key].locator)
        }
        failing: set[str] = set()
        while True:
            refused = descriptions.refused_among(writer, [self._run.describe_key], lacking)
            batch_of = describer.located(lacking)
            if not (missing := lacking - away - failing - refused.keys() - batch_of.keys()):
                break
            self.described_for |= {images[key].class_id for key in missing}
            failing |= yield from self._describe({key: images[key] for key in sorted(missing)})
        record = partial(models.add_reference_data, writer, self._fit_key)
        yield [
            describer.task("reference", partial(tasks.reduce_to_reference, dict(part)), 1, record)
            for part in even_parts(list(batch_of.items()), _REDUCE_BATCH)
        ]
        away = {key for key in away if images[key].locator}  # the others were refused
        for left_out, why in ((away, "out of reach"), (failing, "on which describing fails")):
            if left_out:
                count = counted(len(left_out), "image")
                describer.statistics.announce(f"Left out of the reference: {count} {why}")

    def _describe(self, images: Mapping[str, Owned]) -> Step[set[str]]:
        """Returns those that meet a bug. It is to fail their own class, and not every class."""
        try:
            yield from self._describer.describe(images)
        except TaskBug:
            if len(images) == 1:
                return set(images)
            failing: set[str] = set()
            for half in even_parts(list(images), math.ceil(len(images) / 2)):
                failing |= yield from self._describe({key: images[key] for key in half})
            return failing
        return set()


def _in_reach(key: str, locator: str) -> bool:
    try:
        return bool(locator) and content_hash(read_bytes(locator)) == key
    except (OSError, ImageError, SourceError):
        return False
