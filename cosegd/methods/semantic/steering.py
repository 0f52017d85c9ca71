"""Turn a class model towards the masks that a person corrected."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cosegd.methods.semantic.class_model import ClassModel, raised
from cosegd.methods.semantic.consensus import normalised
from cosegd.methods.semantic.sample import Example
from cosegd.methods.semantic.scene import Scene
from cosegd.methods.semantic.scores import Moments, moments, regression
from cosegd.methods.semantic.settings import Fitting
from cosegd.methods.stages import Corrected


def steered(
    model: ClassModel,
    examples: Sequence[Example],
    corrected: Sequence[Corrected],
    settings: Fitting,
) -> ClassModel:
    """A second regression learns the head's errors. The more wrong the head was, the less stays."""
    scenes = [Scene(each.description) for each in corrected]
    truths = [_fractions(s, each.mask()) for s, each in zip(scenes, corrected, strict=True)]
    shown = [(scene, true) for scene, true in zip(scenes, truths, strict=True) if true.any()]
    rows = ((scene.tokens, true, 1) for scene, true in zip(scenes, truths, strict=True))
    sums, penalty = moments(rows, len(model.coarse)), settings.correction_penalty / len(scenes)
    trust = 1.0
    if shown:  # empty masks say what the object is not, and nothing against what was found
        alone = regression(sums, penalty)
        # People correct the worst masks, so the head may still be right on the other images.
        here = [_overlap(_found(scene, model.head), true) for scene, true in shown]
        there = [_overlap(_found(e.scene, model.head), _found(e.scene, alone)) for e in examples]
        overlap = max(np.mean(here), np.mean(there))
        bars = np.divide(settings.trusted_overlaps, 2 if len(shown) == 1 else 1)  # one may be odd
        trust = float(np.interp(overlap, bars, (0, 1)))
    errors = Moments(sums.squares, sums.products - sums.squares @ (trust * model.head))
    head = trust * model.head + (1 - settings.damping * trust) * regression(errors, penalty)
    if trust == 1:
        return replace(model, head=head)
    # The class is something else than was found: that may be traced, and make an image present.
    coarse = normalised(head[:-1], examples, settings)
    bars = np.array([model.bars[0], settings.presence.coarse_bar])
    return replace(model, coarse=coarse, head=head, bars=bars)


def _fractions(scene: Scene, mask: np.ndarray) -> np.ndarray:
    return scene.on_patches(mask * np.uint8(255)) / 255


def _found(scene: Scene, head: np.ndarray) -> np.ndarray:
    return raised(scene.dot(head[:-1]) + head[-1]) > 0.5


def _overlap(found: np.ndarray, true: np.ndarray) -> float:
    return float(np.minimum(found, true).sum() / max(1, np.maximum(found, true).sum()))
