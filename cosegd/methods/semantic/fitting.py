"""Learn a class model from descriptions alone."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import islice

import cv2
import numpy as np

from cosegd.methods.semantic.appearance import pixel_seed, smoothed
from cosegd.methods.semantic.class_model import ClassModel, raised
from cosegd.methods.semantic.consensus import Consensus, consensus, normalised
from cosegd.methods.semantic.patches import as_tokens, restored
from cosegd.methods.semantic.reference import (
    Reference,
    is_own_part,
    shares_its_subject,
    sorted_out,
)
from cosegd.methods.semantic.sample import Example, drawn
from cosegd.methods.semantic.scene import Scene
from cosegd.methods.semantic.scores import (
    Moments,
    best_matches,
    focused,
    moments,
    regression,
    scaled,
)
from cosegd.methods.semantic.settings import Fitting
from cosegd.methods.semantic.steering import amendment
from cosegd.methods.stages import Guidance


def fit(scenes: Iterable[Scene], guidance: Guidance, settings: Fitting) -> ClassModel:
    """From what is common here and rare elsewhere, to a head that is trained on its outlines."""
    examples, backgrounds = drawn(scenes, settings)
    agreed = consensus(examples, settings)
    others = sorted_out(guidance.reference, agreed, settings)
    coarse = _coarse(agreed, others, settings)
    inliers = list(agreed.commonness)
    head = _head(inliers, lambda scene: scaled(scene.dot(coarse)), settings)
    if settings.relearn:
        head = _head(inliers, partial(_relative, head), settings)
    # Having learnt what else there is, the coarse score can vouch for an unusual view.
    informed = np.sum(~others.alike) >= settings.few
    bars = np.array([agreed.bar, settings.presence.vouched if informed else np.inf])
    coarse = normalised(coarse, examples, settings)
    sample, corrected = [each.scene for each in inliers], guidance.corrected
    amended = amendment(head, sample, corrected, settings) if corrected else None
    return ClassModel(agreed.prototype, coarse, head, bars, backgrounds, amended)


def _coarse(agreed: Consensus, others: Reference, settings: Fitting) -> np.ndarray:
    """Look-alikes count against the class only where it is a part of what they all show."""
    examples = list(agreed.commonness)
    whole = _self_trained(agreed, others.tokens[~others.alike], settings)
    if shares_its_subject(examples, others, settings):
        part = _self_trained(agreed, others.tokens, settings)
        if is_own_part(examples, part, whole, others, settings):
            return part
    return whole


def _seeds(
    commonness: Mapping[Example, np.ndarray], others: np.ndarray, settings: Fitting
) -> dict[Example, np.ndarray]:
    """How much better each patch is matched within the class than in the reference."""
    seeds = {}
    for each, matches in islice(commonness.items(), settings.bank):
        if len(others):
            elsewhere = np.sort(best_matches(others, each.scene.tokens).T)
            matches = matches - elsewhere[:, -settings.few :].mean(axis=1)
        seeds[each] = scaled(matches) * each.novelty
    return seeds


def _self_trained(agreed: Consensus, reference: np.ndarray, settings: Fitting) -> np.ndarray:
    """The direction that parts the sure object from sure background and from the reference.

    The seeds find the part of the object that varies least. Their mean token finds the rest, once
    it is whitened by the reference, which mutes what it shares with things in general.
    """
    others = as_tokens(reference if len(reference) >= settings.few else reference[:0])
    seeds, width = _seeds(agreed.commonness, others, settings), others.shape[2]
    negatives = others.reshape(-1, width)
    against = moments([(negatives, np.zeros(len(negatives)), 1)], width)
    for _ in range(settings.rounds):
        shared = np.mean([_typical(each, seed) for each, seed in seeds.items()], axis=0)
        shared = regression(Moments(against.squares, np.append(shared, 0)), settings.whitening)[:-1]
        scores = {each: (seed.clip(0, 1) + each.score(shared)) / 2 for each, seed in seeds.items()}
        own = moments((_sure(each.scene, s, settings) for each, s in scores.items()), width)
        direction = regression(own.plus(against), settings.penalty)[:-1]
        seeds = {each: each.score(direction) for each in seeds}
    return direction


def _sure(scene: Scene, score: np.ndarray, settings: Fitting) -> tuple[np.ndarray, np.ndarray, int]:
    """The tokens that are surely object or surely not. One beside the object may be part of it."""
    low, high = settings.sure
    nearby = cv2.dilate(score.reshape(scene.grid), np.ones((3, 3), np.uint8)).ravel()
    at = (score > high) | ((score < low) & (nearby < (low + high) / 2))
    return restored(scene.levels[at]), score[at] > high, 1


def _typical(example: Example, seed: np.ndarray) -> np.ndarray:
    """Sharper weights than these would narrow a face down to its eyes, round by round."""
    return example.attended(np.sqrt(focused(seed))) - example.mean


def _head(
    examples: Sequence[Example],
    score_of: Callable[[Scene], np.ndarray],
    settings: Fitting,
) -> np.ndarray:
    """Learn the share of each patch that lies inside a quick mask, cut along the thumbnail's edges.

    That averages the masks' errors away.
    """

    def outlined(each: Example, scene: Scene) -> tuple[np.ndarray, np.ndarray, float]:
        score, thumbnail = (score_of(scene) * each.novelty).reshape(scene.grid), scene.thumbnail
        seed = pixel_seed(score, scene.mid_features, thumbnail, 0.5)
        inside = smoothed(seed, thumbnail) > 0
        return scene.tokens, scene.on_patches(inside.astype(np.float32)), 1 / (1 + len(each.copies))

    rows = (outlined(each, scene) for each in examples for scene in (each.scene, *each.copies))
    return regression(moments(rows, len(examples[0].mean)), settings.head_penalty / len(examples))


def _relative(head: np.ndarray, scene: Scene) -> np.ndarray:
    return raised(scene.predicted(head))
