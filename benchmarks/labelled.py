"""Photographs with their truth, and scoring a recipe on them in this process."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from cosegd.engine.reference import ranks_of
from cosegd.evaluation.metrics import CORLOC_OVERLAP, best_box_overlap, jaccard
from cosegd.evaluation.truth.boxes import read_xml
from cosegd.evaluation.truth.masks import read_mask
from cosegd.image.decoding import decode
from cosegd.image.picture import Picture
from cosegd.methods.recipe import Arrays, Outcome, Recipe
from cosegd.methods.running import solve_class
from cosegd.methods.stages import Guidance


@dataclass
class Photo:
    key: str
    picture: Picture
    description: Arrays
    file: Path | None = None  # SET/images/CLASS/NAME, with its truth under SET/masks or SET/boxes
    score_of: Callable[[np.ndarray], float] | None = field(default=None, repr=False)

    @cached_property
    def truth(self) -> np.ndarray:
        return true_mask(self.file)

    def score(self, outcome: Outcome) -> float:
        """Jaccard, or a CorLoc hit where the truth is boxes. An absent image has an empty mask."""
        mask = outcome.maps["mask"] & outcome.present
        if self.score_of:
            return self.score_of(mask)
        if (xml := _beside(self.file, "boxes", ".xml")).exists():
            boxes = read_xml(xml).boxes(self.file.parent.name, *mask.shape[::-1])
            return float(best_box_overlap(mask, boxes) >= CORLOC_OVERLAP)
        return jaccard(mask, self.truth)


Classes = Mapping[str, Sequence[Photo]]


def true_mask(image: Path) -> np.ndarray:
    return read_mask(_beside(image, "masks", ".png"), image.parent.name).inside


def _beside(image: Path, folder: str, suffix: str) -> Path:
    return image.parents[2] / folder / image.parent.name / (image.stem + suffix)


def stored_classes(images: Path, store: Path, recipe: Recipe) -> Classes:
    """The default recipe's descriptions. They are made only if the store lacks them."""
    import cosegd

    results = cosegd.open(store) if store.exists() else cosegd.run(images, store)
    classes: dict[str, list[Photo]] = {}
    for result in results.images():
        file = images / result.label / result.path
        picture = decode(file.read_bytes(), recipe.read_side)
        photo = Photo(result.hash, picture, dict(result.description), file)
        classes.setdefault(result.label, []).append(photo)
    return {label: sorted(photos, key=lambda p: p.key) for label, photos in classes.items()}


def reference_for(recipe: Recipe, label: str, classes: Classes) -> list[Arrays]:
    """Photographs of the other classes, as a job draws them."""
    places = []
    for photos in classes.values():
        ranks = ranks_of(photo.file.stat().st_size for photo in photos).tolist()
        ranked = sorted(zip(ranks, (photo.key for photo in photos), photos, strict=True))
        places += [(place, *each) for place, each in enumerate(ranked)]
    places.sort(key=lambda each: each[:3])
    count = math.ceil(recipe.reference_size * len(classes) / max(1, len(classes) - 1))
    last = places[:count][-1][:2] if count else ()
    pool = list({key: photo for *at, key, photo in places if tuple(at) <= last}.values())[:count]
    own = {photo.key for photo in classes[label]}
    drawn = [photo for photo in pool if photo.key not in own][: recipe.reference_size]
    return [recipe.as_reference(photo.description) for photo in drawn]


def solved(
    recipe: Recipe,
    photos: Sequence[Photo],
    size: int | None = None,
    guidance: Guidance | None = None,
) -> list[Outcome]:
    """The outcomes of one class, or of its photos run as separate classes of `size`."""
    outcomes: dict[str, Outcome] = {}
    for part in np.array_split(np.arange(len(photos)), max(1, len(photos) // size) if size else 1):
        descriptions = {photos[i].key: photos[i].description for i in part}
        pictures = {photos[i].key: photos[i].picture for i in part}
        outcomes.update(solve_class(recipe, descriptions, pictures, guidance))
    return [outcomes[photo.key] for photo in photos]


def mean_score(photos: Iterable[Photo], outcomes: Iterable[Outcome]) -> float:
    return 100 * float(np.mean([p.score(o) for p, o in zip(photos, outcomes, strict=True)]))


def with_truth(photo: Photo, truth: np.ndarray) -> Photo:
    return replace(photo, score_of=partial(jaccard, true=truth))
