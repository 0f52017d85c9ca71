"""The refine stage: ask SAM about a crop around each mask, and keep the answers that agree."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, NamedTuple

import cv2
import numpy as np
from PIL import Image

from cosegd.image.band import nearest_label
from cosegd.image.picture import Picture
from cosegd.image.pieces import numbered_pieces, without_specks
from cosegd.methods.options import Options
from cosegd.methods.refiner.choice import Candidates, cover, jaccard
from cosegd.methods.refiner.instances import Separating, separated
from cosegd.methods.refiner.prompts import (
    Prompting,
    Window,
    first_prompts,
    second_prompt,
    window_around,
)
from cosegd.methods.stages import Arrays, MaskStage, Member, Outcome
from cosegd.models.sam import CELL, SHA256, Encoded, Prompt, Sam, prepare

_MOST_INSTANCES = 255
_WORKER_BYTES = 1.5e9


@dataclass(frozen=True)
class Refining:
    prompting: Prompting = field(default_factory=Prompting)
    separating: Separating = field(default_factory=Separating)
    least_gain: float = 0.01  # in overlap with the recipe's mask, for an answer to be taken
    least_agreement: float = 0.4  # with less overlap in the end, the recipe's mask stays
    own_vote: float = 1  # the recipe's mask counts this many logits, for or against
    cut: float = 0.5  # in logits


PRESETS = {  # with the side of the square that SAM sees
    "fast": (448, Refining()),
    "default": (672, Refining()),
    "best": (896, Refining(Prompting(points=16))),
}


class _Crop(NamedTuple):
    window: Window  # of the full-size image
    ours: np.ndarray  # the share of each of SAM's cells that the recipe's mask covers


@dataclass(frozen=True)
class Refiner:
    model: Sam
    refining: Refining

    def settings(self) -> dict[str, Any]:
        return {"version": 1, "weights": SHA256, "side": self.model.side, **asdict(self.refining)}

    def stage(self) -> MaskStage:
        return MaskStage(
            name="refine",
            settings=self.settings(),
            batch_size=8,
            files=(self.model.file,),
            worker_bytes=_WORKER_BYTES,
            warm_up=self.warm_up,
            work=self.refine,
            read_side=2 * self.model.side,  # a crop is often half of the image
        )

    def warm_up(self) -> None:
        self.model.encode(np.zeros((1, 1, 3), np.uint8)).answer([Prompt(inside=[(0, 0)])])

    def refine(
        self, members: Sequence[Member], outcomes: Sequence[Outcome], class_model: Arrays
    ) -> Iterator[Outcome]:
        """Yield an outcome a member. An absent image is neither read nor shown to SAM."""
        settings = self.refining
        crops = {k: crop for k, outcome in enumerate(outcomes) if (crop := self._crop(outcome))}
        squares = (self._square(members[k].picture(), crop.window) for k, crop in crops.items())
        encoded = list(self.model.encode_all(squares))
        prompts = [first_prompts(crop.ours > 0.5, settings.prompting) for crop in crops.values()]
        first = dict(zip(crops, self._ask(encoded, prompts, 3), strict=True))
        prompts = [_second_prompts(first[k], crop, settings) for k, crop in crops.items()]
        second = dict(zip(crops, self._ask(encoded, prompts, 1), strict=True))
        for k, (member, outcome) in enumerate(zip(members, outcomes, strict=True)):
            if k in crops and len(second[k].logits):
                yield _refined(outcome, crops[k], first[k], second[k], member.description, settings)
            else:
                yield _unrefined(outcome)

    def _crop(self, outcome: Outcome) -> _Crop | None:
        if not outcome.present or not (mask := outcome.maps["mask"]).any():
            return None
        window = window_around(without_specks(mask), self.refining.prompting)
        cells = (self.model.side // CELL,) * 2
        levels = cv2.resize(mask[window] * np.uint8(255), cells, interpolation=cv2.INTER_AREA)
        return _Crop(window, levels / np.float32(255)) if levels.max() > 127 else None

    def _square(self, picture: Picture, window: Window) -> np.ndarray:
        (down, across), (rows, columns) = window, picture.shape
        shares = across.start / columns, down.start / rows, across.stop / columns, down.stop / rows
        image = Image.fromarray(picture.rgb)
        box = tuple(np.multiply(shares, 2 * image.size))
        return np.array(image.resize((self.model.side,) * 2, Image.Resampling.BILINEAR, box))

    def _ask(
        self, encoded: Sequence[Encoded], prompts: Sequence[Sequence[Prompt]], masks: Literal[1, 3]
    ) -> Iterator[Candidates]:
        """One call for all images, which a GPU answers together."""
        return map(Candidates.of, self.model.answer_all(zip(encoded, prompts, strict=True), masks))


def build(options: Options) -> Refiner:
    side, refining = PRESETS[options.preset or "default"]
    return Refiner(prepare(options.weights, side), refining)


def _second_prompts(first: Candidates, crop: _Crop, settings: Refining) -> list[Prompt]:
    chosen = cover(first.logits > 0, first.quality, crop.ours, settings.least_gain)
    return [second_prompt(first.logits[k], settings.prompting) for k in chosen]


def _refined(
    outcome: Outcome,
    crop: _Crop,
    first: Candidates,
    second: Candidates,
    description: Arrays,
    settings: Refining,
) -> Outcome:
    """All is worked out on the grid of SAM's answers, and enlarged at the end."""
    window, ours = crop
    score = second.logits.max(axis=0) + settings.own_vote * (2 * ours - 1) - settings.cut
    mask = without_specks(score > 0)
    if (agreement := jaccard(mask, ours > 0.5)) < settings.least_agreement:
        return _unrefined(outcome)
    labels = separated(mask, first, settings.separating)
    numbers = np.unique(labels[labels > 0])
    instances = np.zeros(outcome.maps["mask"].shape, np.uint8)
    size = instances[window].shape[::-1]
    score[(score > 0) & (labels == 0)] = -1
    inside = cv2.resize(np.clip(128 + 16 * score, 0, 255).astype(np.uint8), size) > 127
    instances[window] = inside * cv2.resize(
        nearest_label(labels), size, interpolation=cv2.INTER_NEAREST_EXACT
    )
    return _with_instances(outcome, instances, np.full(numbers.max(), agreement))


def _unrefined(outcome: Outcome) -> Outcome:
    pieces = numbered_pieces(outcome.maps["mask"])
    pieces[pieces > _MOST_INSTANCES] = 0
    scores = np.full(pieces.max(), outcome.confidence or 0)
    return _with_instances(outcome, pieces.astype(np.uint8), scores)


def _with_instances(outcome: Outcome, labels: np.ndarray, scores: np.ndarray) -> Outcome:
    """Number the instances by their scores, and leave out any that has no pixel."""
    areas = cv2.calcHist([labels], [0], None, [256], [0, 256]).ravel()[1:]
    order = [k for k in np.argsort(-scores, kind="stable") if areas[k]]
    numbers = np.zeros(256, np.uint8)
    numbers[1:][order] = np.arange(1, len(order) + 1)
    instances = cv2.LUT(labels, numbers)
    maps = {**outcome.maps, "mask": instances > 0, "instances": instances}
    return replace(outcome, maps=maps, scores=scores[order].tolist())
