"""`cosegd export`."""

from typing import Any

import click

from cosegd.cli._filters import filter_options, open_results
from cosegd.export import FORMATS

_FORMAT_HELP = "\b\nFormats:\n" + "\n".join(f"  {n:<11} {f.summary}" for n, f in FORMATS.items())


@click.command(epilog=_FORMAT_HELP)
@click.argument("store")
@click.option(
    "--format",
    type=click.Choice(list(FORMATS)),
    default="png",
    metavar="FORMAT",
    help="See below; png by default.",
)
@click.option("--out", required=True, metavar="DIR", help="An earlier export there is replaced.")
@click.option(
    "--guess", is_flag=True, help="Give absent images their best guess, not an empty mask."
)
@filter_options
def command(store: str, format: str, out: str, guess: bool, **filters: Any) -> None:
    """Write a store's results as files."""
    results = open_results(store, filters)
    click.echo(results.export(out, format, guess=guess, **filters))
