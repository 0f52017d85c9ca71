"""Which parts make each recipe, and their settings."""

from dataclasses import dataclass
from importlib import import_module
from os import PathLike
from typing import TYPE_CHECKING

from cosegd.errors import UsageError

if TYPE_CHECKING:
    from cosegd.recipes.base import Recipe

RECIPES = ("semantic", "classic", "paper")
MAX_GROUP_SIZE = 200


@dataclass(frozen=True)
class Options:
    """What a user may choose. None leaves the choice to the recipe."""

    weights: str | PathLike[str] | None = None
    preset: str | None = None
    group_size: int | None = None
    parts: int | None = None
    literal: bool = False

    def reject(self, recipe: str, *names: str) -> None:
        """An option that a recipe cannot honour is an error, never ignored."""
        for name in names:
            if getattr(self, name) is not getattr(Options, name):
                raise UsageError(f"--{name} does not apply to the {recipe} recipe")


def build(name: str, options: Options) -> "Recipe":
    """Each recipe is a module with a `build` function, imported only when it is chosen."""
    if name not in RECIPES:
        raise UsageError(f"unknown recipe {name!r}: choose from {', '.join(RECIPES)}")
    if options.group_size is not None and not 1 <= options.group_size <= MAX_GROUP_SIZE:
        raise UsageError(f"the group size must be from 1 to {MAX_GROUP_SIZE}")
    return import_module(f"cosegd.recipes.{name}").build(options)
