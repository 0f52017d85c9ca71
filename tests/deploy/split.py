"""The scripted recipe with a stage that stands in for a network."""

import os
from dataclasses import dataclass, replace

from cosegd.engine import gpus
from cosegd.methods.options import GPU
from cosegd.methods.stages import ImageStage
from cosegd.models import device
from tests.scripted import Scripted


@dataclass(frozen=True)
class Split(Scripted):
    """It notes where each stage ran."""

    full_at: int | None = None  # the image at which the GPU has no memory left

    def image_stages(self):
        embed = ImageStage(name="embed", settings={}, batch_size=3, work=self.embed)
        return embed, *super().image_stages()

    def _enter(self, stage, description):
        if self.script:
            with open(self.script.folder / "places", "a") as log:
                log.write(f"{stage} {os.environ.get(gpus.VISIBLE)}\n")
        super()._enter(stage, description)

    def embed(self, members):
        for member in members:
            description = {"number": member.picture().rgb[0, 0, 0]}
            if description["number"] == self.full_at:
                with device.explained():
                    raise RuntimeError("CUDA out of memory. Tried to allocate 20.00 MiB")
            self._enter("embed", description)
            yield {"token": description["number"]}


def on_gpu(name, recipe):
    """In place of `devices.stages_on`."""
    return [replace(recipe.image_stages()[0], resource=GPU, at_once=2)]
