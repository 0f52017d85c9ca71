"""Images of the other classes, which say what this class is not."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cosegd.methods.semantic.consensus import Consensus
from cosegd.methods.semantic.patches import as_tokens, restored
from cosegd.methods.semantic.sample import Example
from cosegd.methods.semantic.scene import Scene
from cosegd.methods.semantic.scores import best_matches, drawn_evenly
from cosegd.methods.semantic.settings import Fitting
from cosegd.methods.stages import Arrays


class Reference(NamedTuple):
    tokens: np.ndarray  # (images, patches, width), as they are stored
    summaries: np.ndarray  # (images, width): the class tokens
    alike: np.ndarray  # whether each shows something like the class's own object


def reduced(scene: Scene, settings: Fitting) -> Arrays:
    """A few patches from all over the image, and more of those that draw attention."""
    drawn = drawn_evenly(np.sqrt(scene.attention), settings.patches)
    return {"tokens": scene.levels[drawn], "summary": scene.arrays["summary"]}


def sorted_out(images: Sequence[Arrays], agreed: Consensus, settings: Fitting) -> Reference:
    """Drop the near-copies of the class's own photographs, and mark the look-alikes.

    One breed of dog is no counter-example to another: it would leave only what differs.
    """
    own = np.array([each.scene.summary for each in agreed.commonness])
    kept = [each for each in images if np.max(own @ each["summary"]) <= settings.copies]
    shape = len(kept), settings.patches, own.shape[1]
    tokens = np.array([each["tokens"] for each in kept], np.int8).reshape(shape)
    summaries = np.array([each["summary"] for each in kept], np.float32).reshape(shape[::2])
    along = (restored(tokens) @ agreed.prototype).reshape(shape[:2])
    similarity, rule = np.sort(along)[:, -2:].mean(axis=1), settings.presence
    # Where look-alikes are many, those just under the bar are look-alikes too.
    are_many = np.sum(similarity >= rule.bars[1]) > settings.crowd * len(kept)
    return Reference(tokens, summaries, similarity >= (rule.vouched if are_many else rule.bars[1]))


def shares_its_subject(examples: Sequence[Example], others: Reference, settings: Fitting) -> bool:
    """Whether whole images hardly tell the class from its look-alikes, as when all show people."""
    if min(len(examples), others.alike.sum()) < settings.few:
        return False
    own = np.array([each.scene.summary for each in examples])
    within = (own @ own.T)[~np.eye(len(own), dtype=bool)].reshape(len(own), -1)
    return _wins(within, own @ others.summaries[others.alike].T) < settings.told_apart


def is_own_part(
    examples: Sequence[Example],
    part: np.ndarray,
    whole: np.ndarray,
    others: Reference,
    settings: Fitting,
) -> bool:
    """Whether the direction `part` finds a lesser part of `whole` that does tell the class apart.

    That is so for a skirt among photographs of people in other clothes. It is not so for cars
    among other cars, where whatever seems to differ is chance.
    """
    examples = examples[: settings.bank]
    found = [each.score(part) > 0.5 for each in examples]
    area = sum(np.count_nonzero(each.score(whole) > 0.5) for each in examples)
    if not 0 < sum(map(np.count_nonzero, found)) < area / 2:
        return False
    own = np.array([reduced(each.scene, settings)["tokens"] for each in examples])
    within, across = [], []
    for index, (each, at) in enumerate(zip(examples, found, strict=True)):
        tokens = restored(each.scene.levels[at])
        within.append(best_matches(as_tokens(np.delete(own, index, axis=0)), tokens).T)
        across.append(best_matches(as_tokens(others.tokens[others.alike]), tokens).T)
    # The fewer the images, the more of a difference is chance.
    lead = (_wins(np.concatenate(within), np.concatenate(across)) - 0.5) * len(examples) ** 0.5
    return bool(lead >= (settings.told_apart - 0.5) * settings.bank**0.5)


def _wins(first: np.ndarray, second: np.ndarray) -> float:
    """The chance that a value of a row of `first` is above one of that row of `second`."""
    return float(np.mean([np.mean(column[:, None] > second) for column in first.T]))
