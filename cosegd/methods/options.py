"""What a user may choose of a method. It imports no numpy, so that `--help` stays quick."""

from dataclasses import dataclass
from os import PathLike
from typing import Literal, get_args

from cosegd.errors import UsageError

RecipeName = Literal["semantic", "classic", "paper"]
Preset = Literal["fast", "default", "best"]
Reference = Literal["auto", "none"]
Refiner = Literal["sam"]
RECIPES: tuple[str, ...] = get_args(RecipeName)
MAX_GROUP_SIZE = 200


@dataclass(frozen=True)
class Options:
    """None leaves the choice to the recipe."""

    weights: str | PathLike[str] | None = None
    preset: str | None = None
    group_size: int | None = None
    parts: int | None = None
    literal: bool = False
    reference: str | None = None
    refine: str | None = None

    def reject(self, recipe: str, *names: str) -> None:
        """An option that a recipe cannot honour is an error, never ignored."""
        for name in names:
            if getattr(self, name) is not getattr(Options, name):
                raise UsageError(f"--{name} does not apply to the {recipe} recipe")
