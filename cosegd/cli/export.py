"""`cosegd export`."""

from typing import Any

import click

from cosegd.cli._filters import filter_options, open_results
from cosegd.export import FORMATS, FormatName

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
@click.option("--empty", is_flag=True, help="Write absent images too, with an empty mask.")
@click.option("--guess", is_flag=True, help="Write absent images too, with their best guess.")
@click.option("--split", metavar="0.8,0.2", help="A data set's shares of train, val and test.")
@click.option("--polygons", is_flag=True, help="Give COCO polygons instead of RLE masks.")
@click.option("--link", is_flag=True, help="Link a data set's images instead of copying them.")
@click.option("--workers", type=int, metavar="N", help="Processes; one for each core by default.")
@filter_options
def command(store: str, format: FormatName, out: str, **given: Any) -> None:
    """Write a store's results as files."""
    results = open_results(store, given)
    click.echo(results.export(out, format, **given))
