"""What the other classes and a person's corrections teach a fit, on real photographs."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from benchmarks.labelled import Photo, mean_score, reference_for, solved
from cosegd.image.decoding import decode
from cosegd.methods.options import Options
from cosegd.methods.registry import build
from cosegd.methods.semantic.class_model import ClassModel
from cosegd.methods.semantic.scene import Scene
from cosegd.methods.stages import Corrected, Guidance


@pytest.fixture(scope="module")
def recipe():
    return build("semantic", Options())


@pytest.fixture(scope="module")
def photos(shared, recipe):
    @cache
    def first(name, label, count):
        files = sorted((shared / "data" / name / "images" / label).iterdir())[:count]
        pictures = {file: decode(file.read_bytes(), 500) for file in files}
        return [Photo(str(f), each, recipe.describe(each), f) for f, each in pictures.items()]

    return first


def score(recipe, classes, label):
    guidance = Guidance(reference_for(recipe, label, classes))
    return mean_score(classes[label], solved(recipe, classes[label], None, guidance))


def test_among_people_in_other_clothes_the_class_is_the_garment(recipe, photos):
    others = ("blouse", "jacket", "leggings", "purse", "scarf", "shoes", "sunglasses", "top")
    classes = {label: photos("garments", label, 5) for label in others}
    classes["dress"] = photos("garments", "dress", 16)
    assert (
        score(recipe, classes, "dress")
        > score(replace(recipe, reference=False), classes, "dress") + 15
    )


def test_cars_among_other_cars_stay_whole(recipe, photos):
    classes = {n: photos("voc", "car", 27)[n::3] for n in range(3)}
    alone = replace(recipe, reference=False)
    assert all(score(recipe, classes, n) > max(65, score(alone, classes, n) - 1) for n in classes)


def test_copies_of_a_classs_own_photographs_are_no_reference(recipe, photos):
    sample = {photo.key: photo.description for photo in photos("garments", "dress", 16)}
    copies = Guidance([recipe.as_reference(each) for each in sample.values()])
    assert np.array_equal(
        recipe.fit(sample, copies)["head"], recipe.fit(sample, Guidance())["head"]
    )


def test_corrections_of_images_outside_the_sample_steer_the_class(recipe, photos):
    given, rest = photos("garments", "dress", 16)[:3], photos("garments", "dress", 16)[3:]
    guidance = Guidance(corrected=[Corrected(p.description, p.truth.copy) for p in given])
    plain, steered = (mean_score(rest, solved(recipe, rest, None, g)) for g in (None, guidance))
    assert steered > plain + 10


def test_an_empty_correction_clears_its_image_and_keeps_the_class(recipe, photos):
    cars, wrong = photos("voc", "car", 27)[:6], photos("garments", "dress", 16)[0]
    guidance = Guidance(corrected=[Corrected(wrong.description, lambda: wrong.truth & False)])
    plain, steered = (solved(recipe, cars, None, each) for each in (None, guidance))
    assert mean_score(cars, steered) > mean_score(cars, plain) - 2
    sample = {photo.key: photo.description for photo in [*cars, wrong]}
    models = [ClassModel.from_arrays(recipe.fit(sample, each)) for each in (Guidance(), guidance)]
    before, after = (m.judge(Scene(wrong.description), recipe.fitting).foreground for m in models)
    assert after.max() < before.max() / 2


def test_correcting_an_odd_photograph_keeps_the_usual_ones(recipe, photos):
    cars, odd = photos("voc", "car", 27)[:10], photos("garments", "dress", 16)[0]
    guidance = Guidance(corrected=[Corrected(odd.description, odd.truth.copy)])
    plain, steered = (solved(recipe, cars, None, each) for each in (None, guidance))
    assert mean_score(cars, steered) > mean_score(cars, plain) - 2
