"""Stages as data, and what they take and give.

A recipe is a list of them: image stages, then at most one class stage, then a group stage, then
any mask stages. A stage's type says what its result is keyed by. Every key also holds the settings
of that stage and of all before it.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cosegd.image.picture import Picture

Arrays = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Member:
    """One image, as a stage is given it."""

    key: str  # its content hash, the only identity that the mathematics sees
    description: Arrays  # what the earlier image stages made of it
    picture: Callable[[], Picture]  # decodes it again; call it once, and do not keep the result


@dataclass(frozen=True)
class Outcome:
    """What is kept of one image.

    Maps are boolean, uint8 or uint16, at the picture's `shape`. A cosegmentation has "mask", its
    best guess even where the class is not present, and may have "parts". A segmentation has "k10"
    and the like. The caller clears the mask's transparent pixels. A refiner adds "instances", which
    numbers the mask's pixels from 1, and their `scores` in that order, the highest first.
    """

    maps: Arrays
    confidence: float | None = None
    present: bool = True
    scores: Sequence[float] | None = None


@dataclass(frozen=True)
class Corrected:
    """An image of the class with a person's mask."""

    description: Arrays
    mask: Callable[[], np.ndarray]  # boolean, at the image's full size; empty if it shows nothing


@dataclass(frozen=True)
class Guidance:
    """What a fit may know beyond its own sample."""

    reference: Sequence[Arrays] = ()  # images of other classes, as `as_reference` reduced them
    corrected: Sequence[Corrected] = ()


@dataclass(frozen=True, kw_only=True)
class Stage:
    """Its work is a pure function of its arguments and `settings`. It travels with each task."""

    name: str
    settings: Mapping[str, Any]  # JSON
    batch_size: int = 32  # the most images in a task
    resource: str | None = None  # the Dask resource that a task needs one of; in no key
    files: tuple[Path, ...] = ()  # that workers need, each named by its content
    worker_bytes: float = 0  # the memory that a worker needs for it, if more than is usual
    # Loads what the work needs, on no image. If that crashes, no image is to blame.
    warm_up: Callable[[], object] | None = None


@dataclass(frozen=True, kw_only=True)
class ImageStage(Stage):
    """Adds arrays to an image's description. Keyed by the image's content.

    Neighbours in the list that need the same resource run as one task.
    """

    work: Callable[[Sequence[Member]], Iterable[Arrays]]
    at_once: int = 1  # images in a call, which must not affect each other's results


@dataclass(frozen=True, kw_only=True)
class ClassStage(Stage):
    """Fits a model to `batch_size` of a class's images. Keyed by all of them, and the guidance."""

    work: Callable[[Mapping[str, Arrays], Guidance], Arrays]


@dataclass(frozen=True, kw_only=True)
class GroupStage(Stage):
    """Solves `batch_size` similar images together. Keyed by the model and the images grouped.

    With no class stage before it, each image is solved alone, and keyed by its content.
    """

    work: Callable[[Sequence[Member], Arrays], Iterable[Outcome]]


@dataclass(frozen=True, kw_only=True)
class MaskStage(Stage):
    """Makes a better outcome of each image's earlier one, and is keyed by that.

    It has three steps, of which only `answer` needs the resource. With none, they are one task.
    """

    ask: Callable[[Outcome], Any]  # gives a small question
    answer: Callable[[Sequence[Member], Sequence[Any]], Iterable[Any]]  # has no descriptions
    conclude: Callable[[Member, Outcome, Any], Outcome]  # from the earlier one and the answer
    at_once: int = 1
    read_side: int = 0  # if it needs larger pictures than its recipe

    def work(self, members: Sequence[Member], outcomes: Sequence[Outcome]) -> Iterable[Outcome]:
        answers = self.answer(members, [self.ask(outcome) for outcome in outcomes])
        return map(self.conclude, members, outcomes, answers)
