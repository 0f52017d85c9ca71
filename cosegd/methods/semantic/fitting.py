"""Learn a class model from descriptions alone."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from cosegd.methods.common.smoothing import smooth_along_edges
from cosegd.methods.semantic.appearance import pixel_seed
from cosegd.methods.semantic.class_model import ClassModel
from cosegd.methods.semantic.consensus import consensus, typical
from cosegd.methods.semantic.patches import restored
from cosegd.methods.semantic.reference import counter_examples
from cosegd.methods.semantic.sample import Example, drawn
from cosegd.methods.semantic.scene import Scene
from cosegd.methods.semantic.scores import best_matches, moments, regression, scaled
from cosegd.methods.semantic.settings import Fitting, Snapping
from cosegd.methods.semantic.steering import steered
from cosegd.methods.stages import Guidance


def fit(scenes: Iterable[Scene], guidance: Guidance, settings: Fitting) -> ClassModel:
    """From what is common here and rare elsewhere, to a head that is trained on its outlines."""
    examples, backgrounds = drawn(scenes, settings)
    agreed = consensus(examples, settings)
    others = counter_examples(guidance.reference, agreed, settings)
    coarse = _coarse_direction(_seeds(agreed.commonness, others, settings), others, settings)
    outlines = moments(_outlines(agreed.commonness, coarse, settings.outline), len(coarse))
    head = regression(outlines, settings.head_penalty / len(agreed.commonness))
    model = ClassModel(coarse, head, agreed.prototype[None], agreed.bar, backgrounds)
    return steered(model, examples, guidance, settings) if guidance.corrected else model


def _seeds(
    commonness: Mapping[Example, np.ndarray], others: np.ndarray, settings: Fitting
) -> dict[Example, np.ndarray]:
    """How much better each patch is matched within the class than in the reference."""
    seeds = {}
    for each, matches in commonness.items():
        if len(others):
            elsewhere = np.sort(best_matches(others, each.scene.tokens).T)
            matches = matches - elsewhere[:, -settings.nearest :].mean(axis=1)
        seeds[each] = scaled(matches) * each.novelty
    return seeds


def _coarse_direction(
    seeds: Mapping[Example, np.ndarray], others: np.ndarray, settings: Fitting
) -> np.ndarray:
    """Self-training: what parts the sure object from sure background and from the reference.

    The seeds find the part of the object that varies least. Their mean token finds the rest.
    """
    width, (low, high) = others.shape[2], settings.sure
    negatives = others.reshape(-1, width)
    against = moments([(negatives, np.zeros(len(negatives)), 1)], width)
    for _ in range(settings.rounds):
        shared = np.mean([typical(each, seed) - each.mean for each, seed in seeds.items()], axis=0)
        scores = {each: (seed.clip(0, 1) + each.score(shared)) / 2 for each, seed in seeds.items()}
        sure = ((each, s, (s < low) | (s > high)) for each, s in scores.items())
        own = moments(((restored(e.scene.levels[at]), s[at] > high, 1) for e, s, at in sure), width)
        direction = regression(own.plus(against, settings.reference_weight), settings.penalty)[:-1]
        seeds = {each: each.score(direction) for each in seeds}
    return direction


def _outlines(
    examples: Iterable[Example], coarse: np.ndarray, settings: Snapping
) -> Iterator[tuple[np.ndarray, np.ndarray, float]]:
    """Each image's tokens, the share of each patch inside a quick mask, and the image's weight."""
    for each in examples:
        for scene in (each.scene, *each.copies):
            score = (scaled(scene.dot(coarse)) * each.novelty).reshape(scene.grid)
            seed = pixel_seed(score, scene.mid_features, thumbnail := scene.thumbnail, settings)
            inside = smooth_along_edges(seed, thumbnail, settings.smoothing, 4) > 0
            weight = 1 / (1 + len(each.copies))
            yield scene.tokens, scene.on_patches(inside.astype(np.float32)), weight
