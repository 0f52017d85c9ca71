"""`cosegd forget`."""

import click

from cosegd.text import counted, listed


@click.command("forget")
@click.argument("store")
@click.option(
    "--classes", required=True, multiple=True, metavar="A,B", help="Names, wnids, words or a file."
)
def command(store: str, classes: tuple[str, ...]) -> None:
    """Drop classes from a store, with all their results. Their images are not touched."""
    from cosegd.cli._filters import named_classes
    from cosegd.store import upkeep

    ids = named_classes(store, classes)
    upkeep.forget(store, ids.values())
    click.echo(f"Forgot {counted(len(ids), 'class')}: {listed(ids)}")
