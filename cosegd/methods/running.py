"""Calling a recipe's stages. The engine and the functions on images in memory share this."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from cosegd.image.picture import Picture
from cosegd.methods.recipe import Recipe
from cosegd.methods.stages import Arrays, Guidance, ImageStage, Member, Outcome


def described(stages: Sequence[ImageStage], members: Sequence[Member]) -> Sequence[Member]:
    for stage in stages:
        members = [
            replace(member, description={**member.description, **added})
            for member, added in zip(members, stage.work(members), strict=True)
        ]
    return members


def describe(recipe: Recipe, key: str, picture: Picture) -> Member:
    return described(recipe.image_stages(), [Member(key, {}, lambda: picture)])[0]


def needs_original(recipe: Recipe, picture: Picture) -> bool:
    """Whether the outline is to be found again at the photograph's own size."""
    return False


def finished(
    outcome: Outcome, picture: Picture, original: Callable[[], Picture] | None = None
) -> Outcome:
    """The outcome as it is kept: with no transparent pixel in its mask."""
    if picture.opaque is None or "mask" not in outcome.maps:
        return outcome
    maps = {**outcome.maps, "mask": outcome.maps["mask"] & picture.opaque}
    if outcome.scores is None:
        return replace(outcome, maps=maps)
    return _with_instances(replace(outcome, maps=maps), maps["instances"] * picture.opaque)


def _with_instances(outcome: Outcome, numbered: np.ndarray) -> Outcome:
    """Those that have no pixel left go."""
    scores = outcome.scores or ()
    left = [n for n in range(1, len(scores) + 1) if (numbered == n).any()]
    if len(left) < len(scores):
        numbers = np.zeros(len(scores) + 1, numbered.dtype)
        numbers[left] = np.arange(1, len(left) + 1)
        numbered = numbers[numbered]
    maps = {**outcome.maps, "instances": numbered}
    return replace(outcome, maps=maps, scores=[scores[n - 1] for n in left])


def solve_group(
    recipe: Recipe, members: Sequence[Member], model: Arrays
) -> Iterator[tuple[str, Outcome]]:
    """The solve, and the stages after it."""
    for member, outcome in zip(members, recipe.solve(members, model), strict=True):
        outcome = finished(outcome, member.picture())
        for stage in recipe.added:
            (outcome,) = stage.work([member], [outcome], model)
            outcome = finished(outcome, member.picture())
        yield member.key, outcome


def solve_class(
    recipe: Recipe,
    descriptions: Mapping[str, Arrays],
    pictures: Mapping[str, Picture],
    guidance: Guidance | None = None,
) -> Iterator[tuple[str, Outcome]]:
    """Fit, group and solve one class, as the engine does. Outcomes come group by group."""
    from cosegd.methods.common.grouping import balanced_groups

    keys = sorted(descriptions)
    if not keys:
        return
    sample = {key: descriptions[key] for key in keys[: recipe.fit_sample]}
    model = recipe.fit(sample, guidance or Guidance())
    vectors = np.array([recipe.summarise(descriptions[key], model) for key in keys])
    for rows in balanced_groups(vectors, recipe.group_size):
        group = [keys[row] for row in rows]
        members = [
            Member(key, descriptions[key], partial(pictures.__getitem__, key)) for key in group
        ]
        yield from solve_group(recipe, members, model)
