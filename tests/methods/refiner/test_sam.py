"""The refiner, with the real SAM and the real backbone. These tests skip without PyTorch."""

import json
import pickle
from dataclasses import replace
from functools import partial

import cv2
import numpy as np
import pytest

from cosegd.image.picture import Picture
from cosegd.methods import registry
from cosegd.methods.options import Options
from cosegd.methods.refiner import sam
from cosegd.methods.refiner.choice import jaccard
from cosegd.methods.stages import Member, Outcome
from cosegd.models.sam import is_installed
from cosegd.sources import composed

pytestmark = pytest.mark.skipif(not is_installed(), reason="no PyTorch")


@pytest.fixture(scope="module")
def refiner():
    return sam.build(Options(preset="fast"))


@pytest.fixture(scope="module")
def member_of():
    recipe = registry.build("semantic", Options())

    def member(rgb, shape=None):
        picture = Picture(rgb, shape or rgb.shape[:2])
        return Member("key", recipe.describe(picture), lambda: picture)

    return member


@pytest.fixture(scope="module")
def flower():
    return next(composed.compose(["flower"], 1))


def rough(mask):
    """As a recipe leaves it: too fat, and with its gaps filled."""
    return Outcome({"mask": cv2.dilate(mask.view(np.uint8), np.ones((15, 15))) > 0}, 0.8)


def assert_instances_are_the_mask(outcome):
    instances, scores = outcome.maps["instances"], list(outcome.scores)
    assert instances.dtype == np.uint8 and np.array_equal(instances > 0, outcome.maps["mask"])
    assert set(np.unique(instances)) - {0} == set(range(1, len(scores) + 1))
    assert scores == sorted(scores, reverse=True) and all(0 <= score <= 1 for score in scores)


def test_a_rough_mask_gets_the_objects_outline_and_is_one_instance(refiner, member_of, flower):
    before = rough(flower.mask)
    (after,) = refiner.stage().work([member_of(flower.rgb)], [before])
    assert jaccard(before.maps["mask"], flower.mask) < 0.85
    assert jaccard(after.maps["mask"], flower.mask) > 0.95
    assert_instances_are_the_mask(after)
    assert len(after.scores) == 1


def test_objects_that_touch_are_an_instance_each(refiner, member_of):
    scene, true = composed._background(1, np.random.default_rng(0)), []
    for left in (40, 190):
        thing = composed._cut_out("cup").resize((170, 170))
        scene.paste(thing, (left, 60), thing)
        true.append(np.zeros((300, 400), bool))
        true[-1][60:230, left : left + 170] = np.asarray(thing)[..., 3] > 127
    (after,) = refiner.stage().work([member_of(np.array(scene))], [rough(true[0] | true[1])])
    assert_instances_are_the_mask(after)
    found = [after.maps["instances"] == number for number in (1, 2)]
    assert len(after.scores) == 2 and all(max(jaccard(f, t) for f in found) > 0.8 for t in true)


def test_a_flock_keeps_more_members_than_there_are_prompts(refiner, member_of):
    rgb, true = np.full((300, 400, 3), 60, np.uint8), np.zeros((300, 400), np.uint8)
    for row, column in np.ndindex(5, 6):
        cv2.circle(true, (50 + 60 * column, 35 + 57 * row), 18, 1, -1)
    rgb[true > 0] = 230, 200, 40
    (after,) = refiner.stage().work([member_of(rgb)], [Outcome({"mask": true > 0}, 0.8)])
    assert jaccard(after.maps["mask"], true > 0) > 0.85 and len(after.scores) == 30


def test_a_mask_that_is_no_object_loses_confidence(refiner, member_of, flower):
    stripe = np.zeros_like(flower.mask)
    stripe[140:170] = True
    outcomes = [rough(flower.mask), rough(stripe)]
    right, wrong = refiner.stage().work([member_of(flower.rgb)] * 2, outcomes)
    assert wrong.confidence < 0.7 and right.confidence > 0.8


def test_a_mask_comes_back_at_the_size_of_an_image_that_was_reduced(refiner, member_of, flower):
    enlarge = partial(np.kron, b=np.ones((7, 7), bool))
    before = Outcome({"mask": enlarge(rough(flower.mask).maps["mask"])}, 0.8)
    (after,) = refiner.stage().work([member_of(flower.rgb, before.maps["mask"].shape)], [before])
    assert jaccard(after.maps["mask"], enlarge(flower.mask)) > 0.95


def test_an_outcome_does_not_depend_on_its_mates(refiner, member_of, flower):
    cup = next(composed.compose(["cup"], 1))
    members, outcomes = zip(
        *((member_of(c.rgb), rough(c.mask)) for c in (cup, flower)), strict=True
    )
    absent = replace(outcomes[0], present=False)
    _, together = refiner.stage().work(members, outcomes)
    _, alone = refiner.stage().work(members, [absent, outcomes[1]])
    assert np.array_equal(together.maps["instances"], alone.maps["instances"])
    assert (together.scores, together.confidence) == (alone.scores, alone.confidence)


def test_absent_images_and_empty_masks_are_not_even_read(refiner, flower):
    unread = Member("key", {}, lambda: pytest.fail("it was read"))
    absent = Outcome({"mask": flower.mask}, 0, present=False)
    empty = Outcome({"mask": np.zeros_like(flower.mask)}, 0)
    guess, nothing = refiner.stage().work([unread] * 2, [absent, empty])
    assert not guess.present and np.array_equal(guess.maps["mask"], flower.mask)
    assert not nothing.maps["mask"].any()
    for outcome in (guess, nothing):
        assert_instances_are_the_mask(outcome)


@pytest.mark.parametrize("shape", [(1, 1), (1, 700), (40, 3), (200, 200)])
@pytest.mark.parametrize("share", [0.02, 1])
def test_odd_images_and_masks_keep_a_mask(refiner, member_of, shape, share):
    random = np.random.default_rng(0)
    mask = random.random(shape) < share
    mask[0, 0] = True
    member = member_of(random.integers(0, 256, (*shape, 3), np.uint8))
    small = replace(refiner, model=replace(refiner.model, side=224))
    (after,) = small.stage().work([member], [Outcome({"mask": mask}, 0.5)])
    assert after.maps["mask"].shape == shape and after.maps["mask"].any()
    assert_instances_are_the_mask(after)


def test_the_stage_is_small_and_keyed_by_its_preset_but_not_its_device(refiner):
    stage = refiner.stage()
    assert len(pickle.dumps(stage)) < 4000
    on_gpu = replace(refiner, model=replace(refiner.model, device="cuda"))
    assert json.dumps(stage.settings) == json.dumps(on_gpu.stage().settings)
    assert stage.settings != sam.build(Options(preset="best")).settings()
