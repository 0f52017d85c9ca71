"""Studies of the default recipe's accuracy, on descriptions that are made once.

    python -m benchmarks.semantic DATA STORES [STUDY...]

DATA holds voc/ and msrc/, with {images,masks}/<class>/, and imagenet/{images,boxes}/<wnid>/.
STORES/<set>/store is read if it exists, as `benchmarks.job --out STORES/<set>` leaves it.
"""

import argparse
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import backdrops
from benchmarks.labelled import Classes, Photo, mean_score, solved, stored_classes, with_truth
from cosegd.image.picture import Picture
from cosegd.methods.options import Options
from cosegd.methods.recipe import Outcome
from cosegd.methods.registry import build
from cosegd.methods.semantic.recipe import Semantic
from cosegd.store.keys import content_hash

SETS = ("voc", "msrc", "imagenet")
# Photographs of MSRC that show no class of VOC in the same row.
UNRELATED = {
    "aero car mbike bottle chair table": "bird cat cow dog sheep flower tree",
    "bird dog sheep": "bike car chair flower plane sign tree",
    "person": "bike bird car cat chair cow dog flower plane sheep sign tree",
}
RELATED = {"dog": "sheep", "sheep": "cow", "mbike": "bike", "aero": "bird"}
# A background, and the class of VOC that visits it.
TRAPS = {("msrc", "tree"): "bird", ("voc", "table"): "dog", ("msrc", "car"): "sheep"}


@dataclass(frozen=True)
class Bench:
    recipe: Semantic
    classes: Callable[[str], Classes]

    @cache  # noqa: B019  (there is one Bench)
    def outcomes(self, name: str, recipe: Semantic, size: int | None) -> dict[str, list[Outcome]]:
        return {label: solved(recipe, photos, size) for label, photos in self.classes(name).items()}

    def score(self, name: str, recipe: Semantic | None = None, size: int | None = None) -> str:
        found = self.outcomes(name, recipe or self.recipe, size)
        return f"{np.mean([mean_score(self.classes(name)[c], found[c]) for c in found]):.2f}"


def parts(bench: Bench) -> Iterator[str]:
    """Jaccard, and CorLoc on imagenet, with one part left out."""

    def without(**settings: float) -> Semantic:
        return replace(bench.recipe, solving=replace(bench.recipe.solving, **settings))

    for name, recipe, size in (
        ("whole", bench.recipe, None),
        ("no links", replace(bench.recipe, group_size=1), None),
        ("no class model: each image alone", bench.recipe, 1),
        ("no hierarchy, solve or links", without(graph_share=0), None),
        ("no refinement", without(texture_share=0, colour_share=0, smoothing=0, limbs=False), None),
    ):
        yield f"{name}: " + ", ".join(f"{s} {bench.score(s, recipe, size)}" for s in SETS)


def sizes(bench: Bench) -> Iterator[str]:
    """Jaccard on voc, with each class cut into classes of a few images."""
    for size in (1, 2, 5, 10, None):
        yield f"{size or 'all'}: {bench.score('voc', size=size)}"


def companions(bench: Bench) -> Iterator[str]:
    """In photographs that two classes of voc share, how much of each object a mask covers."""
    voc, found = bench.classes("voc"), bench.outcomes("voc", bench.recipe, None)
    for label, other in (("person", "mbike"), ("mbike", "person"), ("table", "chair")):
        theirs = {photo.key: photo.truth for photo in voc[other]}
        covered = [
            [outcome.maps["mask"][truth].mean() for truth in (photo.truth, theirs[photo.key])]
            for photo, outcome in zip(voc[label], found[label], strict=True)
            if photo.key in theirs
        ]
        own, foreign = np.mean(covered, axis=0)
        yield f"{label}, {len(covered)} photographs: {own:.0%} of it, {foreign:.0%} of the {other}"


def confidence(bench: Bench) -> Iterator[str]:
    """The mean Jaccard of the most confident images, over all classes together."""
    for name in SETS[:2]:
        ranked = sorted(
            (-outcome.confidence, 100 * photo.score(outcome))
            for label, found in bench.outcomes(name, bench.recipe, None).items()
            for photo, outcome in zip(bench.classes(name)[label], found, strict=True)
        )
        for share in (1, 0.75, 0.5, 0.25, 0.1):
            kept = np.array(ranked[: round(share * len(ranked))])
            yield f"{name} {share:.0%}: {kept[:, 1].mean():.1f}, from {abs(kept[-1, 0]):.2f} up"


def present(bench: Bench) -> Iterator[str]:
    """Classes of voc with photographs of msrc added, until they are a fifth of the class."""
    voc, msrc = bench.classes("voc"), bench.classes("msrc")
    clean = bench.outcomes("voc", bench.recipe, None)
    yield f"clean: {_absent([each for found in clean.values() for each in found])} absent"
    unrelated = {label: kinds for row, kinds in UNRELATED.items() for label in row.split()}
    for name, wrong_of in (("unrelated", unrelated), ("related", RELATED)):
        true, wrong, losses = [], [], []
        for label, kinds in wrong_of.items():
            photos = voc[label]
            pool = [photo for kind in kinds.split() for photo in msrc[kind]]
            drawn = np.random.default_rng(0).choice(len(pool), round(len(photos) / 4), False)
            found = solved(bench.recipe, [*photos, *(pool[n] for n in drawn)])
            ours, theirs = found[: len(photos)], found[len(photos) :]
            true, wrong = true + ours, wrong + theirs
            losses.append(mean_score(photos, clean[label]) - mean_score(photos, ours))
            yield f"  {name} in {label}: {_absent(theirs)}, Jaccard falls by {losses[-1]:.1f}"
        yield (
            f"{name}: {_absent(wrong)} of them absent, {_absent(true)} of the true ones, "
            f"whose Jaccard falls by {np.mean(losses):.1f}"
        )


def backgrounds(bench: Bench) -> Iterator[str]:
    """Composed sets that repeat one background."""

    def cut_outs(label: str) -> list[tuple[np.ndarray, np.ndarray]]:
        photos = [p for p in bench.classes("voc")[label] if p.truth.mean() > 0.1]
        return [
            (p.picture.rgb, p.truth) for p in photos if p.truth.shape == p.picture.rgb.shape[:2]
        ]

    sets: dict[str, list[Iterable[tuple[np.ndarray, np.ndarray]]]] = defaultdict(list)
    plain = np.full((300, 400, 3), 230, np.uint8)
    for seed, ((name, place), label) in enumerate(TRAPS.items()):
        scene, objects = bench.classes(name)[place][0].picture.rgb, cut_outs(label)[:14]
        sets[f"{label} before {place}"].append(backdrops.frames(scene, objects, seed))
        sets["feeders"].append([backdrops.centred(scene, *each, 0.35) for each in objects])
    bike, turns = cut_outs("mbike")[0], np.linspace(-1, 1, 10)
    sets["mbike on a turntable"].append([backdrops.centred(plain, *bike, 0.55, t) for t in turns])
    for seed, label in enumerate(bench.classes("voc")):
        objects = cut_outs(label)[-14:]
        sets["catalogues"].append([backdrops.centred(plain, *each, 0.5) for each in objects])
        sets["bursts"].append(backdrops.reframed(*objects[-1], 8, 0.08, seed))
    for name, classes in sets.items():
        yield f"{name}: {_alone_and_together(bench.recipe, classes)}"


def _alone_and_together(
    recipe: Semantic, classes: Iterable[Iterable[tuple[np.ndarray, np.ndarray]]]
) -> str:
    shown, empty = [], []
    for frames in classes:
        photos, truths = [], []
        for rgb, mask in frames:
            picture = Picture(rgb, mask.shape)
            photo = Photo(content_hash(rgb.tobytes()), picture, recipe.describe(picture))
            photos.append(with_truth(photo, mask))
            truths.append(mask)
        rows = zip(photos, solved(recipe, photos, 1), solved(recipe, photos), strict=True)
        for truth, row in zip(truths, rows, strict=True):
            (shown if truth.any() else empty).append(row)
    photos, alone, together = zip(*shown, strict=True)
    return (
        f"alone {mean_score(photos, alone):.1f}, together {mean_score(photos, together):.1f}, "
        f"{_absent(together)} objects and {_absent([row[2] for row in empty])} empty frames absent"
    )


def _absent(outcomes: Sequence[Outcome]) -> str:
    return f"{sum(not each.present for each in outcomes)} of {len(outcomes)}"


STUDIES = {
    study.__name__: study for study in (companions, confidence, present, backgrounds, sizes, parts)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("stores", type=Path)
    parser.add_argument("studies", nargs="*", help=f"of {', '.join(STUDIES)}; all by default")
    arguments = parser.parse_args()
    if unknown := set(arguments.studies) - set(STUDIES):
        parser.error(f"unknown study: {', '.join(unknown)}")
    threadpool_limits(1)
    cv2.setNumThreads(0)
    recipe = build("semantic", Options())

    @cache
    def classes(name: str) -> Classes:
        images, store = arguments.data / name / "images", arguments.stores / name / "store"
        return stored_classes(images, store, recipe)

    bench = Bench(recipe, classes)
    for name in arguments.studies or STUDIES:
        print(f"{name}. {STUDIES[name].__doc__}")
        for line in STUDIES[name](bench):
            print(f"  {line}", flush=True)


if __name__ == "__main__":
    main()
