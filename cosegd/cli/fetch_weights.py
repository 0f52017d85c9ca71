"""`cosegd fetch-weights`."""

from pathlib import Path

import click

from cosegd.models.weights import BASE, SAM, SMALL, copy_to, downloaded, folder_for, obtain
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
    metavar="REPO",
    help="Save this DINOv2 repository in place of the presets' own models.",
)
def command(out: Path, weights: str | None) -> None:
    """Save the weights of every preset and of the refiner, for a machine with no network."""
    copy_to(obtain(weights or SMALL).tensors.parent, out)
    others = [SAM] if weights else [BASE, SAM]
    for repository in others:
        copy_to(downloaded(repository), folder_for(repository, out))
    saved = printable(", ".join([weights or SMALL, *others]))
    click.echo(f"Saved {saved}. Use them with: --weights {printable(out)}")
