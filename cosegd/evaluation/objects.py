"""Masks, instances and boxes against their truth, class by class."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

import numpy as np

from cosegd.errors import CosegdError
from cosegd.evaluation import Measures, metrics
from cosegd.evaluation.average_precision import Detections
from cosegd.evaluation.truth.boxes import read_xml
from cosegd.evaluation.truth.of_class import ClassTruth, TrueObjects, check_size
from cosegd.evaluation.truth.vocabularies import listed
from cosegd.image.coco_masks import encode
from cosegd.results.result import Result

Row = dict[str, float]


@dataclass
class ClassScorer:
    truth: ClassTruth
    rows: list[Row] = field(default_factory=list)  # one for each image that was scored
    detections: Detections = field(default_factory=Detections)

    def add(self, result: Result, guess: bool) -> bool:
        """False if the image has no truth."""
        row: Row = {}
        if true := self.truth.objects(result.path):
            shape, scored = (result.height, result.width), true.mask.scored
            check_size(true.source, true.mask.inside.shape, shape, "its image")
            row |= _against_mask(result.shown(guess), true)
            if true.instances is not None:
                found = [
                    (encode(each.mask if scored is None else each.mask & scored), each.score)
                    for each in result.instances_of(guess=guess)
                ]
                self.detections.add(true.instances, found)
        if truth := self.truth.truths["boxes"].get(result.path):
            annotation = truth.annotation or read_xml(truth.files[0])
            size = result.width, result.height
            if boxes := annotation.boxes(result.label, *size, result.orientation):
                overlap = metrics.best_box_overlap(result.shown(guess), boxes)
                row |= {"corloc": overlap >= metrics.CORLOC_OVERLAP, "box_overlap": overlap}
        self.rows += [row] if row else []
        return bool(row)

    def add_refused(self, path: str) -> None:
        """As an empty mask, so that refusing a hard image never raises a score."""
        row: Row = {}
        if true := self.truth.objects(path):
            row |= _against_mask(np.zeros_like(true.mask.inside), true)
            self.detections.add(true.instances or (), ())
        if path in self.truth.truths["boxes"]:
            row |= {"corloc": 0.0, "box_overlap": 0.0}
        self.rows += [row] if row else []


def class_means(scorers: Mapping[str, ClassScorer]) -> dict[str, Any]:
    scored = {label: scorer for label, scorer in sorted(scorers.items()) if scorer.rows}
    _check_named_values([s.truth for s in scored.values()], [s.truth for s in scorers.values()])
    classes = {
        label: _means(scorer.rows) | scorer.detections.average_precision()
        for label, scorer in scored.items()
    }
    return {
        **_percentages(_means(classes.values())),
        "images": sum(len(scorer.rows) for scorer in scored.values()),
        "classes": {
            label: {**_percentages(classes[label]), "images": len(scorer.rows)}
            | ({"truth": scorer.truth.how} if scorer.truth.how else {})
            for label, scorer in scored.items()
        },
    }


def _against_mask(mask: np.ndarray, truth: TrueObjects) -> Row:
    true, scored = truth.mask
    if scored is not None:
        mask, true = mask[scored], true[scored]
    row = {"accuracy": metrics.pixel_accuracy(mask, true)}
    # Two empty masks have no Jaccard. A 0 would punish an image that is rightly absent.
    return row | ({"jaccard": metrics.jaccard(mask, true)} if mask.any() or true.any() else {})


def _check_named_values(scored: Collection[ClassTruth], every: Collection[ClassTruth]) -> None:
    """A value that no mask holds is a slip, which would otherwise pass for a low score."""
    for truth in scored:
        for item in truth.choice.named:
            peers = (other for other in (truth, *every) if item in other.choice.named)
            if truth.lacks(item) and not any(other.lacks(item) is False for other in peers):
                raise _not_held(item, truth)
        if truth.choice.named and all(map(truth.lacks, truth.choice.named)):
            raise _not_held(listed(truth.choice.named), truth)
    if with_masks := [truth for truth in scored if truth.choice.ignored and truth.values]:
        for item in with_masks[0].choice.ignored:
            if not any(truth.lacks(item) is False for truth in (*with_masks, *every)):
                raise _not_held(item, with_masks[0])


def _not_held(item: str, truth: ClassTruth) -> CosegdError:
    return CosegdError(
        f"no truth mask of {truth.label} holds {item}: they hold {listed(truth.values, 16)}. "
        "A colour is written as in #307020"
    )


def _means(rows: Collection[Row]) -> Row:
    values = {name: [row[name] for row in rows if name in row] for name in Measures.__annotations__}
    return {name: fmean(found) for name, found in values.items() if found}


def _percentages(row: Row) -> Row:
    return {name: round(100 * value, 2) for name, value in row.items()}
