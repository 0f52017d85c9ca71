"""The work of each type of stage, as it runs on a worker. Workers never open the index."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from cosegd.engine.guarding import Changed, Context, Image, Trial, guarded, read, undecodable
from cosegd.engine.isolation import Crashed
from cosegd.errors import CosegdError, ImageError
from cosegd.image.decoding import decode
from cosegd.image.picture import Picture
from cosegd.methods import running
from cosegd.methods.recipe import Recipe
from cosegd.methods.stages import (
    Arrays,
    ClassStage,
    Corrected,
    GroupStage,
    Guidance,
    ImageStage,
    MaskStage,
    Member,
    Outcome,
)
from cosegd.sources.reading import read_bytes
from cosegd.store.batches import pack, unpack
from cosegd.store.blobs import decode_arrays, encode_arrays
from cosegd.store.descriptions import WrittenBatch
from cosegd.store.folder import BatchFolder
from cosegd.store.keys import content_hash
from cosegd.store.maps import decode_map, encode_map
from cosegd.store.outcomes import Record, record

_FIT_SECONDS = 600


@dataclass
class Described:
    batch: WrittenBatch | None = None
    refused: dict[str, str] = field(default_factory=dict)
    changed: list[Changed] = field(default_factory=list)


class Solved(NamedTuple):
    records: dict[str, Record]
    refused: dict[str, str]


def _runs_of(images: Sequence[Image], size: int) -> Iterator[Sequence[Image]]:
    return (images[start : start + size] for start in range(0, len(images), size))


def hash_files(locators: Sequence[str], isolated: bool) -> list[str | Exception]:
    """Each file's hash, or why it has none."""
    found: list[str | Exception] = []
    for locator in locators:
        try:
            found.append(content_hash(read_bytes(locator)))
        except (FileNotFoundError, PermissionError, ImageError) as error:
            found.append(error)
    return found


def _describe_some(
    stages: Sequence[ImageStage], side: int, loaded: Mapping[str, tuple[bytes, Arrays]]
) -> dict[str, Arrays]:
    members = [
        Member(key, earlier, cache(partial(decode, data, side)))
        for key, (data, earlier) in loaded.items()
    ]
    return {member.key: member.description for member in running.described(stages, members)}


def describe(
    context: Context, stages: Sequence[ImageStage], images: Sequence[Image], isolated: bool
) -> Described:
    """The new batch holds the arrays of the earlier stages too."""
    result, arrays = Described(), dict[str, Arrays]()
    work = partial(_describe_some, stages, context.recipe.read_side)
    if isolated and stages[0].resource:
        result.refused = undecodable(context, images)
        images = [image for image in images if image.hash not in result.refused]
    with guarded(context, isolated, *stages) as guard:
        trial = Trial(guard, context.image_timeout, result.refused)
        for some in _runs_of(images, max(stage.at_once for stage in stages)):
            loaded: dict[Image, tuple[bytes, Arrays]] = {}
            for image in some:
                earlier = unpack(context.batches, image.batch, image.hash) if image.batch else {}
                try:
                    loaded[image] = read(image), earlier
                except Changed as change:
                    result.changed.append(change)
            arrays |= trial.together(work, loaded)[0]
    if arrays:
        packed = pack(arrays)
        result.batch = WrittenBatch(context.batches.write(packed), len(packed), list(arrays))
    return result


@dataclass(frozen=True)
class _Descriptions(Mapping[str, Arrays]):
    """Each is read when it is looked up."""

    folder: BatchFolder
    batch_of: Mapping[str, str]
    names: Sequence[str] | None = None

    def __getitem__(self, key: str) -> Arrays:
        return unpack(self.folder, self.batch_of[key], key, self.names)

    def __iter__(self) -> Iterator[str]:
        return iter(self.batch_of)

    def __len__(self) -> int:
        return len(self.batch_of)


def over_descriptions(context: Context, call: Any, images: int, isolated: bool) -> Any:
    """Make one of the calls below. They read no image, so none is blamed."""
    with guarded(context, isolated) as guard:
        try:
            return guard(
                partial(call, context), _FIT_SECONDS + context.image_timeout * images / 100
            )
        except Crashed as crash:
            raise CosegdError(f"fitting {crash}, twice: is it out of memory?") from None


def reduce_to_reference(batch_of: Mapping[str, str], context: Context) -> dict[str, bytes]:
    descriptions = _Descriptions(context.batches, batch_of).items()
    return {key: encode_arrays(context.recipe.as_reference(each)) for key, each in descriptions}


class FitInput(NamedTuple):
    sample: dict[str, str]  # batches, by hash
    reference: list[bytes]
    corrected: dict[str, str]
    masks: dict[str, tuple[bytes, int, int]]


def fit(stage: ClassStage, given: FitInput, context: Context) -> bytes:
    names = context.recipe.fit_arrays
    corrected = [
        Corrected(description, partial(decode_map, *given.masks[key]))
        for key, description in _Descriptions(context.batches, given.corrected, names).items()
    ]
    guidance = Guidance([decode_arrays(data) for data in given.reference], corrected)
    return encode_arrays(stage.work(_Descriptions(context.batches, given.sample, names), guidance))


def group(
    size: int, model: bytes, batch_of: Mapping[str, str], context: Context
) -> list[list[int]]:
    """Rows of `batch_of`, which is sorted by hash."""
    from cosegd.methods.common.grouping import balanced_groups

    recipe, arrays, vectors = context.recipe, decode_arrays(model), np.empty(0)
    # In the order of the batches, so that each one's directory is read once.
    for row, (key, batch) in sorted(enumerate(batch_of.items()), key=lambda item: item[1][1]):
        vector = recipe.summarise(
            unpack(context.batches, batch, key, recipe.summary_arrays), arrays
        )
        if not vectors.size:
            vectors = np.empty((len(batch_of), vector.size), np.float32)
        vectors[row] = vector
    return [sorted(rows.tolist()) for rows in balanced_groups(vectors, size)]


def match(
    models: Sequence[bytes], batch_of: Mapping[str, str], context: Context
) -> dict[str, list[tuple[int, float]]]:
    """By hash: each model that an image matches, and how surely."""
    decoded, found = [decode_arrays(model) for model in models], {}
    for key, description in _Descriptions(context.batches, batch_of).items():
        scores = context.recipe.match(description, decoded)
        found[key] = [(int(n), float(scores[n])) for n in np.flatnonzero(scores > 0)]
    return found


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
    description: Arrays
    held: _Held
    earlier: Record | None


def _outcome(stored: Record) -> Outcome:
    facts = stored.columns
    maps = {n: decode_map(data, facts["height"], facts["width"]) for n, data in stored.maps.items()}
    return Outcome(maps, facts["confidence"], facts["present"], facts["scores"])


def _work_on(
    recipe: Recipe, stage: GroupStage | MaskStage, model: Arrays, loaded: Mapping[str, _Loaded]
) -> dict[str, Record]:
    members = [Member(key, each.description, each.held.whole) for key, each in loaded.items()]
    outcomes: Iterable[Outcome]
    if isinstance(stage, GroupStage):
        outcomes = stage.work(members, model)
    else:
        earlier = [_outcome(each.earlier) for each in loaded.values() if each.earlier]
        outcomes = stage.work(members, earlier, model)
    pairs = zip(loaded.items(), outcomes, strict=True)
    return {key: each.held.record(recipe, outcome) for (key, each), outcome in pairs}


def _load(
    context: Context,
    trial: Trial,
    images: Sequence[Image],
    side: int,
    earlier: Mapping[str, Record],
) -> dict[Image, _Loaded]:
    loaded = {}
    for image in images:
        data, description = read(image), unpack(context.batches, image.batch, image.hash)
        if held := trial.alone(image, partial(_Held.decode, context.recipe, side, data)):
            loaded[image] = _Loaded(description, held, earlier.get(image.hash))
    return loaded


def solve(
    context: Context,
    stage: GroupStage,
    model: bytes | None,
    images: Sequence[Image],
    isolated: bool,
) -> Solved:
    """A group is solved whole or not at all, since a refusal changes its class."""
    work = partial(_work_on, context.recipe, stage, decode_arrays(model) if model else {})
    with guarded(context, isolated, stage) as guard:
        trial = Trial(guard, context.image_timeout)
        loaded = _load(context, trial, images, context.recipe.read_side, {})
        records, failure = ({}, None) if trial.refused else trial.together(work, loaded)
    if failure and not trial.refused:
        raise CosegdError(
            f"a group failed ({failure}), though none of its images does alone: "
            "try a smaller --group-size"
        )
    return Solved({} if trial.refused else records, trial.refused)


def improve(
    context: Context,
    stage: MaskStage,
    model: bytes | None,
    images: Sequence[Image],
    earlier: Mapping[str, Record],
    isolated: bool,
) -> Solved:
    work = partial(_work_on, context.recipe, stage, decode_arrays(model) if model else {})
    side, records = stage.read_side or context.recipe.read_side, dict[str, Record]()
    with guarded(context, isolated, stage) as guard:
        trial = Trial(guard, context.image_timeout)
        for some in _runs_of(images, stage.at_once):
            records |= trial.together(work, _load(context, trial, some, side, earlier))[0]
    return Solved(records, trial.refused)
