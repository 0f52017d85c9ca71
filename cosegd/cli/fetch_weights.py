"""`cosegd fetch-weights`."""

from pathlib import Path

import click

from cosegd.models.weights import BASE, SMALL, copy_to, obtain
from cosegd.text import printable


@click.command("fetch-weights")
@click.option(
    "--out",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder to make.",
)
@click.option(
    "--weights",
    default=SMALL,
    show_default=True,
    metavar="REPO",
    help=f"The DINOv2 repository, such as {BASE}.",
)
def command(out: Path, weights: str) -> None:
    """Save the model's weights, for a machine with no network."""
    copy_to(obtain(weights), out)
    click.echo(f"Saved {printable(weights)}. Use it with: --weights {printable(out)}")
