"""A recipe's stages that run a network, made again for a GPU. Their keys stay as they are."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cosegd.image.picture import Picture
from cosegd.methods.options import GPU
from cosegd.methods.recipe import Recipe
from cosegd.methods.stages import Stage
from cosegd.models.device import Device

# Images in a call of a stage, and then in one of the backbone, and of SAM's encoder and decoder.
# On a CPU, batches are only there to be tested, and their padding costs time.
_AT_ONCE = 32
_BACKBONE_BATCH = {"cuda": 32, "cpu": 2}
_SAM_BATCHES = {"cuda": (16, 128), "cpu": (2, 4)}


def has_networks(recipe: Recipe) -> bool:
    return any(stage.name == "embed" for stage in recipe.image_stages())


def stages_on(device: Device, recipe: Recipe) -> list[Stage]:
    """The recipe itself stays on the CPU, so that no other stage can touch a GPU."""
    moved = [_embed(device, recipe)]
    moved += [_refine(device, stage) for stage in recipe.added if stage.name == "refine"]
    return [replace(stage, resource=GPU, at_once=_AT_ONCE, worker_bytes=0) for stage in moved]


def _embed(device: Device, recipe: Any) -> Any:
    from cosegd.models.backbone.torch_runtime import TorchBackbone

    moved = [TorchBackbone.of(each, device, _BACKBONE_BATCH[device]) for each in recipe.backbones]
    recipe = replace(recipe, backbones=tuple(moved))
    stage = recipe.image_stages()[0]
    blank = Picture(np.zeros((1, 1, 3), np.uint8), (1, 1))
    files = *stage.files, *(each.file for each in moved)
    return replace(stage, files=files, warm_up=partial(recipe.embed, blank))


def _refine(device: Device, stage: Any) -> Any:
    from cosegd.models.sam import Batches

    refiner = stage.answer.__self__
    model = replace(refiner.model, device=device, batches=Batches(*_SAM_BATCHES[device]))
    return replace(replace(refiner, model=model).stage(), batch_size=_AT_ONCE)
