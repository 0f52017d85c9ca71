"""A store's results against ground truth."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from os import PathLike
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from tqdm import tqdm

from cosegd.errors import CosegdError
from cosegd.evaluation import metrics
from cosegd.evaluation.region_metrics import Partition, RegionScores, region_scores
from cosegd.evaluation.truth.boxes import read_xml
from cosegd.evaluation.truth.catalogue import Subject, Truth, find_truths, match
from cosegd.evaluation.truth.masks import ObjectValues, read_mask
from cosegd.evaluation.truth.segmentations import read_segmentations
from cosegd.export.sources import source_folders
from cosegd.results.result import Result
from cosegd.results.selection import Selection, refusals
from cosegd.results.view import resolve

Objects = ObjectValues | Mapping[str, Collection[int]]
Matches = dict[str, dict[tuple[str, str], Truth]]  # by kind of truth, then by class and path

MASK_MEASURES = ("jaccard", "accuracy", "corloc", "box_overlap")
_NEEDED = {"masks": ("mask", "boxes"), "regions": ("regions",)}
_WORDS = {"masks": "masks, XML boxes or LOC_val_solution.csv", "regions": ".mat or .seg files"}
_EXAMPLES = 5


def evaluate(
    selection: Selection,
    truth: str | PathLike[str],
    *,
    objects: Objects = None,
    guess: bool = False,
    progress: bool = True,
) -> dict[str, Any]:
    """The object that `cosegd evaluate --json` prints."""
    index, view, place = selection.store, selection.view, Path(truth).expanduser()
    if not selection:
        raise CosegdError(f"the store {index.folder} has no results to score: see `cosegd status`")
    found = find_truths(place, source_folders(index))
    truths = {kind: found[kind] for kind in _NEEDED[view.kind] if found[kind]}
    if not truths:
        raise CosegdError(f"{place} holds no truth for {view.kind}: that is {_WORDS[view.kind]}")

    # Matched against the whole store, so that a filter never hands a truth to another image.
    whole = Selection(index, resolve(index, view.run, view.kind) if selection.filters else view, {})
    labels = [snapshot.label for snapshot in whole.view.snapshots if view.kind == "masks"]
    matches = {kind: match(some, _subjects(whole), labels) for kind, some in truths.items()}
    refused = {(each.label, each.path) for each in refusals(index, whole.view)}
    used = {t for pairs in matches.values() for key, t in pairs.items() if key not in refused}
    unused = [truth for some in truths.values() for truth in some if truth not in used]

    results = tqdm(selection, "evaluate", unit=" images", disable=not progress, delay=1)
    lacking = _Lacking()
    if view.kind == "regions":
        scores = _score_regions(results, matches["regions"], lacking)
    else:
        rows: dict[str, list[dict[str, float]]] = defaultdict(list)
        for result in results:
            if row := _score_mask(result, matches, objects, guess):
                rows[result.label].append(row)
            else:
                lacking.add(result)
        if rows and selection.is_whole_classes:
            for label, row in _score_refused(selection, matches, objects):
                rows[label].append(row)
        scores = _class_means(rows)
    if not scores:
        example = next(iter(truths.values()))[0]
        raise CosegdError(
            f"no truth in {place} fits an image: {lacking.examples[0]} is an image, and "
            f"{_title(example)} a truth"
        )
    return {
        "kind": view.kind,
        "results": str(view),
        **scores,
        "images_without_truth": lacking.count,
        "truths_without_mask": len(unused),
        "examples": {
            "images_without_truth": lacking.examples,
            "truths_without_mask": [_title(truth) for truth in unused[:_EXAMPLES]],
        },
    }


class _Lacking:
    def __init__(self) -> None:
        self.count = 0
        self.examples: list[str] = []

    def add(self, result: Result) -> None:
        self.count += 1
        if self.count <= _EXAMPLES:
            self.examples.append(f"{result.label}/{result.path}")


def _title(truth: Truth) -> str:
    return f"{truth.row} in {truth.files[0]}" if truth.row else str(truth.files[0])


def _subjects(whole: Selection) -> Iterator[Subject]:
    yield from (Subject(result.label, result.path, result.hash) for result in whole)
    yield from (Subject(r.label, r.path, None) for r in refusals(whole.store, whole.view))


def _against_mask(
    mask: np.ndarray | None, file: Path, label: str, objects: Objects
) -> dict[str, float]:
    values = objects.get(label) if isinstance(objects, Mapping) else objects
    true, scored = read_mask(file, label, values)
    mask = np.zeros_like(true) if mask is None else mask
    if mask.shape != true.shape:
        sizes = (f"{width}x{height}" for height, width in (true.shape, mask.shape))
        turned = " upright, after its EXIF orientation" if mask.shape == true.shape[::-1] else ""
        raise CosegdError(
            "the truth mask {} is {}, and its image {}{}".format(file, *sizes, turned)
        )
    if scored is not None:
        mask, true = mask[scored], true[scored]
    return {"jaccard": metrics.jaccard(mask, true), "accuracy": metrics.pixel_accuracy(mask, true)}


def _score_mask(
    result: Result, matches: Matches, objects: Objects, guess: bool
) -> dict[str, float]:
    key = result.label, result.path
    row: dict[str, float] = {}
    if truth := matches.get("mask", {}).get(key):
        row |= _against_mask(result.shown(guess), truth.files[0], result.label, objects)
    if truth := matches.get("boxes", {}).get(key):
        annotation = truth.annotation or read_xml(truth.files[0])
        if boxes := annotation.boxes(result.label, result.width, result.height, result.orientation):
            overlap = metrics.best_box_overlap(result.shown(guess), boxes)
            row |= {"corloc": overlap >= metrics.CORLOC_OVERLAP, "box_overlap": overlap}
    return row


def _score_refused(
    selection: Selection, matches: Matches, objects: Objects
) -> Iterator[tuple[str, dict[str, float]]]:
    """As empty masks, so that refusing a hard image never raises a score."""
    for label, path, _ in refusals(selection.store, selection.view):
        row: dict[str, float] = {}
        if truth := matches.get("mask", {}).get((label, path)):
            row |= _against_mask(None, truth.files[0], label, objects)
        if (label, path) in matches.get("boxes", {}):
            row |= {"corloc": 0.0, "box_overlap": 0.0}
        if row:
            yield label, row


def _means(rows: Collection[Mapping[str, float]], scale: int = 1) -> dict[str, float]:
    values = {name: [row[name] for row in rows if name in row] for name in MASK_MEASURES}
    return {name: scale * fmean(found) for name, found in values.items() if found}


def _class_means(rows: Mapping[str, list[dict[str, float]]]) -> dict[str, Any]:
    if not rows:
        return {}
    classes = {label: _means(rows[label], 100) for label in sorted(rows)}
    return {
        **_rounded(_means(classes.values()), 2),
        "images": sum(map(len, rows.values())),
        "classes": {
            label: {**_rounded(means, 2), "images": len(rows[label])}
            for label, means in classes.items()
        },
    }


def _score_regions(
    results: Iterable[Result], truths: Mapping[tuple[str, str], Truth], lacking: _Lacking
) -> dict[str, Any]:
    by_k: dict[int, list[RegionScores]] = defaultdict(list)
    best = []
    for result in results:
        if (truth := truths.get((result.label, result.path))) is None:
            lacking.add(result)
            continue
        shape = result.height, result.width
        humans = [Partition(m) for file in truth.files for m in read_segmentations(file, shape)]
        scores = {k: region_scores(result.regions(k), humans) for k in result.ks}
        best.append(max(scores.values(), key=lambda each: each.pri))
        for k, each in scores.items():
            by_k[k].append(each)
    if not best:
        return {}

    def mean(rows: list[RegionScores]) -> dict[str, float]:
        return _rounded(RegionScores(*np.mean(rows, axis=0).tolist())._asdict(), 4)

    fixed = {str(k): mean(rows) for k, rows in sorted(by_k.items())}
    return {"images": len(best), "best_k_per_image": mean(best), "fixed_k": fixed}


def _rounded(scores: Mapping[str, float], digits: int) -> dict[str, float]:
    return {name: round(value, digits) for name, value in scores.items()}
