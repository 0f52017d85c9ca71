"""A recipe's stages by their part in a job, and the keys of their results."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

from cosegd.methods.recipe import Recipe
from cosegd.methods.stages import ClassStage, GroupStage, ImageStage, MaskStage, Stage
from cosegd.store.keys import digest
from cosegd.store.settings import Settings

_ORDER = (ImageStage, ClassStage, GroupStage, MaskStage)


@dataclass(frozen=True)
class Schedule:
    recipe: Recipe
    images: tuple[ImageStage, ...]
    fit: ClassStage | None
    solve: GroupStage
    later: tuple[MaskStage, ...]
    keys: Mapping[str, str]  # by the stage's name: of its settings, and those of all before it

    @classmethod
    def of(cls, recipe: Recipe, **solving: Any) -> "Schedule":
        """`solving` holds anything else that a job's outcomes depend on."""
        stages = recipe.stages()
        parts: list[list[Any]] = [[s for s in stages if isinstance(s, kind)] for kind in _ORDER]
        images, fits, solves, later = parts
        names = {stage.name for stage in stages}
        in_order = [*images, *fits[:1], *solves[:1], *later] == list(stages)
        if not (images and solves and in_order and len(names) == len(stages)):
            raise ValueError(f"the stages of {recipe.name} are not as methods/stages.py asks")
        solve = replace(solves[0], settings={**solves[0].settings, **solving})
        # Descriptions do not hold the recipe's name, so recipes can share them.
        keys = {s.name: digest(*(t.settings for t in images[:n])) for n, s in enumerate(images, 1)}
        key = digest(recipe.name, keys[images[-1].name])
        for stage in (*fits, solve, *later):
            key = keys[stage.name] = digest(key, stage.name, stage.settings)
        return cls(recipe, tuple(images), fits[0] if fits else None, solve, tuple(later), keys)

    @property
    def stages(self) -> tuple[Stage, ...]:
        return *self.images, *([self.fit] if self.fit else []), self.solve, *self.later

    @property
    def describe_key(self) -> str:
        return self.keys[self.images[-1].name]

    @property
    def fit_key(self) -> str:
        return self.keys[self.fit.name] if self.fit else ""

    @property
    def settings(self) -> Settings:
        return Settings(
            key=self.keys[self.stages[-1].name],
            describe_key=self.describe_key,
            kind=self.recipe.kind,
            recipe=self.recipe.name,
            parameters={stage.name: stage.settings for stage in self.stages},
            options=dict(self.recipe.options),
        )

    def fused(self, first: int) -> tuple[ImageStage, ...]:
        """The image stages, from this one on, that can be one task."""
        resource = self.images[first].resource
        return tuple(takewhile(lambda stage: stage.resource == resource, self.images[first:]))
