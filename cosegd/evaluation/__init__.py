"""Scoring results against ground truth: what `evaluate` takes, and what it returns."""

from collections.abc import Collection, Mapping
from typing import Literal, TypedDict

Values = int | str | Collection[int | str]
Objects = Values | Mapping[str, Values] | None


class EvaluateOptions(TypedDict, total=False):
    """How the truth is read and the results are scored.

    Attributes
    ----------
    objects : int, str, a list of them, or a dict of those by class
        The object's values in the truth masks: numbers, ranges such as "128-255", colours such
        as "#307020", or names from a label file or COCO's categories. "any" takes all but the
        background, and "instances" also takes each value for an instance.
    ignore : int, str or a list of them
        The values that are not scored, in place of those that are recognised; or "none".
    guess : bool
        Score absent images by their best guess.
    progress : bool
        Show a progress bar.
    """

    objects: Objects
    ignore: Values | None
    guess: bool
    progress: bool


class Measures(TypedDict, total=False):
    """Percentages. Each is there if the truth allows it."""

    jaccard: float
    accuracy: float
    ap: float
    ap50: float
    ap75: float
    corloc: float
    box_overlap: float


class ClassScores(Measures, total=False):
    """One class's measures. `truth` says in words how its masks were read."""

    images: int
    truth: str


class RegionMeasures(TypedDict):
    """Means over the human segmentations, and then over the images."""

    pri: float
    voi: float
    gce: float
    bde: float
    covering: float


class Scores(Measures, total=False):
    """What `evaluate --json` prints. Masks have `classes`, and regions have `fixed_k`."""

    kind: Literal["masks", "regions"]
    results: str
    images: int
    corrected: int
    classes: dict[str, ClassScores]
    fixed_k: dict[str, RegionMeasures]
    best_k_per_image: RegionMeasures
    images_without_truth: int
    truths_without_mask: int
    examples: dict[str, list[str]]
