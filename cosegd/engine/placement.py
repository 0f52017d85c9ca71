"""Where a job's networks run: what `--device` comes to, and the schedule for that."""

import os
import time
from dataclasses import dataclass, field, replace
from typing import Any

from distributed import Client

from cosegd.engine import gpus, preflight
from cosegd.engine.gpus import Gpu
from cosegd.engine.request import Request
from cosegd.engine.schedule import Schedule
from cosegd.errors import CosegdError, UsageError
from cosegd.methods import devices
from cosegd.methods.options import GPU
from cosegd.methods.recipe import Recipe
from cosegd.models import device

_JOINING_SECONDS = 15  # that a GPU's worker may come after the others


@dataclass(frozen=True)
class Placement:
    device: str = "cpu"
    gpus: list[Gpu] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        names = ", ".join(gpu.name for gpu in self.gpus)
        return "; ".join([f"{self.device} ({names})" if names else self.device, *self.remarks])

    def of(self, schedule: Schedule) -> Schedule:
        if self.device == "cpu":
            return schedule
        stages = devices.stages_on("cuda" if self.device == "cuda" else "cpu", schedule.recipe)
        moved: dict[str, Any] = {stage.name: stage for stage in stages}
        return replace(
            schedule,
            images=tuple(moved.get(stage.name, stage) for stage in schedule.images),
            later=tuple(moved.get(stage.name, stage) for stage in schedule.later),
        )


def check_request(request: Request, recipe: Recipe) -> None:
    """What can be refused before the images are listed."""
    if request.device not in ("auto", "cpu"):
        if not devices.has_networks(recipe):
            raise UsageError(
                f"--device {request.device} does not apply to the {recipe.name} recipe"
            )
        if request.is_local:
            on_this_machine(request.device)


def on_this_machine(wanted: str) -> Placement:
    if wanted == "torch-cpu":
        return Placement(wanted, [Gpu(_usable(wanted), "")])
    found = gpus.on_this_machine()
    if found.usable:
        return Placement("cuda", found.usable, [f"left out {fault}" for fault in found.faults])
    missing = f"no GPU can be used: {'; '.join(found.faults)}"
    if wanted == "cuda":
        raise CosegdError(f"--device cuda, but {missing}")
    hidden = os.environ.get(gpus.VISIBLE) in ("", "-1")
    return Placement(remarks=[missing] if gpus.has_driver() and not hidden else [])


def _usable(wanted: str) -> str:
    """The name of this process's device."""
    if not device.is_installed():
        raise CosegdError(f"--device {wanted} needs PyTorch and transformers: {device.INSTALL}")
    if wanted == "torch-cpu":
        return "PyTorch on a CPU"
    if not (found := gpus.in_this_process(most=1)).usable:
        raise CosegdError(found.faults[0])
    return found.usable[0].name


def on_cluster(wanted: str, client: Client) -> Placement:
    """A worker offers its GPU as a Dask resource, and is then held to its word."""
    deadline = time.monotonic() + _JOINING_SECONDS
    while not (holders := [w for w, has in preflight.resources(client).items() if has.get(GPU)]):
        if wanted == "auto":
            return Placement(remarks=[f"no worker has the resource {GPU}"])
        if time.monotonic() > deadline:
            raise CosegdError(
                f"--device {wanted}, but no worker has a GPU: start one for each GPU, with "
                f"--resources {GPU}=1"
            )
        time.sleep(0.5)
    chosen = "cuda" if wanted == "auto" else wanted
    failure = f"has the resource {GPU}, but no GPU that it can use"
    names = preflight.ask(client, failure, _usable, chosen, workers=holders)
    return Placement(chosen, [Gpu(name, "") for name in names.values()])
