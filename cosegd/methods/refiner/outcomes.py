"""From SAM's answers to an outcome. All is worked out on their grid, and enlarged at the end."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np

from cosegd.image.band import Window
from cosegd.image.labels import drop_specks, label_areas, nearest_label
from cosegd.image.pieces import numbered_pieces, without_specks
from cosegd.methods.refiner.choice import Candidates, jaccard
from cosegd.methods.refiner.instances import (
    MOST_INSTANCES,
    Patches,
    Separating,
    agreements_of,
    separated,
)
from cosegd.methods.semantic.scene import Scene
from cosegd.methods.stages import Outcome
from cosegd.models.sam import as_logits

_STEPS = 16  # to a logit, where a score is enlarged as bytes


@dataclass(frozen=True)
class Combining:
    own_vote: float = 1  # the recipe's mask counts this many logits, for or against
    cut: float = 0.5  # in logits
    least_piece: float = 0.25  # against the largest: such a piece stays if no answer touches it
    pinhole: float = 0.002  # against the mask's area: a smaller hole is filled
    least_agreement: float = 0.4  # with less overlap between the two, the recipe's mask stays
    agreement_share: float = 0.5  # of the confidence, against the recipe's own
    size_power: float = 0.5  # of an instance's area against the largest one's, in its score


class Crop(NamedTuple):
    window: Window  # of the full-size image
    ours: np.ndarray  # the share of each of SAM's cells that the recipe's mask covers


class Answered(NamedTuple):
    crop: Crop
    candidates: Candidates  # three for each first prompt, and then the chosen ones, improved
    to_points: np.ndarray  # which of those a point prompted
    levels: np.ndarray  # the highest of the improved ones, at each cell


def refined(
    outcome: Outcome,
    answered: Answered,
    scene: Scene,
    combining: Combining,
    separating: Separating,
) -> Outcome:
    crop, answers, to_points, levels = answered
    score = _score(crop.ours, levels, combining)
    agreement = jaccard(score > 0, crop.ours > 0.5)
    if agreement < combining.least_agreement:
        return unrefined(_trusted(outcome, agreement, combining))
    instances = np.zeros(outcome.maps["mask"].shape, np.uint8)
    patches = _patches(scene, crop, instances.shape)
    labels = separated(score > 0, answers, to_points, patches, separating)
    instances[crop.window] = _enlarged(labels, score, instances[crop.window].shape)
    if not instances.any():  # an image may have fewer pixels than the grid has cells
        return unrefined(outcome)
    agreements = agreements_of(labels, answers, crop.ours > 0.5)
    areas = np.bincount(labels.ravel())[1:]
    scores = (outcome.confidence or 0) * agreements * (areas / areas.max()) ** combining.size_power
    outcome = _trusted(outcome, float(np.average(agreements, weights=areas)), combining)
    return _with_instances(outcome, instances, scores)


def unrefined(outcome: Outcome) -> Outcome:
    """The recipe's own mask, with its pieces as the instances."""
    pieces = numbered_pieces(outcome.maps["mask"])
    if (count := int(pieces.max())) > MOST_INSTANCES:
        pieces = np.minimum(pieces, MOST_INSTANCES)  # the smallest share the last number
    scores = np.full(min(count, MOST_INSTANCES), outcome.confidence or 0)
    return _with_instances(outcome, pieces.astype(np.uint8), scores)


def _trusted(outcome: Outcome, agreement: float, settings: Combining) -> Outcome:
    own = outcome.confidence or 0
    return replace(outcome, confidence=own + settings.agreement_share * (agreement - own))


def _score(ours: np.ndarray, levels: np.ndarray, settings: Combining) -> np.ndarray:
    """Positive on the object."""
    if levels.max() <= 0:
        return np.full(ours.shape, -1, np.float32)
    own = settings.own_vote * (2 * ours - 1)
    score = as_logits(levels.astype(np.float32)) + own - settings.cut
    # A flock has more members than there are prompts, and each adds too little to be chosen.
    pieces = numbered_pieces(ours > 0.5)
    areas = np.bincount(pieces.ravel())
    stays = areas >= settings.least_piece * areas[1]
    stays[0] = stays[pieces[score > 0]] = False
    near = cv2.dilate(stays[pieces].view(np.uint8), np.ones((3, 3))) > 0
    score = np.where(near, np.maximum(score, own), score)
    mask = without_specks(score > 0).view(np.uint8)
    drop_specks(mask, 0, settings.pinhole * mask.sum())
    return np.where((score > 0) == mask, score, 2 * mask - np.float32(1))


def _patches(scene: Scene, crop: Crop, shape: tuple[int, ...]) -> Patches:
    centres = (np.arange(len(crop.ours)) + 0.5) / len(crop.ours)
    rows, columns = (
        ((span.start + centres * (span.stop - span.start)) * patches / pixels).astype(int)
        for span, patches, pixels in zip(crop.window, scene.grid, shape, strict=True)
    )
    return Patches(scene.tokens, rows[:, None] * scene.grid[1] + columns)


def _enlarged(labels: np.ndarray, score: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """With smooth borders between instances too. Each map takes one byte a pixel."""

    def enlarge(values: np.ndarray) -> np.ndarray:
        return cv2.resize(values, shape[::-1], interpolation=cv2.INTER_LINEAR)

    inside = enlarge(np.clip(128 + _STEPS * score, 0, 255).astype(np.uint8)) > 127
    if labels.max() == 1:
        return inside.view(np.uint8)
    everywhere = nearest_label(labels)
    full, strongest = np.zeros((2, *shape), np.uint8)
    for number in range(1, int(labels.max()) + 1):
        strength = enlarge(cv2.blur((everywhere == number) * np.uint8(255), (3, 3)))
        np.copyto(full, number, where=strength > strongest)
        np.maximum(strongest, strength, out=strongest)
    return full * inside


def _with_instances(outcome: Outcome, labels: np.ndarray, scores: np.ndarray) -> Outcome:
    """Number the instances by their scores, and leave out any that has no pixel."""
    areas = label_areas(labels)[1:]
    order = [k for k in np.argsort(-scores, kind="stable") if areas[k]]
    numbers = np.zeros(256, np.uint8)
    numbers[1:][order] = np.arange(1, len(order) + 1)
    instances = cv2.LUT(labels, numbers)
    maps = {**outcome.maps, "mask": instances > 0, "instances": instances}
    return replace(outcome, maps=maps, scores=scores[order].tolist())
