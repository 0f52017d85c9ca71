import click

from cosegd.text import counted


@click.command("prune")
@click.argument("store")
def command(store: str) -> None:
    """Free the arrays of finished classes. Every result stays."""
    from cosegd.store import upkeep
    from cosegd.store.writer import open_writer

    with open_writer(store) as writer:
        freed = upkeep.prune(writer)
    click.echo(f"Freed {freed.size / 1e6:,.1f} MB in {counted(freed.batches, 'batch')}")
