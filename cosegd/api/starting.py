"""From the options that the command line and Python share, to a job."""

import os
from collections import Counter
from collections.abc import Collection
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any

from cosegd.api.class_model import recipe_of
from cosegd.engine.job import predict_job, run_job
from cosegd.engine.request import Request, StrPath
from cosegd.engine.summary import Summary
from cosegd.errors import UsageError
from cosegd.methods import registry
from cosegd.methods.options import Options
from cosegd.methods.recipe import Recipe
from cosegd.results.view import resolve
from cosegd.sources.options import SourceOptions
from cosegd.store.index import Index
from cosegd.store.models import portable


def _take(record: Any, given: dict[str, Any]) -> dict[str, Any]:
    return {field.name: given.pop(field.name) for field in fields(record) if field.name in given}


def _request(given: dict[str, Any]) -> Request:
    reading = _take(SourceOptions, given)
    if reading.get("image_folder") is not None:
        reading["image_folder"] = os.fspath(reading["image_folder"])
    return Request(reading=SourceOptions(**reading), **given)


def start_run(recipe: str, **given: Any) -> Summary:
    options = Options(**_take(Options, given))
    return run_job(_request(given), partial(registry.build, recipe, options))


def start_predict(models: StrPath, **given: Any) -> Summary:
    changes, index = _take(Options, given), Index(models)
    request = _request(given)
    if Path(request.store).expanduser().resolve() == index.folder.resolve():
        raise UsageError("predict writes to another store. For this one, use `run --keep-models`")
    found = {each.label: each for each in resolve(index, kind="masks").snapshots if each.model_id}
    if not found:
        raise UsageError(f"the store {index.folder} has no models: run its job to fit them")
    stored = {
        label: portable(index, each.model_id or 0, each.words) for label, each in found.items()
    }

    def build(labels: Collection[str]) -> Recipe:
        """With most classes' settings. The job refuses a model that they do not fit."""
        commonest = Counter(found[label].settings.key for label in labels).most_common(1)[0][0]
        settings = next(
            found[each].settings for each in labels if found[each].settings.key == commonest
        )
        return recipe_of(settings, **changes)

    return predict_job(request, build, stored)
