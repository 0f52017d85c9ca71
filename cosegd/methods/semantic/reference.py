"""Images of the other classes, which say what this class is not."""

from collections.abc import Sequence

import numpy as np

from cosegd.methods.semantic.consensus import Consensus
from cosegd.methods.semantic.patches import restored
from cosegd.methods.semantic.scene import Scene
from cosegd.methods.semantic.scores import drawn_evenly
from cosegd.methods.semantic.settings import Fitting
from cosegd.methods.stages import Arrays


def reduced(scene: Scene, settings: Fitting) -> Arrays:
    """A few patches from all over the image, and more of those that draw attention."""
    drawn = drawn_evenly(np.sqrt(scene.attention), settings.patches)
    return {"tokens": scene.levels[drawn], "summary": scene.arrays["summary"]}


def counter_examples(
    reference: Sequence[Arrays], agreed: Consensus, settings: Fitting
) -> np.ndarray:
    """(images, patches, width): the tokens of the reference images that do not show the class.

    One breed of dog is no counter-example to another: it would leave only what differs between
    them. Too few images to tell what is usual elsewhere count as none.
    """
    own = np.array([each.scene.summary for each in agreed.commonness])
    kept = []
    for image in reference:
        tokens = restored(image["tokens"])
        is_copy = np.max(own @ image["summary"]) > settings.copies.similarity
        if not is_copy and np.sort(tokens @ agreed.prototype)[-2:].mean() < settings.look_alike:
            kept.append(tokens)
    if len(kept) < settings.nearest:
        return np.empty((0, settings.patches, own.shape[1]), np.float32)
    return np.array(kept)
