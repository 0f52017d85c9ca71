"""On a worker: the tasks that make masks, and those that improve them."""

import pickle
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from numcodecs import Zstd

from cosegd.engine.guarding import Context, Image, Trial, guarded, read
from cosegd.engine.tasks import runs_of
from cosegd.errors import CosegdError
from cosegd.image.decoding import decode
from cosegd.image.picture import Picture
from cosegd.methods import running
from cosegd.methods.recipe import Recipe
from cosegd.methods.stages import Arrays, GroupStage, MaskStage, Member, Outcome
from cosegd.store.batches import unpack
from cosegd.store.blobs import decode_arrays
from cosegd.store.maps import decode_map, encode_map
from cosegd.store.records import Record, record


class Solved(NamedTuple):
    records: dict[str, Record]
    refused: dict[str, str]


class Passed(NamedTuple):
    """What one step of a mask stage hands to the next, by hash."""

    messages: dict[str, bytes]
    refused: dict[str, str]


class _Held(NamedTuple):
    """A picture that waits for its group. Its full-size transparency is kept compressed."""

    picture: Picture
    opaque: bytes | None
    data: bytes | None  # its file, if the picture is much smaller than that

    @classmethod
    def decode(cls, recipe: Recipe, long_side: int, data: bytes) -> "_Held":
        picture = decode(data, long_side)
        packed = None if picture.opaque is None else encode_map(picture.opaque)
        needed = running.needs_original(recipe, picture)
        return cls(replace(picture, opaque=None), packed, data if needed else None)

    def whole(self) -> Picture:
        if self.opaque is None:
            return self.picture
        return replace(self.picture, opaque=decode_map(self.opaque, *self.picture.shape))

    def record(self, recipe: Recipe, outcome: Outcome) -> Record:
        original = partial(decode, self.data, 0) if self.data else None
        outcome = running.finished(recipe, outcome, self.whole(), original)
        facts = outcome.confidence, outcome.present, self.picture.orientation, outcome.scores
        return record(outcome.maps, *facts)


class _Loaded(NamedTuple):
    member: Member
    held: _Held


def _load(
    context: Context, trial: Trial, images: Sequence[Image], side: int
) -> dict[Image, _Loaded]:
    loaded = {}
    for image in images:
        data, description = read(image), unpack(context.batches, image.batch, image.hash)
        if held := trial.alone(image, partial(_Held.decode, context.recipe, side, data)):
            loaded[image] = _Loaded(Member(image.hash, description, held.whole), held)
    return loaded


def _solved(
    recipe: Recipe, stage: GroupStage, model: Arrays, loaded: Mapping[str, _Loaded]
) -> dict[str, Record]:
    outcomes = stage.work([each.member for each in loaded.values()], model)
    pairs = zip(loaded.items(), outcomes, strict=True)
    return {key: each.held.record(recipe, outcome) for (key, each), outcome in pairs}


def solve(
    context: Context,
    stage: GroupStage,
    model: bytes | None,
    images: Sequence[Image],
    isolated: bool,
) -> Solved:
    """A group is solved whole or not at all, since a refusal changes its class."""
    work = partial(_solved, context.recipe, stage, decode_arrays(model) if model else {})
    with guarded(context, isolated, stage) as guard:
        trial = Trial(guard, context.image_timeout)
        loaded = _load(context, trial, images, context.recipe.read_side)
        records, failure = ({}, None) if trial.refused else trial.together(work, loaded)
    if failure and not trial.refused:
        raise CosegdError(
            f"a group failed ({failure}), though none of its images does alone: "
            "try a smaller --group-size"
        )
    return Solved({} if trial.refused else records, trial.refused)


def _outcome(stored: Record) -> Outcome:
    facts = stored.columns
    maps = {n: decode_map(data, facts["height"], facts["width"]) for n, data in stored.maps.items()}
    return Outcome(maps, facts["confidence"], facts["present"], facts["scores"])


def _packed(message: object) -> bytes:
    return bytes(Zstd(1).encode(pickle.dumps(message, protocol=5)))


def _opened(packed: bytes) -> Any:
    return pickle.loads(Zstd().decode(packed))


def ask(stage: MaskStage, earlier: Mapping[str, Record], isolated: bool) -> Passed:
    """It reads no image, so none is blamed."""
    return Passed({key: _packed(stage.ask(_outcome(each))) for key, each in earlier.items()}, {})


def _answers(
    stage: MaskStage, side: int, asked: Mapping[str, tuple[bytes, bytes]]
) -> dict[str, bytes]:
    members = [Member(key, {}, partial(decode, data, side)) for key, (data, _) in asked.items()]
    answers = stage.answer(members, [_opened(question) for _, question in asked.values()])
    return dict(zip(asked, map(_packed, answers), strict=True))


def answer(
    context: Context, stage: MaskStage, images: Sequence[Image], asked: Passed, isolated: bool
) -> Passed:
    work, answers = partial(_answers, stage, _side(context, stage)), dict[str, bytes]()
    with guarded(context, isolated, stage) as guard:
        trial = Trial(guard, context.image_timeout)
        for some in runs_of(images, stage.at_once):
            items = {image: (read(image), asked.messages[image.hash]) for image in some}
            answers |= trial.together(work, items)[0]
    return Passed(answers, trial.refused)


def _improved(
    recipe: Recipe, stage: MaskStage, loaded: _Loaded, earlier: Record, answer: bytes | None
) -> Record:
    if answer is None:
        (outcome,) = stage.work([loaded.member], [_outcome(earlier)])
    else:
        outcome = stage.conclude(loaded.member, _outcome(earlier), _opened(answer))
    return loaded.held.record(recipe, outcome)


def improve(
    context: Context,
    stage: MaskStage,
    images: Sequence[Image],
    earlier: Mapping[str, Record],
    answered: Passed | None,
    isolated: bool,
) -> Solved:
    """All steps of the stage, or only the last if the others have been taken."""
    records, (answers, refused) = {}, answered or Passed({}, {})
    with guarded(context, isolated, *([] if answered else [stage])) as guard:
        trial = Trial(guard, context.image_timeout, dict(refused))
        for image in (each for each in images if each.hash not in refused):
            for loaded in _load(context, trial, [image], _side(context, stage)).values():
                given = loaded, earlier[image.hash], answers.get(image.hash)
                if found := trial.alone(image, partial(_improved, context.recipe, stage, *given)):
                    records[image.hash] = found
    return Solved(records, trial.refused)


def _side(context: Context, stage: MaskStage) -> int:
    return stage.read_side or context.recipe.read_side
