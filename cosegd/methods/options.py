"""What a user may choose of a method. It imports no numpy, so that `--help` stays quick."""

from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Literal, get_args

from cosegd.errors import UsageError

RecipeName = Literal["semantic", "classic", "paper"]
Preset = Literal["fast", "default", "best"]
Reference = Literal["auto", "none"]
Refiner = Literal["sam"]
# "torch-cpu" is the GPU's code and worker on PyTorch's CPU build, for tests.
DeviceName = Literal["auto", "cpu", "cuda", "torch-cpu"]
GPU = "GPU"  # the Dask resource of a worker that holds a GPU's models
RECIPES: tuple[str, ...] = get_args(RecipeName)
MAX_GROUP_SIZE = 200


@dataclass(frozen=True)
class Options:
    """None leaves the choice to the recipe."""

    weights: str | PathLike[str] | None = None
    preset: str | None = None
    group_size: int | None = None
    parts: int | None = None
    literal: bool = False
    reference: str | None = None
    refine: str | None = None

    def chosen(self) -> dict[str, Any]:
        """Those that are not the default, as JSON. They give these options again."""
        given = asdict(self)
        if self.weights is not None:
            folder = Path(self.weights).expanduser()
            given["weights"] = str(folder.absolute() if folder.exists() else self.weights)
        defaults = {"preset": "default", "reference": "auto", "literal": False}
        return {name: v for name, v in given.items() if v not in (None, defaults.get(name))}

    def reject(self, recipe: str, *names: str) -> None:
        """An option that a recipe cannot honour is an error, never ignored."""
        for name in names:
            if getattr(self, name) is not getattr(Options, name):
                raise UsageError(f"--{name} does not apply to the {recipe} recipe")
