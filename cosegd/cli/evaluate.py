"""`cosegd evaluate`."""

import json
from collections.abc import Iterator
from typing import Any

import click

from cosegd.cli._filters import filter_options, open_results
from cosegd.cli._tables import aligned
from cosegd.errors import UsageError
from cosegd.text import counted, printable

_TITLES = {
    "jaccard": "Jaccard",
    "accuracy": "accuracy",
    "corloc": "CorLoc",
    "box_overlap": "box overlap",
}


@click.command()
@click.argument("store")
@click.option("--truth", required=True, metavar="DIR", help="Masks, boxes or segmentations.")
@click.option(
    "--object",
    "objects",
    metavar="VALUES",
    help="In masks of several values: any, 1,2 or cat=1,dog=2.",
)
@click.option("--guess", is_flag=True, help="Score absent images by their best guess.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@filter_options
def command(
    store: str, truth: str, objects: str | None, guess: bool, as_json: bool, **filters: Any
) -> None:
    """Score a store's results against ground truth."""
    results = open_results(store, filters)
    scores = results.evaluate(truth, objects=_objects(objects), guess=guess, **filters)
    click.echo(json.dumps(scores) if as_json else "\n".join(_lines(scores)))


def _objects(text: str | None) -> Any:
    if text is None or text == "any":
        return text
    values: dict[str, list[int]] = {}
    for item in text.split(","):
        label, _, value = item.strip().rpartition("=")
        if not value.isdecimal() or (values and bool(label) == ("" in values)):
            raise UsageError(f"--object takes any, values such as 1,2, or cat=1,dog=2: not {text}")
        values.setdefault(label, []).append(int(value))
    return values.get("", values)


def _lines(scores: dict[str, Any]) -> Iterator[str]:
    if scores["kind"] == "regions":
        named = {"auto" if k == "0" else k: row for k, row in scores["fixed_k"].items()}
        named["best for each image"] = scores["best_k_per_image"]
        rows = [[name, *row.values()] for name, row in named.items()]
        yield from aligned(("K", "PRI", "VoI", "GCE", "BDE", "covering"), rows, decimals=4)
    else:
        measures = [name for name in _TITLES if name in scores]
        rows = [
            [name, row["images"], *map(row.get, measures)]
            for name, row in (*scores["classes"].items(), ("mean of classes", scores))
        ]
        yield from aligned(("class", "images", *(_TITLES[name] for name in measures)), rows)
    yield f"\nScored {counted(scores['images'], 'image')} ({scores['results']})."
    for key, noun, lack in (
        ("images_without_truth", "image", "truth"),
        ("truths_without_mask", "truth", "mask"),
    ):
        example = "".join(f", such as {printable(name)}" for name in scores["examples"][key][:1])
        yield f"{counted(scores[key], noun)} had no {lack}{example}."
