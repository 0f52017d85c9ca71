import click

from cosegd.cli._job import split_names
from cosegd.errors import UsageError
from cosegd.text import counted


@click.command("forget")
@click.argument("store")
@click.option("--classes", required=True, multiple=True, metavar="A,B", help="The classes to drop.")
def command(store: str, classes: tuple[str, ...]) -> None:
    """Drop classes from a store, with all their results. Their images are not touched."""
    from cosegd.store import upkeep
    from cosegd.store.writer import open_writer

    labels = sorted(set(split_names(classes)))
    if not labels:
        raise UsageError("the list of classes is empty")
    with open_writer(store) as writer:
        upkeep.forget(writer, labels)
    click.echo(f"Forgot {counted(len(labels), 'class')}")
