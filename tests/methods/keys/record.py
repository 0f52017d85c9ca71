"""Record each recipe's code, keys and results, after a change to its code or settings.

    python -m tests.methods.keys.record [CASE...]

It refuses where a stage's results on a few small images have changed and its key has not.
After a change to those images, or to what is digested, delete the records first.
"""

import io
import json
import sys
from collections.abc import Callable
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image
from skimage import data
from threadpoolctl import threadpool_limits

from cosegd.image.decoding import decode
from cosegd.methods.common.grouping import balanced_groups
from cosegd.methods.kim2010 import segmenter
from cosegd.methods.options import Options
from cosegd.methods.registry import build
from cosegd.methods.running import finished
from cosegd.methods.stages import ClassStage, Corrected, GroupStage, Guidance, ImageStage, Member
from cosegd.store.keys import content_hash, digest
from tests.methods.keys.fingerprint import code_digest

RECORDS = Path(__file__).with_name("records")


class Case(NamedTuple):
    build: Callable
    modules: tuple[str, ...]  # under cosegd.methods
    needs_torch: bool = False

    @property
    def runs_here(self):
        return not self.needs_torch or find_spec("torch") is not None

    def code(self):
        modules = (f"cosegd.methods.{name}" for name in (*self.modules, "running"))
        return code_digest("cosegd.image.decoding", *modules)


def _named(name, **options):
    return partial(build, name, Options(**options))


_SEGMENT = partial(segmenter.build, [3, "auto"], layers=True, pixel=(9, 9))
CASES = {
    "semantic": Case(_named("semantic"), ("semantic.recipe",)),
    "semantic-fast": Case(_named("semantic", preset="fast"), ("semantic.recipe",)),
    "semantic-best": Case(_named("semantic", preset="best"), ("semantic.recipe",)),
    "semantic-sam": Case(
        _named("semantic", refine="sam"), ("semantic.recipe", "refiner.sam"), True
    ),
    "classic": Case(_named("classic"), ("kim2012.classic",)),
    "paper": Case(_named("paper", parts=3), ("kim2012.paper",)),
    "paper-literal": Case(_named("paper", literal=True), ("kim2012.paper",)),
    "segment": Case(_SEGMENT, ("kim2010.segmenter",)),
    "segment-descriptors": Case(partial(_SEGMENT, descriptors=True), ("kim2010.segmenter",)),
}


def keys(recipe):
    """For each stage, the part of its key that no image affects."""
    stages = recipe.stages()
    settings = [[stage.name, dict(stage.settings)] for stage in stages]
    return {stage.name: digest(settings[: number + 1]) for number, stage in enumerate(stages)}


@cache
def _files():
    """Five JPEG files of one class, of which one is an outlier, and two of other classes."""
    cat = Image.fromarray(data.chelsea())
    outline = Image.fromarray(~data.horse()).resize((110, 90))
    grounds = data.grass(), data.gravel(), data.rocket(), data.brick()
    images = [Image.fromarray(ground).convert("RGB").resize((200, 150)) for ground in grounds]
    for number, image in enumerate(images):
        image.paste(cat.resize(outline.size), (10 + 25 * number, 50 - 12 * number), outline)
    images[3] = images[3].resize((1000, 750))  # large enough to have its outline sharpened
    others = data.coffee()[::3, ::3], data.astronaut()[::3, ::3], data.coins()[::2, ::2]
    files = []
    for image in (*images, *map(Image.fromarray, others)):
        image.save(file := io.BytesIO(), "JPEG", quality=90)
        files.append(file.getvalue())
    return files


def _of_arrays(arrays):
    return {name: [a.shape, str(a.dtype), content_hash(a.tobytes())] for name, a in arrays.items()}


def _of_outcome(recipe, member, outcome):
    original = partial(decode, _files()[int(member.key)], 0)
    outcome = finished(recipe, outcome, member.picture(), original)
    numbers = outcome.present, outcome.confidence, outcome.scores
    return [_of_arrays(outcome.maps), [np.asarray(each).tolist() for each in numbers]]


def results(recipe):
    """For each stage, a digest of all that it stores. Other machines give other bits."""
    pictures = [partial(decode, file, recipe.read_side) for file in _files()]
    everyone = [Member(str(number), {}, picture) for number, picture in enumerate(pictures)]
    members, model, outcomes, found = everyone[:5], {}, [], {}
    for stage in recipe.stages():
        if isinstance(stage, ImageStage):
            for member in everyone:
                member.description.update(*stage.work([member]))
            stored = [_of_arrays(member.description) for member in everyone]
        elif isinstance(stage, ClassStage):
            sample = {member.key: member.description for member in members}
            reference = [recipe.as_reference(member.description) for member in everyone[5:]]
            corrected = [Corrected(members[0].description, lambda: np.tri(150, 200, dtype=bool))]
            guidances = Guidance(), Guidance(reference, corrected), Guidance(reference)
            *others, model = (stage.work(sample, guidance) for guidance in guidances)
            stored = list(map(_of_arrays, [*reference, *others, model]))
        elif isinstance(stage, GroupStage):
            outcomes = list(stage.work(members, model))
            stored = list(map(partial(_of_outcome, recipe), members, outcomes))
            if recipe.kind == "masks":
                vectors = np.array([recipe.summarise(each.description, model) for each in members])
                stored.append([rows.tolist() for rows in balanced_groups(vectors, 2)])
        else:
            pairs = zip(members, outcomes, strict=True)
            outcomes = [each for m, o in pairs for each in stage.work([m], [o])]
            stored = list(map(partial(_of_outcome, recipe), members, outcomes))
        found[stage.name] = digest(stored)
    return found


def record_of(case):
    recipe = case.build()
    with threadpool_limits(1):
        return {"code": case.code(), "keys": keys(recipe), "results": results(recipe)}


def unkeyed_changes(old, new):
    """The stages whose results the code has changed, under the same key."""
    return [
        stage
        for stage, key in new["keys"].items()
        if new["code"] != old["code"]
        and key == old["keys"].get(stage)
        and new["results"][stage] != old["results"][stage]
    ]


def refresh(name, folder=RECORDS):
    """Write a case's record, or else return why not."""
    file, new = folder / f"{name}.json", record_of(CASES[name])
    if file.exists() and (stages := unkeyed_changes(json.loads(file.read_text()), new)):
        return (
            f"{name}: the results of `{stages[0]}` changed and its key did not, so a store would "
            "mix old and new ones. Raise the version in that stage's settings. If only the "
            "processor or the libraries differ from the record's, record once without your change."
        )
    file.write_text(json.dumps(new, indent=2) + "\n")
    return None


if __name__ == "__main__":
    cv2.setNumThreads(0)
    names = sys.argv[1:] or [name for name, case in CASES.items() if case.runs_here]
    sys.exit("\n".join(filter(None, map(refresh, names))) or None)
