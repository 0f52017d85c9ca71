"""Studies of the default recipe's accuracy, on descriptions that are made once.

    python -m benchmarks.semantic DATA STORES [STUDY...]

DATA holds voc/, coco/, garments/, msrc/ and plants/, with {images,masks}/<class>/, and
imagenet/{images,boxes}/<wnid>/.
STORES/<set>/store is read if it exists, as `benchmarks.job --out STORES/<set>` leaves it.
"""

import argparse
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import backdrops
from benchmarks.labelled import (
    Classes,
    Photo,
    mean_score,
    reference_for,
    solved,
    stored_classes,
    with_truth,
)
from cosegd.image.picture import Picture
from cosegd.methods.common.grouping import balanced_groups
from cosegd.methods.options import Options
from cosegd.methods.registry import build
from cosegd.methods.semantic.recipe import Semantic
from cosegd.methods.semantic.settings import SCORING
from cosegd.methods.stages import Corrected, Guidance, Member, Outcome
from cosegd.store.keys import content_hash

SETS = ("voc", "coco", "garments", "msrc", "plants", "imagenet")
SEALED = SETS[:3]  # every third class of these, by name, took no part in tuning
ABLATED = ("voc", "coco", "msrc", "imagenet")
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

    @cache  # noqa: B019  (a Bench lasts as long as its study)
    def outcomes(self, name: str, recipe: Semantic, size: int | None) -> dict[str, list[Outcome]]:
        return _as_a_job(recipe, self.classes(name), size)

    def scores(
        self, name: str, recipe: Semantic | None = None, size: int | None = None
    ) -> dict[str, float]:
        found = self.outcomes(name, recipe or self.recipe, size)
        return {
            label: mean_score(self.classes(name)[label], found[label]) for label in sorted(found)
        }

    def score(self, name: str, recipe: Semantic | None = None, size: int | None = None) -> str:
        return f"{np.mean(list(self.scores(name, recipe, size).values())):.1f}"


def _as_a_job(recipe: Semantic, classes: Classes, size: int | None) -> dict[str, list[Outcome]]:
    return {
        label: solved(recipe, photos, size, Guidance(reference_for(recipe, label, classes)))
        for label, photos in classes.items()
    }


def accuracy(bench: Bench) -> Iterator[str]:
    """Jaccard, and CorLoc on imagenet, with the tuned and the sealed classes apart."""
    for name in SETS:
        yield f"{name}: {bench.score(name)}"
        if name in SEALED:
            scores, sealed = list(bench.scores(name).values()), np.s_[2::3]
            tuned = np.delete(scores, sealed)
            yield f"  tuned {np.mean(tuned):.1f}, sealed {np.mean(scores[sealed]):.1f}"


def parts(bench: Bench) -> Iterator[str]:
    """The same with one part left out."""
    whole = bench.recipe

    def solving(**settings: object) -> Semantic:
        return replace(whole, solving=replace(whole.solving, **settings))

    def fitting(**settings: object) -> Semantic:
        return replace(whole, fitting=replace(whole.fitting, **settings))

    for name, recipe, shared in (
        ("nothing", whole, {}),
        ("the reference", replace(whole, reference=False), {}),
        ("the whitening", fitting(whitening=1e3), {}),
        ("the second round", fitting(rounds=1), {}),
        ("the vote by features", whole, {"feature_share": 0}),
        ("the vote by colour", whole, {"colour_weight": 0}),
        ("the smoothing", whole, {"smoothing": 0}),
        ("the sharpening", solving(sharpening=0), {}),
        ("the links", replace(whole, group_size=1), {}),
        ("W and the links", solving(unary_weight=1e4), {}),
        ("thin structures", solving(tracing=None), {}),
    ):
        afresh = Bench(recipe, lambda name: bench.classes(name))
        with patch.dict(vars(SCORING), shared):
            yield f"{name}: " + ", ".join(f"{each} {afresh.score(each)}" for each in ABLATED)


def sizes(bench: Bench) -> Iterator[str]:
    """Jaccard on voc with no reference, and each class cut into classes of a few images."""
    for size in (1, 2, 5, 10, None):
        yield f"{size or 'all'}: {bench.score('voc', replace(bench.recipe, reference=False), size)}"


def look_alikes(bench: Bench) -> Iterator[str]:
    """A class of voc, cut into four classes that are each other's reference."""
    for label in ("car", "bird", "dog", "sheep"):
        photos = bench.classes("voc")[label]
        summaries = np.array([photo.description["summary"] for photo in photos], float)
        similar = balanced_groups(summaries, -(-len(photos) // 4))
        for cut, groups in (
            ("similar", similar),
            ("random", np.array_split(range(len(photos)), 4)),
        ):
            classes = {str(n): [photos[i] for i in rows] for n, rows in enumerate(groups)}
            scores = []
            for recipe in (bench.recipe, replace(bench.recipe, reference=False)):
                found = _as_a_job(recipe, classes, None)
                scores.append(np.mean([mean_score(classes[c], found[c]) for c in classes]))
            yield f"{label}, {cut}: {scores[0]:.1f}, and {scores[1]:.1f} with no reference"


def corrections(bench: Bench) -> Iterator[str]:
    """True masks as corrections: Jaccard on the other images, without them and with them."""
    for name in SEALED:
        for count, worst in ((1, False), (5, False), (5, True)):
            pairs = [_corrected(bench, name, c, count, worst) for c in bench.classes(name)]
            figures = "{:.1f} to {:.1f}; with those, {:.1f}".format(*np.mean(pairs, axis=0))
            yield f"{name}, {count} {'worst' if worst else 'spaced'}: {figures}"


def _corrected(bench: Bench, name: str, label: str, count: int, worst: bool) -> list[float]:
    photos, before = bench.classes(name)[label], bench.outcomes(name, bench.recipe, None)[label]
    if worst:
        chosen = np.argsort(list(map(Photo.score, photos, before)), kind="stable")[:count]
    else:
        by_name = np.argsort([photo.file.name for photo in photos])
        chosen = by_name[(2 * np.arange(count) + 1) * len(photos) // (2 * count)]
    given = [Corrected(photos[i].description, photos[i].truth.copy) for i in chosen]
    guidance = Guidance(reference_for(bench.recipe, label, bench.classes(name)), given)
    rest = np.delete(np.arange(len(photos)), chosen)
    without, steered = (
        mean_score([photos[i] for i in rest], [found[i] for i in rest])
        for found in (before, solved(bench.recipe, photos, None, guidance))
    )
    return [without, steered, steered + (100 - steered) * count / len(photos)]


def stored_models(bench: Bench) -> Iterator[str]:
    """Models of every other image of voc, applied to each of the rest alone."""
    recipe, voc = bench.recipe, bench.classes("voc")
    halves = {label: photos[::2] for label, photos in voc.items()}
    models = [
        recipe.fit(
            {p.key: p.description for p in photos}, Guidance(reference_for(recipe, c, halves))
        )
        for c, photos in halves.items()
    ]
    scores, firsts = [], []
    for n, (label, photos) in enumerate(voc.items()):
        rest, among_all = photos[1::2], bench.outcomes("voc", recipe, None)[label][1::2]
        members = [Member(p.key, p.description, lambda p=p: p.picture) for p in rest]
        alone = [next(recipe.solve([member], models[n])) for member in members]
        scores.append([mean_score(rest, alone), mean_score(rest, among_all)])
        for matches in (recipe.match(photo.description, models) for photo in rest):
            firsts.append(matches.argmax() == n and matches[n] > 0)
    yield "Jaccard {:.1f}, and {:.1f} in a run over all".format(*np.mean(scores, axis=0))
    yield f"unlabelled, {np.mean(firsts):.1%} get their own class first"


def confidence(bench: Bench) -> Iterator[str]:
    """The mean Jaccard of the most confident images, over all classes together."""
    for name in ("voc", "msrc"):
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
            guidance = Guidance(reference_for(bench.recipe, label, voc))
            found = solved(bench.recipe, [*photos, *(pool[n] for n in drawn)], None, guidance)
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
    study.__name__: study
    for study in (
        *(accuracy, look_alikes, corrections, stored_models, confidence),
        *(present, backgrounds, sizes, parts),
    )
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
