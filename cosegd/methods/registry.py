"""Recipes by name. Each is a module with a `build` function, imported only when it is chosen."""

from dataclasses import replace
from importlib import import_module
from typing import TYPE_CHECKING, Any, get_args

from cosegd.errors import UsageError
from cosegd.methods.options import MAX_GROUP_SIZE, RECIPES, Options, Reference, Refiner

if TYPE_CHECKING:
    from cosegd.methods.recipe import Recipe

_MODULES = {"semantic": "semantic.recipe", "classic": "kim2012.classic", "paper": "kim2012.paper"}


def build(name: str, options: Options) -> "Recipe":
    if name not in RECIPES:
        raise UsageError(f"unknown recipe {name!r}: choose from {', '.join(RECIPES)}")
    if options.group_size is not None and not 1 <= options.group_size <= MAX_GROUP_SIZE:
        raise UsageError(f"the group size must be from 1 to {MAX_GROUP_SIZE}")
    for option, choices in (("reference", Reference), ("refine", Refiner)):
        if (value := getattr(options, option)) not in (None, *get_args(choices)):
            raise UsageError(
                f"unknown {option} {value!r}: choose from {', '.join(get_args(choices))}"
            )
    if name != "semantic":
        options.reject(name, "refine")
        options = replace(options, reference=None)  # they take none anyway
    added: tuple[Any, ...] = ()
    if options.refine:
        added = (import_module(f"cosegd.methods.refiner.{options.refine}").build(options).stage(),)
    recipe = import_module(f"cosegd.methods.{_MODULES[name]}").build(options)
    from cosegd.image.sharpening import Sharpening

    edges = Sharpening() if name == "semantic" and options.preset != "fast" else None
    return replace(recipe, added=added, edges=edges, options=tuple(options.chosen().items()))
