"""`cosegd evaluate`."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import click

from cosegd.cli._filters import filter_options, open_results
from cosegd.cli._tables import aligned
from cosegd.errors import UsageError
from cosegd.evaluation import Objects
from cosegd.text import counted, printable

_TITLES = {
    "jaccard": "Jaccard",
    "accuracy": "accuracy",
    "ap": "mask AP",
    "ap50": "AP50",
    "ap75": "AP75",
    "corloc": "CorLoc",
    "box_overlap": "box overlap",
}


@click.command()
@click.argument("store")
@click.option(
    "--truth", required=True, metavar="DIR", help="Masks, instances, boxes or segmentations."
)
@click.option(
    "--object",
    "objects",
    metavar="VALUES",
    help="In masks of several values: any, instances, 1,2, 128-255, '#ff0000' or cat=1,dog=2.",
)
@click.option("--ignore", metavar="VALUES", help="Values that are not scored, or none.")
@click.option("--guess", is_flag=True, help="Score absent images by their best guess.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@filter_options
def command(
    store: str,
    truth: str,
    objects: str | None,
    ignore: str | None,
    guess: bool,
    as_json: bool,
    **filters: Any,
) -> None:
    """Score a store's results against ground truth."""
    results = open_results(store, filters)
    ignored = None if ignore is None else [item.strip() for item in ignore.split(",")]
    scores = results.evaluate(
        truth, objects=_objects(objects), ignore=ignored, guess=guess, **filters
    )
    click.echo(json.dumps(scores) if as_json else "\n".join(_lines(scores)))


def _objects(text: str | None) -> Objects:
    if text is None:
        return None
    values: dict[str, list[str]] = {}
    for item in text.split(","):
        label, _, value = map(str.strip, item.rpartition("="))
        if not value or (values and bool(label) == ("" in values)):
            raise UsageError(f"--object takes any, values such as 1,2, or cat=1,dog=2: not {text}")
        values.setdefault(label, []).append(value)
    return values.get("", values)


def _readings(classes: Mapping[str, Any]) -> Iterator[str]:
    labels: dict[str, list[str]] = {}
    for label, row in classes.items():
        if "truth" in row:
            labels.setdefault(row["truth"], []).append(label)
    for how, some in labels.items():
        whose = f" of {some[0]}" if len(labels) > 1 else ""
        others = f" and {counted(len(some) - 1, 'other class')}" if whose and some[1:] else ""
        yield printable(f"In the truth{whose}{others}, {how}.")


def _lines(scores: Mapping[str, Any]) -> Iterator[str]:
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
    yield from _readings(scores.get("classes", {}))
    if corrected := scores.get("corrected"):
        yield f"{counted(corrected, 'image')} had a corrected mask, which was scored."
    for key, noun, lack in (
        ("images_without_truth", "image", "truth"),
        ("truths_without_mask", "truth", "mask"),
    ):
        example = "".join(f", such as {printable(name)}" for name in scores["examples"][key][:1])
        yield f"{counted(scores[key], noun)} had no {lack}{example}."
