"""The refine stage: ask SAM about a crop around each mask, and keep the answers that agree."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import cv2
import numpy as np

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
from cosegd.models.sam import SHA256, Device, Encoded, Prompt, Sam, prepare

_MOST_INSTANCES = 255


@dataclass(frozen=True)
class Refining:
    side: int = 672  # of the square that SAM sees
    prompting: Prompting = field(default_factory=Prompting)
    separating: Separating = field(default_factory=Separating)
    least_gain: float = 0.01  # in overlap with the recipe's mask, for an answer to be taken
    least_agreement: float = 0.4  # with less overlap in the end, the recipe's mask stays
    own_vote: float = 1  # the recipe's mask counts this many logits, for or against
    cut: float = 0.5  # in logits


PRESETS = {
    "fast": Refining(448),
    "default": Refining(),
    "best": Refining(896, Prompting(points=16)),
}


@dataclass(frozen=True)
class Refiner:
    sam: Sam
    refining: Refining
    device: Device = "cpu"
    batch: int = 1  # images that are encoded together
    worker_bytes: float = 1.5e9

    @property
    def read_side(self) -> int:
        return 2 * self.refining.side  # a crop is often half of the image

    def settings(self) -> dict[str, Any]:
        return {"version": 1, "weights": SHA256, **asdict(self.refining)}

    def stage(self) -> MaskStage:
        return MaskStage(
            name="refine",
            settings=self.settings(),
            batch_size=max(8, self.batch),
            files=(self.sam.file,),
            worker_bytes=self.worker_bytes,
            warm_up=self.warm_up,
            work=self.refine,
            at_once=self.batch,
            read_side=self.read_side,
        )

    def warm_up(self) -> None:
        self._model().encode(np.zeros((1, 1, 3), np.uint8)).answer([Prompt(inside=[(0, 0)])])

    def refine(
        self, members: Sequence[Member], outcomes: Sequence[Outcome], model: Arrays
    ) -> Iterator[Outcome]:
        """Yield an outcome a member. An absent image is neither read nor shown to SAM."""
        windows = [self._window(outcome) for outcome in outcomes]
        crops = (_crop(m.picture(), w) for m, w in zip(members, windows, strict=True) if w)
        encoded = self._model().encode_all(crops, self.batch)
        for member, outcome, window in zip(members, outcomes, windows, strict=True):
            if window:
                yield _refined(outcome, window, next(encoded), member.description, self.refining)
            else:
                yield _unrefined(outcome)

    def _model(self) -> Sam:
        return replace(self.sam, side=self.refining.side, device=self.device)

    def _window(self, outcome: Outcome) -> Window | None:
        if not outcome.present or not (mask := outcome.maps["mask"]).any():
            return None
        return window_around(without_specks(mask), self.refining.prompting)


def build(options: Options) -> Refiner:
    return Refiner(prepare(options.weights), PRESETS[options.preset or "default"])


def _crop(picture: Picture, window: Window) -> np.ndarray:
    (rows, columns), (top, left) = picture.rgb.shape[:2], (part.start for part in window)
    down, across = rows / picture.shape[0], columns / picture.shape[1]
    return picture.rgb[
        int(top * down) : int(np.ceil(window[0].stop * down)),
        int(left * across) : int(np.ceil(window[1].stop * across)),
    ]


def _refined(
    outcome: Outcome, window: Window, encoded: Encoded, description: Arrays, settings: Refining
) -> Outcome:
    """All is worked out on the grid of SAM's answers, and enlarged at the end."""
    cells = (settings.side // 4,) * 2
    encoded = replace(encoded, shape=cells)
    levels = outcome.maps["mask"][window] * np.uint8(255)
    ours = cv2.resize(levels, cells, interpolation=cv2.INTER_AREA) / np.float32(255)
    if not (ours > 0.5).any():
        return _unrefined(outcome)
    first = Candidates.of(encoded.answer(first_prompts(ours > 0.5, settings.prompting)))
    if not (chosen := cover(first.logits > 0, first.quality, ours, settings.least_gain)):
        return _unrefined(outcome)
    again = [second_prompt(first.logits[k], settings.prompting) for k in chosen]
    second = Candidates.of(encoded.answer(again, masks=1))
    score = second.logits.max(axis=0) + settings.own_vote * (2 * ours - 1) - settings.cut
    mask = without_specks(score > 0)
    if (agreement := jaccard(mask, ours > 0.5)) < settings.least_agreement:
        return _unrefined(outcome)
    labels = separated(mask, first, settings.separating)
    numbers = np.unique(labels[labels > 0])
    instances = np.zeros(outcome.maps["mask"].shape, np.uint8)
    size = levels.shape[::-1]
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
