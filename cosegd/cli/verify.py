from functools import partial

import click

from cosegd.errors import CosegdError
from cosegd.text import counted, printable


@click.command("verify")
@click.argument("store")
def command(store: str) -> None:
    """Check every batch and mask. The next run repairs the batches that are named."""
    from tqdm import tqdm

    from cosegd.store import checking, descriptions
    from cosegd.store.index import Index
    from cosegd.store.writer import open_writer

    index = Index(store)
    faults = list(checking.index_faults(index))
    track = partial(tqdm, unit=" batches", disable=None, leave=False)
    damaged = list(checking.damaged_batches(index, track))
    for fault in (*faults, *damaged):
        click.echo(printable(fault))
    if damaged:
        with open_writer(store) as writer:
            descriptions.mark_damaged(writer, [damage.args[0] for damage in damaged])
        raise CosegdError(f"{counted(len(damaged), 'damaged batch')}: run the job again to repair")
    if faults:
        raise CosegdError("the index is damaged")
    click.echo("The store is sound")
