"""The work of each stage, as it runs on a worker. Workers never open the index."""

import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import psutil
from threadpoolctl import threadpool_limits

from cosegd.engine.isolation import Crashed, Sandbox, watchdog
from cosegd.errors import CosegdError, ImageError
from cosegd.image.decoding import decode
from cosegd.image.picture import Picture
from cosegd.methods.recipe import Arrays, Guidance, Member, Recipe
from cosegd.sources.reading import read_bytes
from cosegd.store.batches import pack, unpack
from cosegd.store.descriptions import WrittenBatch
from cosegd.store.folder import BatchFolder
from cosegd.store.keys import content_hash
from cosegd.store.maps import decode_map, encode_map
from cosegd.store.outcomes import Record, record

# Makes a call that may crash or hang. The number is the seconds that it is allowed.
Guard = Callable[[Callable[[], Any], float], Any]

_MODEL_KEY = "model"
_WARM_UP_SECONDS = 300
_FIT_SECONDS = 600
_thread = threading.local()


def process_identity() -> tuple[int, float]:
    process = psutil.Process()
    return process.pid, process.create_time()


@dataclass(frozen=True)
class Context:
    recipe: Recipe
    batches: BatchFolder
    image_timeout: float
    driver: tuple[int, float] = field(default_factory=process_identity)


class Image(NamedTuple):
    hash: str
    locator: str
    batch: str = ""  # of its description


class Changed(CosegdError):
    """A file is not what was listed. The arguments are what happened, and its hash if known."""

    def __str__(self) -> str:
        return str(self.args[0])


@dataclass
class Described:
    batch: WrittenBatch | None = None
    refused: dict[str, str] = field(default_factory=dict)
    changed: list[Changed] = field(default_factory=list)


class Fitted(NamedTuple):
    model: str | None  # a batch with no row, which lives until its class is solved
    groups: list[list[int]]


class GroupSolved(NamedTuple):
    records: dict[str, Record]
    refused: dict[str, str]


def _pin_threads(recipe: Recipe) -> None:
    """One thread a task, or sums would depend on the worker. OpenMP's limit is per thread."""
    if getattr(_thread, "pinned_for", None) != recipe.name:
        threadpool_limits(1)
        if "cv2" in sys.modules:
            sys.modules["cv2"].setNumThreads(0)
        _thread.pinned_for = recipe.name


def _warm_up(recipe: Recipe) -> None:
    _pin_threads(recipe)
    noise = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    with suppress(ImageError):
        recipe.describe(Picture(noise, (64, 64)))


@contextmanager
def _guard(context: Context, isolated: bool) -> Iterator[Guard]:
    """At first a crash or a hang takes the worker down. The task then comes back isolated."""
    _pin_threads(context.recipe)
    if isolated:
        with closing(Sandbox(partial(_warm_up, context.recipe), _WARM_UP_SECONDS)) as sandbox:
            yield sandbox.call
    elif process_identity() == context.driver:
        yield lambda function, seconds: function()  # a deadline would end the user's own program
    else:
        with watchdog() as call:
            yield call


def _read(image: Image) -> bytes:
    try:
        data = read_bytes(image.locator)
    except (FileNotFoundError, PermissionError, ImageError) as error:
        raise Changed(f"{image.locator} cannot be read: {error}", image.hash) from error
    if content_hash(data) != image.hash:
        raise Changed(f"{image.locator} changed while it was being read", image.hash)
    return data


@contextmanager
def _blaming(image: Image, refused: dict[str, str]) -> Iterator[None]:
    try:
        yield
    except ImageError as error:
        refused[image.hash] = str(error)
    except Crashed as crash:
        refused[image.hash] = f"it {crash}, twice when alone"
    except Exception as error:
        error.add_note(f"on {image.locator}")
        raise


def hash_files(locators: Sequence[str], isolated: bool) -> list[str | Exception]:
    """Each file's hash, or why it has none."""
    found: list[str | Exception] = []
    for locator in locators:
        try:
            found.append(content_hash(read_bytes(locator)))
        except (FileNotFoundError, PermissionError, ImageError) as error:
            found.append(error)
    return found


def _describe_one(recipe: Recipe, data: bytes) -> Arrays:
    return recipe.describe(decode(data, recipe.read_side))


def describe(context: Context, images: Sequence[Image], isolated: bool) -> Described:
    result, arrays = Described(), {}
    with _guard(context, isolated) as guard:
        for image in images:
            try:
                data = _read(image)
            except Changed as change:
                result.changed.append(change)
                continue
            with _blaming(image, result.refused):
                work = partial(_describe_one, context.recipe, data)
                arrays[image.hash] = guard(work, context.image_timeout)
    if arrays:
        packed = pack(arrays)
        result.batch = WrittenBatch(context.batches.write(packed), len(packed), list(arrays))
    return result


@dataclass(frozen=True)
class _Sample(Mapping[str, Arrays]):
    """Descriptions that are read when they are looked up."""

    folder: BatchFolder
    batch_of: dict[str, str]
    names: Sequence[str] | None

    def __getitem__(self, key: str) -> Arrays:
        return unpack(self.folder, self.batch_of[key], key, self.names)

    def __iter__(self) -> Iterator[str]:
        return iter(self.batch_of)

    def __len__(self) -> int:
        return len(self.batch_of)


def _fit_and_group(context: Context, described: Sequence[tuple[str, str]]) -> Fitted:
    from cosegd.methods.common.grouping import balanced_groups

    recipe, folder = context.recipe, context.batches
    # Hashes fall at random, so the first ones are a fair sample.
    model = recipe.fit(
        _Sample(folder, dict(described[: recipe.fit_sample]), recipe.fit_arrays), Guidance()
    )
    vectors = np.empty(0)
    # In the order of the batches, so that each one's directory is read once.
    for row, (key, batch) in sorted(enumerate(described), key=lambda item: item[1][1]):
        vector = recipe.summarise(unpack(folder, batch, key, recipe.summary_arrays), model)
        if not vectors.size:
            vectors = np.empty((len(described), vector.size), np.float32)
        vectors[row] = vector
    groups = [sorted(group.tolist()) for group in balanced_groups(vectors, recipe.group_size)]
    return Fitted(folder.write(pack({_MODEL_KEY: model})) if model else None, groups)


def fit(context: Context, described: Sequence[tuple[str, str]], isolated: bool) -> Fitted:
    """`described` holds each image's hash and batch, sorted."""
    with _guard(context, isolated) as guard:
        try:
            seconds = _FIT_SECONDS + context.image_timeout * len(described) / 100
            return guard(partial(_fit_and_group, context, described), seconds)
        except Crashed as crash:
            raise CosegdError(f"fitting {crash}, twice: is it out of memory?") from None


@lru_cache(maxsize=4)
def _load_model(folder: BatchFolder, name: str | None) -> Arrays:
    return unpack(folder, name, _MODEL_KEY) if name else {}


class _Held(NamedTuple):
    """A picture that waits for its group. Its full-size transparency is kept compressed."""

    picture: Picture
    opaque: bytes | None

    @classmethod
    def decode(cls, data: bytes, long_side: int) -> "_Held":
        picture = decode(data, long_side)
        packed = None if picture.opaque is None else encode_map(picture.opaque)
        return cls(replace(picture, opaque=None), packed)

    def whole(self) -> Picture:
        if self.opaque is None:
            return self.picture
        return replace(self.picture, opaque=decode_map(self.opaque, *self.picture.shape))


def _solve_group(
    recipe: Recipe, model: Arrays, loaded: Mapping[str, tuple[Arrays, _Held]]
) -> dict[str, Record]:
    members = [Member(key, description, held.whole) for key, (description, held) in loaded.items()]
    records = {}
    for member, outcome in zip(members, recipe.solve(members, model), strict=True):
        picture, maps = member.picture(), outcome.maps
        if picture.opaque is not None and "mask" in maps:
            maps = {**maps, "mask": maps["mask"] & picture.opaque}
        records[member.key] = record(maps, outcome.confidence, outcome.present, picture.orientation)
    return records


def solve(
    context: Context, model: str | None, images: Sequence[Image], isolated: bool
) -> GroupSolved:
    """A group is solved whole or not at all, since a refusal changes its class."""
    solver = partial(_solve_group, context.recipe, _load_model(context.batches, model))
    loaded, refused, seconds = {}, dict[str, str](), context.image_timeout
    with _guard(context, isolated) as guard:
        for image in images:
            data, description = _read(image), unpack(context.batches, image.batch, image.hash)
            with _blaming(image, refused):
                held = guard(partial(_Held.decode, data, context.recipe.read_side), seconds)
                loaded[image.hash] = description, held
        if refused:
            return GroupSolved({}, refused)
        try:
            return GroupSolved(guard(partial(solver, loaded), seconds * (1 + len(images) / 5)), {})
        except (Crashed, ImageError) as failure:
            for image in images:
                with _blaming(image, refused):
                    guard(partial(solver, {image.hash: loaded[image.hash]}), seconds)
            if not refused:
                raise CosegdError(
                    f"a group failed ({failure}), though none of its images does alone: "
                    "try a smaller --group-size"
                ) from None
    return GroupSolved({}, refused)
