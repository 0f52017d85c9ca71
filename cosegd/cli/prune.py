"""`cosegd prune`."""

import click

from cosegd.text import counted


@click.command("prune")
@click.argument("store")
@click.option(
    "--superseded", is_flag=True, help="Also drop results that newer ones hide, and their runs."
)
def command(store: str, superseded: bool) -> None:
    """Free the arrays of finished classes. Results, models and corrections stay."""
    from cosegd.store import upkeep

    freed = upkeep.prune(store, superseded=superseded)
    results = f" and {counted(freed.results, 'superseded class result')}" if superseded else ""
    click.echo(f"Freed {freed.size / 1e6:,.1f} MB in {counted(freed.batches, 'batch')}{results}")
