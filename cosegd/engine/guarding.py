"""On a worker: reading images, and telling which of them is to blame for a crash or a hang."""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, TypeVar

import psutil
from distributed import get_worker
from threadpoolctl import threadpool_limits

from cosegd.engine.isolation import Crashed, Sandbox, watchdog
from cosegd.errors import CosegdError, ImageError
from cosegd.image.decoding import decode
from cosegd.methods.recipe import Recipe
from cosegd.methods.stages import Stage
from cosegd.models import device
from cosegd.models.device import DeviceError
from cosegd.sources.reading import read_bytes
from cosegd.store.folder import BatchFolder
from cosegd.store.keys import content_hash

T = TypeVar("T")
R = TypeVar("R")
# Makes a call that may crash or hang. The number is the seconds that it is allowed.
Guard = Callable[[Callable[[], Any], float], Any]

_WARM_UP_SECONDS = 300
_thread = threading.local()
_warming, _warm = threading.Lock(), set[object]()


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
    batch: str = ""  # of its description so far


class Changed(CosegdError):
    """A file is not what was listed. The arguments are what happened, and its hash if known."""

    def __str__(self) -> str:
        return str(self.args[0])


def _pin_threads(recipe: Recipe) -> None:
    """One thread a task, or sums would depend on the worker. OpenMP's limit is per thread."""
    if getattr(_thread, "pinned_for", None) != recipe.name:
        threadpool_limits(1)
        if "cv2" in sys.modules:
            sys.modules["cv2"].setNumThreads(0)
        _thread.pinned_for = recipe.name


def _warm_up(recipe: Recipe, stages: tuple[Stage, ...]) -> None:
    _pin_threads(recipe)
    for warm_up in dict.fromkeys(stage.warm_up for stage in stages):
        if warm_up:
            warm_up()


@contextmanager
def _guarded_on_gpu(context: Context, again: bool, stages: tuple[Stage, ...]) -> Iterator[Guard]:
    """No child opens the GPU a second time, and no image is blamed for what kills this process."""
    worker = get_worker()
    worker.metrics = {**worker.metrics, "cosegd": lambda worker: device.use()}
    with guarded(context, False) as guard:
        guard(partial(_warm_up_once, context.recipe, stages), _WARM_UP_SECONDS)  # no image's time
        # In a second try, a call may have to wait for all that were lost with it.
        yield lambda call, seconds: guard(call, seconds + again * _WARM_UP_SECONDS)


def _warm_up_once(recipe: Recipe, stages: tuple[Stage, ...]) -> None:
    models = recipe.name, *((stage.name, stage.files) for stage in stages)
    with _warming:
        if models not in _warm:
            _warm_up(recipe, stages)
            _warm.add(models)


def undecodable(context: Context, images: Iterable[Image]) -> dict[str, str]:
    """The causes, by hash. Decoding is how a file can crash a GPU's worker, so a child tries it."""
    with closing(Sandbox(partial(_pin_threads, context.recipe), _WARM_UP_SECONDS)) as sandbox:
        trial = Trial(sandbox.call, context.image_timeout)
        for image in images:
            with suppress(Changed):  # the task itself finds that
                trial.alone(image, partial(_decodes, read(image), context.recipe.read_side))
    return trial.refused


def _decodes(data: bytes, side: int) -> None:
    decode(data, side)


@contextmanager
def guarded(context: Context, isolated: bool, *stages: Stage) -> Iterator[Guard]:
    """At first a crash or a hang takes the worker down. The task then comes back isolated."""
    _pin_threads(context.recipe)
    if any(stage.resource for stage in stages):
        with _guarded_on_gpu(context, isolated, stages) as guard:
            yield guard
    elif isolated:
        warm_up = partial(_warm_up, context.recipe, stages)
        with closing(Sandbox(warm_up, _WARM_UP_SECONDS)) as sandbox:
            yield sandbox.call
    elif process_identity() == context.driver:
        yield lambda function, seconds: function()  # a deadline would end the user's own program
    else:
        with watchdog() as call:
            yield call


def read(image: Image) -> bytes:
    try:
        data = read_bytes(image.locator)
    except (FileNotFoundError, PermissionError, ImageError) as error:
        raise Changed(f"{image.locator} cannot be read: {error}", image.hash) from error
    if content_hash(data) != image.hash:
        raise Changed(f"{image.locator} changed while it was being read", image.hash)
    return data


@dataclass
class Trial:
    """Calls on images, and the causes, by hash, of those that they refuse."""

    guard: Guard
    seconds: float  # for one image
    refused: dict[str, str] = field(default_factory=dict)

    def alone(self, image: Image, call: Callable[[], R]) -> R | None:
        try:
            return self.guard(call, self.seconds)
        except ImageError as error:
            self.refused[image.hash] = str(error)
        except Crashed as crash:
            self.refused[image.hash] = f"it {crash}, twice when alone"
        except DeviceError:
            raise
        except Exception as error:
            error.add_note(f"on {image.locator}")
            raise
        return None

    def together(
        self, work: Callable[[dict[str, T]], dict[str, R]], items: Mapping[Image, T]
    ) -> tuple[dict[str, R], Exception | None]:
        """The results by hash. If one call on all fails, each is tried alone, and that is said."""
        failure = None
        if len(items) > 1:
            call = partial(work, {image.hash: item for image, item in items.items()})
            try:
                return self.guard(call, self.seconds * (1 + len(items) / 5)), None
            except (Crashed, ImageError) as error:
                failure = error
        found: dict[str, R] = {}
        for image, item in items.items():
            found |= self.alone(image, partial(work, {image.hash: item})) or {}
        return found, failure
