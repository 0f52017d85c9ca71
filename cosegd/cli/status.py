"""`cosegd status`."""

import json
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from typing import Any

import click

from cosegd.cli._tables import aligned
from cosegd.text import counted, listed, printable

_CLASSES_SHOWN = 20
_RUNS_SHOWN = 5


@click.command()
@click.argument("store")
@click.option("--all", "everything", is_flag=True, help="List every class, run and refused image.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def command(store: str, everything: bool, as_json: bool) -> None:
    """Show what is done, pending and refused, and whether a job is running."""
    from cosegd.results.status import status
    from cosegd.store.index import Index

    found = status(Index(store), every_refusal=everything)
    click.echo(json.dumps(found) if as_json else "\n".join(_lines(found, everything)))


def _lines(status: Mapping[str, Any], everything: bool) -> Iterator[str]:
    unfinished = len(status["classes"]) - status["stages"]["done"]
    state = "a job is running" if status["running"] else "no job is running"
    if unfinished and not status["running"]:
        state += "; the same command resumes the one that stopped"
    yield f"{printable(status['store'])}: {state}"
    if status["settings"]:
        yield f"Settings  {_settings(status['settings'])}"
    yield f"Images    {_counts(status)}"
    marks = (f"{status[n]:,} {n}" for n in ("corrected", "rejected", "checked") if status[n])
    yield "Of those  " + ", ".join([f"{status['absent']:,} absent", *marks])
    if unfinished:
        yield f"Stages    {status['described']:,} described, {status['solved']:,} solved"
    stages = (
        f"{count:,} {_STAGES.get(stage, 'in ' + stage)}"
        for stage, count in status["stages"].items()
        if count
    )
    yield f"Classes   {', '.join(stages) or 'none'}"
    if status["running"] and status["runs"] and (rate := status["runs"][-1]["rate"]):
        left = timedelta(
            seconds=round((status["images"] - status["refused"] - status["solved"]) / rate)
        )
        yield f"Rate      {rate:,.1f} images a second, about {left} left"
    disk = {name: _size(size) for name, size in status["disk"].items()}
    yield f"Disk      {disk['total']}: index {disk['index']}, arrays {disk['arrays']}"
    if status["differences"]:
        yield f"Differ    {status['differences']}"
    if weak := status["weak_reference"]:
        names = listed(weak, len(weak) if everything else _CLASSES_SHOWN)
        yield f"Reference none, or far smaller than --refit would now give: {names}"
    for other in status["other_settings"]:
        yield f"Also      {_settings(other)}: {_counts(other)}"

    # Classes that are being worked on come first, then those that wait.
    rows = sorted(status["classes"], key=lambda c: (c["stage"] == "done", c["stage"] == "waiting"))
    columns = ("label", "stage", "images", "described", "solved", "done", "absent", "refused")
    shown = rows if everything else rows[:_CLASSES_SHOWN]
    yield from _table(("class", *columns[1:]), [[row[c] for c in columns] for row in shown])
    yield from _more(len(rows) - len(shown), "more class")

    refusals = [[f"{row['label']}/{row['path']}", row["cause"]] for row in status["refusals"]]
    yield from _table(("refused", "cause"), refusals)
    yield from _more(status["refused"] - len(refusals), "more refused image")

    runs = status["runs"] if everything else status["runs"][-_RUNS_SHOWN:]
    header = ("run", "started", "took", "described", "solved", "images/s", "state")
    yield from _table(header, [_run(run) for run in runs])
    yield from _more(len(status["runs"]) - len(runs), "earlier run")


_STAGES = {
    "waiting": "waiting",
    "hash": "being read",
    "describe": "being described",
    "fit": "being fitted",
    "solve": "being solved",
    "done": "done",
}


def _settings(settings: dict[str, Any]) -> str:
    default = ", which queries and exports take" if settings["default"] else ""
    run = f", last in run {settings['runs'][-1]}" if settings["runs"] else ""
    return f"{settings['words']} ({settings['key'][:8]}){run}{default}"


def _counts(counts: Mapping[str, Any]) -> str:
    return ", ".join(f"{counts[name]:,} {name}" for name in ("done", "pending", "refused"))


def _run(run: dict[str, Any]) -> list[object]:
    started = f"{datetime.fromtimestamp(run['started']):%Y-%m-%d %H:%M}"
    state = run["state"] + (f": {run['message']}" if run["message"] else "")
    took = str(timedelta(seconds=round(run["seconds"])))
    return [run["id"], started, took, run["described"], run["solved"], run["rate"], state]


def _table(header: tuple[str, ...], rows: list[list[Any]]) -> list[str]:
    return ["", *aligned(header, rows)] if rows else []


def _more(count: int, noun: str) -> list[str]:
    return [f"and {counted(count, noun)}: --all lists them"] if count > 0 else []


def _size(size: int) -> str:
    power = min(4, (len(str(size)) - 1) // 3)
    return f"{size / 1000**power:.1f} {' kMGT'[power]}B" if power else f"{size} B"
