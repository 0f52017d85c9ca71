"""Calling a recipe's stages. The engine and the functions on images in memory share this."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from cosegd.image.picture import Picture
from cosegd.image.sharpening import sharpened_labels
from cosegd.methods.recipe import Recipe
from cosegd.methods.stages import Arrays, Guidance, ImageStage, Member, Outcome

Original = Callable[[], Picture]  # decodes an image at its own size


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
    return recipe.edges is not None and max(picture.shape) >= recipe.edges.least_side


def finished(
    recipe: Recipe, outcome: Outcome, picture: Picture, original: Original | None
) -> Outcome:
    """The outcome as it is kept: with a sharp outline, and no transparent pixel in its mask."""
    sharpens = original and outcome.present and needs_original(recipe, picture)
    if "mask" not in outcome.maps or not (sharpens or picture.opaque is not None):
        return outcome
    numbered = outcome.maps.get("instances", outcome.maps["mask"].view(np.uint8))
    if sharpens and original and recipe.edges:
        numbered = sharpened_labels(numbered, original().rgb, recipe.edges)
    if picture.opaque is not None:
        numbered = numbered * picture.opaque
    outcome = replace(outcome, maps={**outcome.maps, "mask": numbered > 0})
    return _with_instances(outcome, numbered) if "instances" in outcome.maps else outcome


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
    recipe: Recipe, members: Sequence[Member], model: Arrays, originals: Mapping[str, Original]
) -> Iterator[tuple[str, Outcome]]:
    """The solve, and the stages after it."""
    for member, outcome in zip(members, recipe.solve(members, model), strict=True):
        outcome = finished(recipe, outcome, member.picture(), originals.get(member.key))
        for stage in recipe.added:
            (outcome,) = stage.work([member], [outcome])
            outcome = finished(recipe, outcome, member.picture(), originals.get(member.key))
        yield member.key, outcome


def solve_class(
    recipe: Recipe,
    descriptions: Mapping[str, Arrays],
    pictures: Mapping[str, Picture],
    guidance: Guidance | None = None,
    originals: Mapping[str, Original] | None = None,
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
        yield from solve_group(recipe, members, model, originals or {})
