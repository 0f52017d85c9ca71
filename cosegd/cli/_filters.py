"""The options that choose images, for the commands that read results."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from cosegd.api.results import Results

_Command = TypeVar("_Command", bound=Callable[..., Any])


def _area(text: str) -> float:
    return int(text) if text.isdigit() else float(text)


_OPTIONS = [
    click.option(
        "--classes",
        "label",
        multiple=True,
        metavar="A,B",
        help="Names, wnids, words or a file.",
    ),
    click.option("--run", type=int, help="This run's results instead of the latest."),
    click.option("--path", multiple=True, help="Only this path within a class."),
    click.option(
        "--glob", multiple=True, metavar="PATTERN", help="Only paths that match, such as 'val/*'."
    ),
    click.option("--hash", multiple=True, help="Only the image whose bytes have this key."),
    click.option("--min-confidence", type=float, metavar="0..1", help="The least confidence."),
    click.option("--max-confidence", type=float, metavar="0..1", help="The greatest confidence."),
    click.option(
        "--present/--absent", default=None, help="Only images with, or without, the class."
    ),
    click.option(
        "--min-area",
        type=_area,
        metavar="AREA",
        help="In pixels (500), or as a share of the image (0.05).",
    ),
    click.option("--max-area", type=_area, metavar="AREA", help="Likewise."),
    click.option("--group", type=int, help="Only this group of each class."),
    click.option(
        "--corrected/--uncorrected", default=None, help="Only masks that a person drew, or ours."
    ),
    click.option(
        "--checked/--unchecked", default=None, help="Only masks drawn or accepted, or the rest."
    ),
    click.option(
        "--kind", type=click.Choice(["masks", "regions"]), help="In a store that holds both."
    ),
]


def filter_options(command: _Command) -> _Command:
    """The command gets them under the names that `Results.images` takes."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def named_classes(store: str, values: Iterable[str]) -> dict[str, int]:
    """The ids, by label, of what `--classes` names. As in `run`: names, words or a file."""
    from sqlalchemy import select

    from cosegd.sources.selection import choose_classes
    from cosegd.store.index import Index
    from cosegd.store.schema import classes

    rows = Index(store).rows(select(classes.c.label, classes.c.id, classes.c.words))
    words = {row.label: row.words for row in rows if row.words}
    pieces = [piece for value in values for piece in value.split(",")]
    chosen = choose_classes(pieces, {row.label for row in rows}, words)
    return {row.label: row.id for row in rows if row.label in chosen}


def open_results(store: str, filters: dict[str, Any]) -> "Results":
    """Also turns the options into what `Results.images` takes."""
    from cosegd.api.results import Results

    if names := filters.pop("label"):
        filters["label"] = sorted(named_classes(store, names))
    for name in ("path", "glob", "hash"):
        given = filters[name]
        filters[name] = given[0] if len(given) == 1 else given or None
    return Results(store)
