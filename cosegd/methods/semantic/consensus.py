"""What most images of a class agree on, and which of them are wrong photographs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cosegd.methods.semantic.patches import as_tokens
from cosegd.methods.semantic.sample import Example
from cosegd.methods.semantic.scores import best_matches, drawn_evenly, focused, peak, scaled
from cosegd.methods.semantic.settings import Fitting, Presence


class Consensus(NamedTuple):
    # Of the inliers: each patch's mean cosine with its best matches in other images
    commonness: dict[Example, np.ndarray]
    prototype: np.ndarray  # a direction along which a usual image's best patches reach 1
    bar: float  # what they must reach for the class to be present; -inf if there is no judging


def consensus(examples: Sequence[Example], settings: Fitting) -> Consensus:
    matched, presence = _Matched(examples, settings), settings.presence
    inliers, bar = np.ones(len(examples), bool), -np.inf
    if len(examples) < settings.few:
        direction = matched.contrasts(inliers).mean(axis=0)
    else:
        direction, similarity = _judged(matched, presence)
        if similarity.any():
            # An odd image is more likely an unusual view in a clean class than in a dirty one.
            least, most = presence.bars
            bar = min(least + _outlier_rate(similarity, presence), most)
            inliers = similarity > bar
    prototype = normalised(direction, examples, settings)
    return Consensus(matched.commonness(inliers), prototype, bar if prototype.any() else -np.inf)


def normalised(direction: np.ndarray, examples: Sequence[Example], settings: Fitting) -> np.ndarray:
    """Scaled so that a usual image's best patches reach 1 along it. It is 0 if they cannot."""
    usual = _usual([peak(each.scene.dot(direction)) for each in examples], settings.presence)
    return (direction / usual).astype(np.float32)


def _usual(peaks: Sequence[float], settings: Presence) -> float:
    """The median of those that judge, or else infinity."""
    usual = float(np.quantile(peaks, (1 + settings.trimmed) / 2))
    return usual if usual > 0 else np.inf


def _judged(matched: "_Matched", settings: Presence) -> tuple[np.ndarray, np.ndarray]:
    """Wrong images bend what counts as common, so it is found again from the most similar ones."""
    _, by_all = first = matched.similarity(np.ones(len(matched.examples), bool))
    second = matched.similarity(by_all >= np.quantile(by_all, settings.trimmed))
    # Where so many turn wrong only by being left out, they are a second kind of the class.
    two_kinds = np.mean(second[1] < settings.bars[1]) >= settings.trimmed
    return first if two_kinds and not _outlier_rate(by_all, settings) else second


def _outlier_rate(similarity: np.ndarray, settings: Presence) -> float:
    """The share of images that are clearly wrong. One alone is no evidence."""
    return max(0, int(np.sum(similarity < settings.bars[0])) - 1) / len(similarity)


class _Matched:
    """The images, with each patch's best match among the salient patches of the bank images."""

    def __init__(self, examples: Sequence[Example], settings: Fitting) -> None:
        self.examples, self._presence = examples, settings.presence
        self._means = np.array([each.mean for each in examples])
        salient = np.mean([each.attended(1) for each in examples] - self._means, axis=0)
        bank = [
            each.scene.levels[drawn_evenly(focused(each.score(salient)), settings.patches)]
            for each in examples[: settings.bank]
        ]
        stacked = as_tokens(np.array(bank))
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
        tokens = [each.attended(focused(scaled(matches))) for each, matches in common]
        return tokens - self._means[trusted].mean(axis=0)

    def similarity(self, trusted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The trusted images' direction, and how well each image shows it, against a usual one.

        An image's own part in the direction is left out. All are 0 if the images share nothing.
        """
        contrasts = self.contrasts(trusted)
        others = np.tile(contrasts.mean(axis=0), (len(trusted), 1))
        others[trusted] = (contrasts.sum(axis=0) - contrasts) / (len(contrasts) - 1)
        peaks = [peak(e.scene.dot(other)) for e, other in zip(self.examples, others, strict=True)]
        return contrasts.mean(axis=0), np.divide(peaks, _usual(peaks, self._presence))
