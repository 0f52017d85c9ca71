"""Scoring results against ground truth."""

from typing import Any, TypedDict


class EvaluateOptions(TypedDict, total=False):
    objects: Any
    guess: bool
    progress: bool
