"""What the commands that run a job share: the engine's options, and the summary."""

import json
from collections.abc import Callable, Mapping
from typing import Any

import click

from cosegd.engine.request import Request
from cosegd.text import counted, printable

Command = Callable[..., None]

_OPTIONS = [
    click.option(
        "--device",
        default=Request.device,
        show_default=True,
        metavar="auto|cpu|cuda",
        help="Where the networks run. auto takes the GPUs if there are any.",
    ),
    click.option("--workers", type=int, help="Local workers.  [default: one a core]"),
    click.option("--scheduler", metavar="ADDRESS", help="Use a running Dask cluster."),
    click.option("--tls", metavar="DIR", help="The certificates for a tls:// scheduler."),
    click.option("--insecure", is_flag=True, help="Allow a remote scheduler without TLS."),
    click.option("--arrays", metavar="URL", help="Keep the store's arrays there."),
    click.option("--prune", is_flag=True, help="Free each class's arrays once it is done."),
    click.option("--retry-refused", is_flag=True, help="Try refused images again."),
    click.option(
        "--image-timeout",
        type=float,
        default=Request.image_timeout,
        show_default=True,
        metavar="SECONDS",
        help="An image that takes longer counts as hung.",
    ),
    click.option("--performance-report", metavar="FILE", help="Write Dask's HTML report."),
    click.option("--strict", is_flag=True, help="Exit 1 if any image is refused."),
    click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON."),
]


_CLASS_OPTIONS = [
    click.option(
        "--classes",
        multiple=True,
        metavar="A,B",
        callback=lambda context, option, values: split_names(values) if values else None,
        help="Names, wnids, words or a file.",
    ),
    click.option("--words", metavar="FILE", help="LOC_synset_mapping.txt or words.txt."),
    click.option("--limit", type=int, metavar="N", help="Take each class's first N paths."),
]


def class_options(command: Command) -> Command:
    for option in reversed(_CLASS_OPTIONS):
        command = option(command)
    return command


def job_options(command: Command) -> Command:
    """All but `strict` and `as_json` are fields of Request."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def split_names(values: tuple[str, ...]) -> list[str]:
    return [name.strip() for value in values for name in value.split(",") if name.strip()]


def print_summary(summary: Mapping[str, Any], *, as_json: bool) -> None:
    if as_json:
        click.echo(json.dumps(summary))
    else:
        click.echo(
            f"{counted(summary['images'], 'image')} in {counted(summary['classes'], 'class')}: "
            f"{summary['described']:,} described, {summary['reused']:,} reused, "
            f"{summary['refused']:,} refused, {summary['absent']:,} absent, "
            f"in {summary['seconds']:,} s (run {summary['run']})"
        )
        if summary["absent"]:
            click.echo("Absent images do not seem to show their class, and exports leave them out")
        if summary["changed"]:
            click.echo(f"Changed {counted(summary['changed'], 'earlier mask')}")
        if summary["other_files"]:
            click.echo(f"Skipped {counted(summary['other_files'], 'file')} with other extensions")
        for note in summary["notes"]:
            click.echo(printable(note))
    # The first fault is the command's last line.
    for fault in summary["faults"][1:]:
        click.echo(printable(fault), err=True)
