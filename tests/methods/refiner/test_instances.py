"""Choosing among masks and dividing a mask, on answers that are drawn. They need no PyTorch."""

import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cosegd.methods.refiner.choice import Candidates, as_bits, cover
from cosegd.methods.refiner.instances import Patches, Separating, separated
from cosegd.methods.refiner.prompts import Prompting, window_around

CELLS = 32
COLUMNS = np.indices((CELLS, CELLS))[1]
LEFT, RIGHT = COLUMNS < 16, COLUMNS >= 16


def divided(mask, masks, angles):
    """Each column of cells is a patch, whose token points at its angle."""
    answers = Candidates(as_bits(np.array(masks)), np.full(len(masks), 0.9))
    patches = Patches(np.c_[np.cos(angles), np.sin(angles)].astype(np.float32), COLUMNS)
    return separated(mask, answers, np.ones(len(masks), bool), patches, Separating())


def test_the_tokens_tell_two_parts_from_two_objects():
    running_on, repeated = np.linspace(0, 3, CELLS), np.tile(np.linspace(0, 1.5, CELLS // 2), 2)
    assert divided(LEFT | RIGHT, [LEFT, RIGHT], running_on).max() == 1
    two = divided(LEFT | RIGHT, [LEFT, RIGHT], repeated)
    assert two.max() == 2 and np.array_equal(two == two[0, 0], LEFT)


def test_the_cover_takes_the_masks_that_make_the_target_and_no_larger_one():
    masks = as_bits(np.array([COLUMNS >= 0, COLUMNS < 4, COLUMNS < 8, COLUMNS > 27]))
    assert cover(masks, np.ones(4), masks[2] | masks[3], 0.01) == [2, 3]


@given(st.integers(0, 999), st.floats(0.05, 0.9))
def test_any_mask_is_divided_whole_into_instances_from_one(seed, share):
    random = np.random.default_rng(seed)
    mask, *masks = (cv2.resize(random.random((6, 6)), (CELLS,) * 2) < share for _ in range(7))
    mask[0, 0] = True
    labels = divided(mask, masks, random.uniform(0, 6, CELLS))
    assert np.array_equal(labels > 0, mask) and np.bincount(labels.ravel())[1:].all()


@given(st.integers(1, 400), st.integers(1, 400), st.integers(0, 999))
def test_the_crop_holds_the_whole_mask_and_lies_in_the_image(rows, columns, seed):
    mask = np.zeros((rows, columns), bool)
    mask.flat[np.random.default_rng(seed).integers(mask.size, size=2)] = True
    down, across = window = window_around(mask, Prompting())
    assert mask[window].sum() == mask.sum()
    assert 0 <= down.start < down.stop <= rows and 0 <= across.start < across.stop <= columns
