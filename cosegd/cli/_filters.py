"""The options that choose images, for the commands that read results."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

_Command = TypeVar("_Command", bound=Callable[..., Any])


def _labels(
    context: click.Context, option: click.Option, given: tuple[str, ...]
) -> list[str] | None:
    return [label for value in given for label in value.split(",") if label] if given else None


def _area(text: str) -> float:
    return int(text) if text.isdigit() else float(text)


_OPTIONS = [
    click.option(
        "--classes",
        "label",
        multiple=True,
        callback=_labels,
        metavar="A,B",
        help="Only these classes.",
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
