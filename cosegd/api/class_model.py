"""A class's stored model, applied to an image in memory."""

from dataclasses import dataclass, field
from functools import cached_property, partial
from os import PathLike
from typing import Any

import numpy as np
from PIL import Image
from threadpoolctl import threadpool_limits

from cosegd.engine.schedule import Schedule
from cosegd.errors import UsageError
from cosegd.image.decoding import from_array
from cosegd.image.pieces import numbered_pieces
from cosegd.methods import registry, running
from cosegd.methods.options import Options
from cosegd.methods.recipe import Recipe
from cosegd.models.backbone.tokens import on_several_cores
from cosegd.results.instances import Instance, instances_in
from cosegd.store.blobs import decode_arrays
from cosegd.store.models import Portable, check_fit_key
from cosegd.store.settings import Settings


def recipe_of(settings: Settings, **changes: Any) -> Recipe:
    given = {name: value for name, value in changes.items() if value is not None}
    return registry.build(settings.recipe, Options(**settings.options | given))


@dataclass(frozen=True, eq=False)
class Prediction:
    """What a class's model finds in one image. The arrays are at the image's own size.

    Attributes
    ----------
    mask : ndarray of bool
        Empty where the class is not present.
    confidence : float or None
        How far to trust the mask, from 0 to 1.
    present : bool
        Whether the class is in the image.
    guess : ndarray of bool
        The best mask, whether or not it is.
    instances : list of Instance
        The mask's separate objects, the highest score first.
    """

    mask: np.ndarray = field(repr=False)
    confidence: float | None
    present: bool
    guess: np.ndarray = field(repr=False)
    instances: list[Instance] = field(repr=False)


@dataclass(frozen=True)
class ClassModel:
    """What a job learnt of one class. It needs no cluster and no store, and it pickles.

    Attributes
    ----------
    label : str
        The class.
    """

    label: str
    _stored: Portable = field(repr=False)
    _settings: Settings = field(repr=False)
    _weights: str | PathLike[str] | None = field(default=None, repr=False)

    @cached_property
    def _loaded(self) -> tuple[Recipe, dict[str, np.ndarray]]:
        recipe = recipe_of(self._settings, weights=self._weights)
        check_fit_key({self.label: self._stored}, Schedule.of(recipe).fit_key)
        return recipe, decode_arrays(self._stored.data)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_loaded"}

    def predict(self, image: np.ndarray | Image.Image) -> Prediction:
        """Find the class in an image, with the settings that it was fitted with.

        Parameters
        ----------
        image : ndarray or PIL.Image.Image
            RGB, RGBA or grey.

        Returns
        -------
        Prediction
        """
        if isinstance(image, str | PathLike):
            raise UsageError("predict takes an image in memory: open it with PIL.Image.open")
        recipe, model = self._loaded
        with threadpool_limits(1), on_several_cores():  # BLAS as on a worker, so the two agree
            member = running.describe(recipe, "image", from_array(image, recipe.read_side))
            originals = {member.key: partial(from_array, image, 0)}
            ((_, outcome),) = running.solve_group(recipe, [member], model, originals)
        guess = outcome.maps["mask"]
        if not outcome.present:
            return Prediction(np.zeros_like(guess), outcome.confidence, False, guess, [])
        numbered = outcome.maps["instances"] if outcome.scores else numbered_pieces(guess)
        instances = instances_in(numbered, outcome.scores or None, outcome.confidence)
        return Prediction(guess, outcome.confidence, True, guess, instances)
