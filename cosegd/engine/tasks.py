"""On a worker: the tasks that make and read descriptions. Workers never open the index."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from cosegd.engine.guarding import Changed, Context, Image, Trial, guarded, read, undecodable
from cosegd.engine.isolation import Crashed
from cosegd.errors import CosegdError, ImageError
from cosegd.image.decoding import decode
from cosegd.methods import running
from cosegd.methods.stages import (
    Arrays,
    ClassStage,
    Corrected,
    Guidance,
    ImageStage,
    Member,
)
from cosegd.sources.reading import read_bytes
from cosegd.store.batches import WrittenBatch, pack, unpack
from cosegd.store.blobs import decode_arrays, encode_arrays
from cosegd.store.folder import BatchFolder
from cosegd.store.keys import content_hash
from cosegd.store.maps import decode_map

_FIT_SECONDS = 600


@dataclass
class Described:
    batch: WrittenBatch | None = None
    refused: dict[str, str] = field(default_factory=dict)
    changed: list[Changed] = field(default_factory=list)


def runs_of(images: Sequence[Image], size: int) -> Iterator[Sequence[Image]]:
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
        for some in runs_of(images, max(stage.at_once for stage in stages)):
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
