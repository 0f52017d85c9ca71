"""The options that choose images, for the commands that read results."""

from collections.abc import Callable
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
    click.option("--path", help="Only this path within a class."),
    click.option("--glob", metavar="PATTERN", help="Only paths that match, such as 'val/*'."),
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
        "--kind", type=click.Choice(["masks", "regions"]), help="In a store that holds both."
    ),
]


def filter_options(command: _Command) -> _Command:
    """The command gets them under the names that `Results.images` takes."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def open_results(store: str, filters: dict[str, Any]) -> "Results":
    """Also turns `--classes` into labels. It takes what `run` takes: names, words or a file."""
    from sqlalchemy import select

    from cosegd.api.results import Results
    from cosegd.sources.selection import choose_classes
    from cosegd.store.index import Index
    from cosegd.store.schema import classes

    pieces = [piece for value in filters.pop("label") for piece in value.split(",")]
    if pieces:
        rows = Index(store).rows(select(classes.c.label, classes.c.words))
        words = {label: text for label, text in rows if text}
        filters["label"] = sorted(choose_classes(pieces, {row.label for row in rows}, words))
    return Results(store)
