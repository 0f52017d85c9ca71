"""What most images of a class agree on, and which of them are wrong photographs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cosegd.methods.semantic.patches import restored
from cosegd.methods.semantic.sample import Example
from cosegd.methods.semantic.scores import best_matches, drawn_evenly, peak, scaled
from cosegd.methods.semantic.settings import SCORING, Fitting, Presence


class Consensus(NamedTuple):
    # Of the inliers: each patch's mean cosine with its best matches in other images
    commonness: dict[Example, np.ndarray]
    prototype: np.ndarray  # a direction along which a usual image's best patches reach 1
    bar: float  # what they must reach for the class to be present; -inf if there is no judging


def consensus(examples: Sequence[Example], settings: Fitting) -> Consensus:
    matched, presence = _Matched(examples, settings), settings.presence
    inliers, bar = np.ones(len(examples), bool), -np.inf
    if len(examples) < presence.fewest_images:
        direction = matched.contrasts(inliers).mean(axis=0)
    else:
        direction, similarity = _judged(matched, presence)
        if similarity.any():
            # An odd image is more likely an unusual view in a clean class than in a dirty one.
            rate = _outlier_rate(similarity, presence)
            bar = float(np.interp(rate, presence.outlier_rates, presence.bars))
            inliers = similarity > bar
    prototype = normalised(direction, examples, settings)
    return Consensus(matched.commonness(inliers), prototype, bar if prototype.any() else -np.inf)


def normalised(direction: np.ndarray, examples: Sequence[Example], settings: Fitting) -> np.ndarray:
    """Scaled so that a usual image's best patches reach 1 along it. It is 0 if they cannot."""
    found = [peak(each.scene.dot(direction)) for each in examples]
    usual = np.quantile(found, settings.presence.quantile)
    return (direction / (usual if usual > 0 else np.inf)).astype(np.float32)


def _judged(matched: "_Matched", settings: Presence) -> tuple[np.ndarray, np.ndarray]:
    """Wrong images bend what counts as common, so it is found again from the most similar ones."""
    by_all = direction, similarity = matched.similarity(np.ones(len(matched.examples), bool))
    for _ in range(2):
        trusted = similarity >= np.quantile(similarity, settings.trimmed)
        direction, similarity = matched.similarity(trusted)
    # Where so many turn wrong only by being left out, they are a second kind of the class.
    clean = _outlier_rate(by_all[1], settings) <= settings.outlier_rates[0]
    if clean and np.mean(similarity < settings.bars[1]) >= settings.trimmed:
        return by_all
    return direction, similarity


def _outlier_rate(similarity: np.ndarray, settings: Presence) -> float:
    """The share of images that are clearly wrong. One alone is no evidence."""
    return float((np.sum(similarity < settings.bars[0]) - 1) / len(similarity))


class _Matched:
    """The images, with each patch's best match among the salient patches of the bank images."""

    def __init__(self, examples: Sequence[Example], settings: Fitting) -> None:
        self.examples, self._quantile = examples, settings.presence.quantile
        self._means = np.array([each.mean for each in examples])
        salient = np.mean([each.attended(1) for each in examples] - self._means, axis=0)
        bank = []
        for each in examples[: settings.bank_images]:
            weights = each.score(salient).clip(SCORING.least_salience, 1) ** SCORING.focus
            bank.append(restored(each.scene.levels[drawn_evenly(weights, settings.patches)]))
        stacked = np.array(bank)
        self._matches = [best_matches(stacked, each.scene.tokens) for each in examples]

    def commonness(self, trusted: np.ndarray) -> dict[Example, np.ndarray]:
        """Only the worse half of the others counts: a rider is in all, and a horse in some."""
        found, bank = {}, np.flatnonzero(trusted[: len(self._matches[0])])
        for index in np.flatnonzero(trusted).tolist():
            others = bank[bank != index]
            best = self._matches[index][others] if len(others) else self._matches[index]
            found[self.examples[index]] = np.sort(best.T)[:, : -(-len(best) // 2)].mean(axis=1)
        return found

    def contrasts(self, trusted: np.ndarray) -> np.ndarray:
        """For each trusted image, the direction of its common patches."""
        common = self.commonness(trusted).items()
        tokens = [
            each.attended(scaled(matches).clip(SCORING.least_seed, 1) ** SCORING.focus)
            for each, matches in common
        ]
        return tokens - self._means[trusted].mean(axis=0)

    def similarity(self, trusted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The trusted images' direction, and how well each image shows it, against a usual one.

        An image's own part in the direction is left out. All are 0 if the images share nothing.
        """
        contrasts = self.contrasts(trusted)
        others = np.tile(contrasts.mean(axis=0), (len(trusted), 1))
        others[trusted] = (contrasts.sum(axis=0) - contrasts) / (len(contrasts) - 1)
        peaks = np.array([peak(e.scene.dot(o)) for e, o in zip(self.examples, others, strict=True)])
        usual = np.quantile(peaks, self._quantile)
        return contrasts.mean(axis=0), peaks / usual if usual > 0 else np.zeros_like(peaks)
