"""`cosegd report`."""

from typing import Any

import click

from cosegd.cli._filters import filter_options, open_results
from cosegd.text import printable


@click.command()
@click.argument("store")
@click.option("--out", required=True, metavar="DIR", help="An earlier report there is replaced.")
@click.option(
    "--per-class",
    type=int,
    metavar="N",
    help="Images in a gallery. By default as many as keep the report quick.",
)
@filter_options
def command(store: str, out: str, per_class: int | None, **filters: Any) -> None:
    """Write HTML pages that show the masks, and open from disk."""
    results = open_results(store, filters)
    click.echo(f"open {printable(results.report(out, per_class=per_class, **filters))}")
