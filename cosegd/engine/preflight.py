"""Checks of workers that the job did not start itself, before it gives them work."""

import pickle
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress

from distributed import Client

from cosegd.engine.environment import environment
from cosegd.engine.guarding import Context
from cosegd.engine.messages import dumps
from cosegd.engine.task_wrapper import Delivery
from cosegd.errors import CosegdError, DamagedBatch, ImageError
from cosegd.methods.stages import Stage
from cosegd.sources.reading import read_bytes
from cosegd.store.folder import BatchFolder
from cosegd.store.keys import content_hash, digest
from cosegd.version import __version__


def _version() -> str:
    return __version__


def _hash(locator: str) -> str:
    return content_hash(read_bytes(locator))


def _answer(function: Callable[..., str], *arguments: object) -> bytes:
    try:
        return dumps(function(*arguments))
    except Exception as error:
        return dumps(error)


def _write_probe(folder: BatchFolder) -> str:
    return folder.write(uuid.uuid4().bytes)


def ask(
    client: Client,
    failure: str,
    function: Callable[..., str],
    *arguments: object,
    workers: list[str] | None = None,
) -> dict[str, str]:
    replies = client.run(_answer, function, *arguments, workers=workers, on_error="return").items()
    answers = {
        w: pickle.loads(reply) if isinstance(reply, bytes) else reply for w, reply in replies
    }
    for worker, answer in answers.items():
        # A worker that has just left is no fault: its connection closed.
        if isinstance(answer, BaseException) and worker in client.nthreads():
            raise CosegdError(f"worker {worker} {failure}: {answer}")
    return {worker: answer for worker, answer in answers.items() if isinstance(answer, str)}


def worker_kinds(client: Client) -> list[object]:
    """The distinct processors and library versions among the workers that are here now."""
    found = client.run(environment, on_error="ignore").values()
    return list({digest(kind): kind for kind in found}.values())


def resources(client: Client) -> dict[str, dict[str, float]]:
    """By worker. Its threads count as one of them."""
    workers = client.sync(client.scheduler.identity, n_workers=-1)["workers"].items()
    return {name: {**each["resources"], "threads": each["nthreads"]} for name, each in workers}


def wait_for_a_worker(client: Client, say: Callable[[str], None]) -> None:
    if not client.nthreads():
        say("Waiting for a worker")
        while not client.nthreads():
            time.sleep(0.5)


def check_versions(client: Client) -> None:
    for worker, version in ask(client, "cannot import cosegd", _version).items():
        if version != _version():
            raise CosegdError(f"worker {worker} has cosegd {version}, the driver {_version()}")


def prepare_workers(
    client: Client, context: Context, stages: Sequence[Stage], samples: Sequence[str]
) -> None:
    """`samples` holds the locator of one image from each source."""
    for locator in samples:
        # What the driver cannot read either is refused or reported by the job itself.
        with suppress(OSError, ImageError):
            expected = _hash(locator)
            for worker, found in ask(client, "cannot read the source", _hash, locator).items():
                if found != expected:
                    raise CosegdError(f"worker {worker} sees another file at {locator}")
    for worker, name in ask(
        client, "cannot write the store", _write_probe, context.batches
    ).items():
        try:
            context.batches.check(name)
        except DamagedBatch:
            raise CosegdError(
                f"worker {worker} cannot write the store: its {context.batches.root} is not the "
                "driver's. Use a shared folder, or --arrays"
            ) from None
        context.batches.delete(name)
    for file in {file for stage in stages for file in stage.files}:
        client.register_plugin(Delivery(file))
