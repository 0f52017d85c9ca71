"""What a person's corrections change in a class's head: how far it is trusted, and local mends.

People correct the worst masks, which are often odd cases. So the head is turned down only as far
as what it usually finds is like its mistakes, and a mend reaches only similar patches.
"""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from cosegd.methods.semantic.patches import as_tokens
from cosegd.methods.semantic.scene import Scene
from cosegd.methods.semantic.scores import drawn_evenly, moments, regression
from cosegd.methods.semantic.settings import Fitting
from cosegd.methods.stages import Corrected


class Amendment(NamedTuple):
    trust: np.ndarray  # one number in 0..1, which the head is multiplied by
    centres: np.ndarray  # (centres, width): tokens of the corrected images, as they are stored
    mends: np.ndarray  # what is added at each of those

    def added(self, scene: Scene, settings: Fitting) -> np.ndarray:
        return self.mends @ _nearness(self.centres, scene.tokens, settings)


def amendment(
    head: np.ndarray, sample: Sequence[Scene], corrected: Sequence[Corrected], settings: Fitting
) -> Amendment:
    scenes = [Scene(each.description) for each in corrected]
    masks = (each.mask() * np.uint8(255) for each in corrected)
    truths = [s.on_patches(mask) / np.float32(255) for s, mask in zip(scenes, masks, strict=True)]
    found = [scene.predicted(head) for scene in scenes]
    usual = np.concatenate([_foreground(s, head, settings) for s in sample[: settings.bank]])
    trust = _trust(scenes, truths, found, as_tokens(usual), settings)
    errors = [true - (trust * ours).clip(0, 1) for true, ours in zip(truths, found, strict=True)]
    centres = _centres(scenes, np.concatenate(truths) + np.abs(np.concatenate(errors)), settings)
    return Amendment(np.array([trust]), centres, _mends(centres, scenes, errors, settings))


def _foreground(scene: Scene, head: np.ndarray, settings: Fitting) -> np.ndarray:
    return scene.levels[drawn_evenly(scene.predicted(head).clip(1e-3, 1) ** 2, settings.patches)]


def _trust(
    scenes: Sequence[Scene],
    truths: Sequence[np.ndarray],
    found: Sequence[np.ndarray],
    usual: np.ndarray,
    settings: Fitting,
) -> np.floating:
    """How much of the head's usual foreground is more like the true objects than its mistakes."""
    wrongs = [
        (ours.clip(0, 1) - true).clip(0) ** 2 for true, ours in zip(truths, found, strict=True)
    ]
    right, wrong = (max(1, float(np.concatenate(each).sum())) for each in (truths, wrongs))
    rule, balance = settings.steering, min(1, right / wrong)
    prior = rule.prior * right / len(scenes) / len(usual)
    rows = (
        (scene.tokens, true / (weights := true + balance * false + 1e-9), weights)
        for scene, true, false in zip(scenes, truths, wrongs, strict=True)
    )
    sums = moments(chain([(usual, np.ones(len(usual)), prior)], rows), usual.shape[1])
    sides = regression(sums, rule.penalty)
    return np.mean((usual @ sides[:-1] + sides[-1]).clip(0, 1))


def _centres(scenes: Sequence[Scene], interest: np.ndarray, settings: Fitting) -> np.ndarray:
    """Half are drawn by their interest, and half from anywhere."""
    drawn = drawn_evenly(interest + interest.mean() + 1e-9, settings.few * settings.patches)
    return np.concatenate([scene.levels for scene in scenes])[drawn]


def _mends(
    centres: np.ndarray, scenes: Sequence[Scene], errors: Sequence[np.ndarray], settings: Fitting
) -> np.ndarray:
    """Kernel ridge regression of the errors, on the centres alone."""
    squares = _nearness(centres, as_tokens(centres), settings) + 1e-3 * np.eye(len(centres))
    products = np.zeros(len(centres))
    for scene, error in zip(scenes, errors, strict=True):
        nearness = _nearness(centres, scene.tokens, settings).astype(float)
        squares += nearness @ nearness.T
        products += nearness @ error
    return np.linalg.solve(squares, products).astype(np.float32)


def _nearness(centres: np.ndarray, tokens: np.ndarray, settings: Fitting) -> np.ndarray:
    return np.exp((as_tokens(centres) @ tokens.T - 1) / settings.steering.reach)
