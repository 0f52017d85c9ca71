"""A store's results against ground truth."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, cast

import numpy as np
from tqdm import tqdm

from cosegd.errors import CosegdError
from cosegd.evaluation import Objects, Scores, Values
from cosegd.evaluation.objects import ClassScorer, class_means
from cosegd.evaluation.region_metrics import Partition, RegionScores, region_scores
from cosegd.evaluation.truth.catalogue import Catalogue, Truth, find_truths
from cosegd.evaluation.truth.choices import choices
from cosegd.evaluation.truth.matching import Subject, match
from cosegd.evaluation.truth.of_class import ClassTruth, Matches, by_class, legend_finder
from cosegd.evaluation.truth.segmentations import read_segmentations
from cosegd.evaluation.truth.vocabularies import listed
from cosegd.export.sources import source_folders
from cosegd.results.paging import refusals
from cosegd.results.result import Result
from cosegd.results.selection import Selection
from cosegd.results.view import resolve
from cosegd.text import counted

_NEEDED = {"masks": ("mask", "instances", "coco", "boxes"), "regions": ("regions",)}
_WORDS = {
    "masks": "images of masks, COCO's JSON, XML boxes or LOC_val_solution.csv",
    "regions": ".mat or .seg files",
}
_EXAMPLES = 5


def evaluate(
    selection: Selection,
    truth: str | PathLike[str],
    *,
    objects: Objects = None,
    ignore: Values | None = None,
    guess: bool = False,
    progress: bool = True,
) -> Scores:
    """The object that `cosegd evaluate --json` prints."""
    index, view, place = selection.store, selection.view, Path(truth).expanduser()
    # Matched against the whole store, so that a filter never hands a truth to another image.
    whole = Selection(index, resolve(index, view.run, view.kind) if selection.filters else view, {})
    if not whole:
        raise CosegdError(f"the store {index.folder} has no results to score: see `cosegd status`")
    if not selection:
        raise CosegdError("no image passes the filters, so there is nothing to score")
    found = find_truths(place, source_folders(index))
    truths = {kind: found.truths[kind] for kind in _NEEDED[view.kind] if found.truths[kind]}
    if not truths:
        raise CosegdError(
            f"{place} holds no truth for {view.kind}: that is {_WORDS[view.kind]}. {_seen(found)}"
        )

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
        scorers = _scorers(whole, matches, place, objects, ignore)
        scores = _score_masks(selection, results, scorers, guess, lacking)
    if not scores:
        example = next(iter(truths.values()))[0]
        raise CosegdError(
            f"no truth in {place} fits an image: {lacking.examples[0]} is an image, and "
            f"{example} a truth. {_seen(found)}"
        )
    summary = {
        "kind": view.kind,
        "results": str(view),
        **scores,
        "images_without_truth": lacking.count,
        "truths_without_mask": len(unused),
        "examples": {
            "images_without_truth": lacking.examples,
            "truths_without_mask": [str(truth) for truth in unused[:_EXAMPLES]],
        },
    }
    return cast(Scores, summary)


class _Lacking:
    def __init__(self) -> None:
        self.count = 0
        self.examples: list[str] = []

    def add(self, result: Result) -> None:
        self.count += 1
        if self.count <= _EXAMPLES:
            self.examples.append(f"{result.label}/{result.path}")


def _seen(found: Catalogue) -> str:
    kinds = listed([f"{count:,} {what}" for what, count in found.files.most_common()])
    return f"Passed over {counted(found.files.total(), 'file')}" + (kinds and f": {kinds}")


def _subjects(whole: Selection) -> Iterator[Subject]:
    yield from (Subject(result.label, result.path, result.hash) for result in whole)
    yield from (Subject(r.label, r.path, None) for r in refusals(whole.store, whole.view))


def _scorers(
    whole: Selection, matches: Matches, place: Path, objects: Objects, ignore: Values | None
) -> dict[str, ClassScorer]:
    words = {snapshot.label: snapshot.words for snapshot in whole.view.snapshots}
    chosen, truths, legends = (
        choices(objects, ignore, words),
        by_class(matches),
        legend_finder(place),
    )
    return {
        label: ClassScorer(ClassTruth(label, words[label], truths[label], chosen[label], legends))
        for label in words
    }


def _score_masks(
    selection: Selection,
    results: Iterable[Result],
    scorers: Mapping[str, ClassScorer],
    guess: bool,
    lacking: _Lacking,
) -> dict[str, Any]:
    corrected = 0
    for result in results:
        if scorers[result.label].add(result, guess):
            corrected += result.corrected
        else:
            lacking.add(result)
    if not any(scorer.rows for scorer in scorers.values()):
        return {}
    if selection.is_whole_classes:
        for label, path, _ in refusals(selection.store, selection.view):
            scorers[label].add_refused(path)
    return class_means(scorers) | {"corrected": corrected}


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
        return RegionScores(*np.mean(rows, axis=0).round(4).tolist())._asdict()

    fixed = {str(k): mean(rows) for k, rows in sorted(by_k.items())}
    return {"images": len(best), "best_k_per_image": mean(best), "fixed_k": fixed}
