"""`cosegd review`."""

from typing import TYPE_CHECKING

import click

from cosegd.errors import UsageError

if TYPE_CHECKING:
    from cosegd.models.sam import Sam


@click.command()
@click.argument("store")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, help="On loopback.  [default: any free one]"
)
@click.option(
    "--sam/--no-sam",
    "use_sam",
    default=None,
    help="Click with SAM, downloading it if need be.  [default: if it is installed and downloaded]",
)
@click.option("--weights", metavar="DIR", help="A folder that `cosegd fetch-weights` made.")
@click.option(
    "--workers", type=click.IntRange(1), help='For "Apply to class".  [default: one a core]'
)
def command(
    store: str, port: int, use_sam: bool | None, weights: str | None, workers: int | None
) -> None:
    """Check and correct masks in the browser."""
    from cosegd.results.view import resolve
    from cosegd.review.desk import Desk
    from cosegd.review.server import serve
    from cosegd.store.index import Index

    index = Index(store)
    if (settings := resolve(index, kind="masks").settings) is None:
        raise UsageError(f"the store {index.folder} has no masks yet: see `cosegd status`")
    model, no_sam = _sam(use_sam, weights or settings.options.get("weights"))

    def ready(address: str) -> None:
        click.echo(f"Open {address}")
        click.echo("Every change is saved at once. Ctrl-C ends this.", err=True)

    serve(Desk(index, model, no_sam, workers), port, ready)


def _sam(wanted: bool | None, weights: str | None) -> tuple["Sam | None", str]:
    """The model, or why there is none."""
    from cosegd.models import sam
    from cosegd.review.proposals import has_sam_weights

    if wanted is False:
        return None, "SAM is off, because of --no-sam"
    if not (wanted or sam.is_installed()):
        return None, "SAM needs PyTorch: pip install 'cosegd[torch]', and start with --sam"
    if not (wanted or has_sam_weights(weights)):
        return None, "SAM is not downloaded yet: start once with --sam"
    return sam.prepare(weights), ""
