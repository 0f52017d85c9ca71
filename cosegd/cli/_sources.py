"""The options that say how sources are read."""

from collections.abc import Callable

import click

_OPTIONS = [
    click.option(
        "--class-level",
        type=int,
        metavar="N",
        help="The Nth level of folders holds the classes. 0: the source is one class.",
    ),
    click.option("--path-column", metavar="NAME", help="The label file's column of images."),
    click.option("--label-column", metavar="NAME", help="Its column of classes, or several: A,B."),
    click.option(
        "--label-separator",
        metavar="TEXT",
        help="Between classes in one cell: a sign, space or none.",
    ),
    click.option("--image-folder", metavar="DIR", help="Where its images are."),
    click.option("--encoding", metavar="NAME", help="Of names in a zip or a table, such as gbk."),
]


def source_options(command: Callable[..., None]) -> Callable[..., None]:
    """The command gets them under the names of the fields of SourceOptions."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command
