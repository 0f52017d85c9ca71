"""Turn a class model towards the masks that a person corrected."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cosegd.methods.semantic.class_model import ClassModel, raised
from cosegd.methods.semantic.sample import Example
from cosegd.methods.semantic.scene import Scene
from cosegd.methods.semantic.scores import moments, regression
from cosegd.methods.semantic.settings import Fitting
from cosegd.methods.stages import Guidance


def steered(
    model: ClassModel, examples: Sequence[Example], guidance: Guidance, settings: Fitting
) -> ClassModel:
    """A second regression learns the head's errors. The more wrong the head was, the less stays."""
    scenes = [Scene(each.description) for each in guidance.corrected]
    masks = (each.mask().view(np.uint8) * np.uint8(255) for each in guidance.corrected)
    truths = [scene.on_patches(mask) / 255 for scene, mask in zip(scenes, masks, strict=True)]
    scores = [scene.dot(model.head[:-1]) + model.head[-1] for scene in scenes]
    overlaps = [_overlap(raised(s) > 0.5, true) for s, true in zip(scores, truths, strict=True)]
    trust = min(1, float(np.mean(overlaps)) / settings.trusted_overlap)
    rows = zip(scenes, truths, scores, strict=True)
    errors = moments(((s.tokens, true - trust * y, 1) for s, true, y in rows), len(model.coarse))
    head = trust * model.head + regression(errors, settings.head_penalty / len(scenes))
    return replace(model, head=head)


def _overlap(found: np.ndarray, true: np.ndarray) -> float:
    return float(np.minimum(found, true).sum() / max(1, np.maximum(found, true).sum()))
