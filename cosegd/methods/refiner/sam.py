"""The refine stage: ask SAM about a crop around each mask, and keep the answers that agree."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL import Image

from cosegd.image.band import Window
from cosegd.image.picture import Picture
from cosegd.image.pieces import without_specks
from cosegd.methods.options import Options
from cosegd.methods.refiner.choice import Candidates, as_bits, cover
from cosegd.methods.refiner.instances import Separating
from cosegd.methods.refiner.outcomes import Answered, Combining, Crop, refined, unrefined
from cosegd.methods.refiner.prompts import (
    Prompting,
    first_prompts,
    second_prompt,
    window_around,
)
from cosegd.methods.semantic.scene import Scene
from cosegd.methods.stages import MaskStage, Member, Outcome
from cosegd.models.sam import CELL, SHA256, Answers, Prompt, Sam, prepare

_WORKER_BYTES = 1.2e9  # for the libraries, the weights and a 24-megapixel photograph
_BYTES_A_PIXEL = 1000  # of the square that SAM sees


@dataclass(frozen=True)
class Refining:
    prompting: Prompting = field(default_factory=Prompting)
    combining: Combining = field(default_factory=Combining)
    separating: Separating = field(default_factory=Separating)
    least_gain: float = 0.01  # in overlap with the recipe's mask, for an answer to be taken


class Question(NamedTuple):
    crop: Crop
    prompts: list[Prompt]


# Of the square that SAM sees. A larger one than the default's gains nothing.
_SIDE, _FAST_SIDE = 672, 448


@dataclass(frozen=True)
class Refiner:
    model: Sam
    refining: Refining

    def settings(self) -> dict[str, Any]:
        return {"version": 3, "weights": SHA256, "side": self.model.side, **asdict(self.refining)}

    def stage(self) -> MaskStage:
        return MaskStage(
            name="refine",
            settings=self.settings(),
            batch_size=8,
            files=(self.model.file,),
            worker_bytes=_WORKER_BYTES + _BYTES_A_PIXEL * self.model.side**2,
            warm_up=self.warm_up,
            ask=self.ask,
            answer=self.answer,
            conclude=self.conclude,
            read_side=2 * self.model.side,  # a crop is often half of the image
        )

    def warm_up(self) -> None:
        self.model.encode(np.zeros((1, 1, 3), np.uint8)).answer([Prompt(inside=[(0, 0)])])

    def ask(self, outcome: Outcome) -> Question | None:
        """An absent image is neither read nor shown to SAM."""
        crop = self._crop(outcome)
        return crop and Question(crop, first_prompts(crop.ours > 0.5, self.refining.prompting))

    def answer(
        self, members: Sequence[Member], questions: Sequence[Question | None]
    ) -> list[Answered | None]:
        """Each round is one call for all images, which a GPU answers together."""
        asked = {k: question for k, question in enumerate(questions) if question}
        squares = (self._square(members[k].picture(), q.crop.window) for k, q in asked.items())
        encoded = list(self.model.encode_all(squares))
        prompts = (question.prompts for question in asked.values())
        answers = self.model.answer_all(zip(encoded, prompts, strict=True), 3)
        first = list(map(Candidates.of, answers))
        again = map(self._second_prompts, asked.values(), answers, first)
        second = self.model.answer_all(zip(encoded, again, strict=True), 1)
        found = dict(zip(asked, map(_answered, asked.values(), first, second), strict=True))
        return [found.get(k) for k in range(len(questions))]

    def conclude(self, member: Member, outcome: Outcome, answered: Answered | None) -> Outcome:
        if answered is None:
            return unrefined(outcome)
        rules = self.refining.combining, self.refining.separating
        return refined(outcome, answered, Scene(member.description), *rules)

    def _second_prompts(self, asked: Question, answers: Answers, first: Candidates) -> list[Prompt]:
        ours = as_bits(asked.crop.ours > 0.5)
        chosen = cover(first.masks, first.quality, ours, self.refining.least_gain)
        return [second_prompt(answers.levels[divmod(k, 3)]) for k in chosen]

    def _crop(self, outcome: Outcome) -> Crop | None:
        if not outcome.present or not (mask := outcome.maps["mask"]).any():
            return None
        window = window_around(without_specks(mask), self.refining.prompting)
        cells = (self.model.side // CELL,) * 2
        levels = cv2.resize(mask[window] * np.uint8(255), cells, interpolation=cv2.INTER_AREA)
        return Crop(window, levels / np.float32(255)) if levels.max() > 127 else None

    def _square(self, picture: Picture, window: Window) -> np.ndarray:
        (down, across), (rows, columns) = window, picture.shape
        shares = across.start / columns, down.start / rows, across.stop / columns, down.stop / rows
        image = Image.fromarray(picture.rgb)
        box = tuple(np.multiply(shares, 2 * image.size))
        return np.array(image.resize((self.model.side,) * 2, Image.Resampling.BILINEAR, box))


def _answered(asked: Question, first: Candidates, second: Answers) -> Answered:
    every = Candidates(*map(np.concatenate, zip(first, Candidates.of(second), strict=True)))
    to_points = np.zeros(len(every.quality), bool)
    to_points[: len(first.quality)] = np.repeat([not each.box for each in asked.prompts], 3)
    return Answered(asked.crop, every, to_points, second.levels[:, 0].max(axis=0, initial=-127))


def build(options: Options) -> Refiner:
    side = _FAST_SIDE if options.preset == "fast" else _SIDE
    return Refiner(prepare(options.weights, side), Refining())
