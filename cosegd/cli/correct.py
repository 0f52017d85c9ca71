"""`cosegd correct`."""

import json
from collections import Counter
from typing import TYPE_CHECKING, Any, get_args

import click

from cosegd.cli._tables import aligned
from cosegd.corrections import IfUnsure
from cosegd.errors import UsageError
from cosegd.text import counted, printable

if TYPE_CHECKING:
    from cosegd.api.corrections import Corrections

_LAST = -1
_WORDS = {"mask": "corrected", "reject": "rejected", "accept": "accepted"}


@click.command()
@click.argument("store")
@click.option("--masks", metavar="DIR_OR_JSON", help="DIR/<class>/<stem>.png, or COCO JSON.")
@click.option("--reject", metavar="FILE", help="Images to leave out: <class>/<path>, one a line.")
@click.option("--accept", metavar="FILE", help="Images whose masks were checked, likewise.")
@click.option(
    "--if-unsure",
    type=click.Choice(get_args(IfUnsure)),
    default="stop",
    show_default=True,
    help="For masks that cannot be told from our own.",
)
@click.option("--clear", is_flag=True, help="Drop the corrections of --classes or --path.")
@click.option(
    "--undo",
    type=int,
    is_flag=False,
    flag_value=_LAST,
    metavar="[REVISION]",
    help="Take back the last change, or this one.",
)
@click.option("--list", "listing", is_flag=True, help="Show the corrections. This is the default.")
@click.option("--export", metavar="DIR", help="Write the corrections to a folder.")
@click.option("--classes", multiple=True, metavar="A,B", help="Names, wnids, words or a file.")
@click.option("--path", multiple=True, help="Only this path within a class.")
@click.option("--json", "as_json", is_flag=True, help="Print the list, or the counts, as JSON.")
def command(
    store: str,
    undo: int | None,
    listing: bool,
    export: str | None,
    classes: tuple[str, ...],
    path: tuple[str, ...],
    if_unsure: IfUnsure,
    as_json: bool,
    **changes: Any,
) -> None:
    """Take people's masks and rejections, which steer the next run. List, export or undo them."""
    from cosegd.api import corrections
    from cosegd.cli._filters import named_classes
    from cosegd.store.index import Index

    changing = any(value not in (None, False) for value in changes.values())
    if changing + listing + (undo is not None) + (export is not None) > 1:
        raise UsageError("--list, --export and --undo each go alone")
    labels, paths = sorted(named_classes(store, classes)) if classes else None, path or None
    if undo is not None:
        if labels or paths:
            raise UsageError("--undo takes back a whole revision: for less, use --clear")
        done = corrections.undo(store, None if undo == _LAST else undo)
    elif changing:
        done = corrections.correct(
            store, classes=labels, path=paths, if_unsure=if_unsure, **changes
        )
    else:
        held = corrections.Corrections(Index(store), labels, paths)
        if export is None:
            _list(held, as_json)
        else:
            folder = printable(held.export(export))
            click.echo(f"Wrote {counted(len(held), 'correction')} to {folder}")
        return
    click.echo(json.dumps(vars(done)) if as_json else done)


def _list(held: "Corrections", as_json: bool) -> None:
    if as_json:
        public = ({k: v for k, v in vars(each).items() if k[0] != "_"} for each in held)
        click.echo(json.dumps([each | {"made": each["made"].isoformat()} for each in public]))
        return
    rows = [
        (
            f"{each.label}/{each.path}",
            _WORDS[each.verdict] + ("" if each.in_class else ", no longer in its class"),
            each.revision,
            f"{each.made.astimezone():%Y-%m-%d %H:%M}",
        )
        for each in held
    ]
    for line in aligned(("image", "verdict", "revision", "made"), rows) if rows else ():
        click.echo(line)
    counts = Counter(_WORDS[each.verdict] for each in held)
    click.echo(", ".join(f"{n:,} {word}" for word, n in counts.items()) or "No corrections")
