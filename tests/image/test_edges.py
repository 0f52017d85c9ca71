"""Sharpened outlines and soft cut-outs, on an image that is composed with a known alpha."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cosegd.image.matting import cut_out
from cosegd.image.sharpening import Sharpening, sharpened, sharpened_labels

SHAPE, RED, GREEN = (900, 1400), np.array([200, 40, 50]), np.array([40, 170, 60])


@pytest.fixture(scope="module")
def alpha():
    star = [(700 + r * np.cos(a), 450 + r * np.sin(a)) for a, r in enumerate([420, 200, 380] * 2)]
    inside = cv2.fillPoly(np.zeros(SHAPE, np.float32), [np.array(star, np.int32)], 1)
    return cv2.GaussianBlur(inside, (0, 0), 0.8)


@pytest.fixture(scope="module")
def rgb(alpha):
    grain = np.random.default_rng(0).integers(-6, 7, (*SHAPE, 3))
    return (GREEN + alpha[..., None] * (RED - GREEN) + grain).astype(np.uint8)


@pytest.fixture(scope="module")
def stepped(alpha):
    return (alpha[3::10, 3::10] > 0.5).repeat(10, axis=0).repeat(10, axis=1)


def test_stair_steps_give_way_to_the_photographs_edge_and_leave_no_specks(alpha, rgb, stepped):
    sharp, true = sharpened(stepped, rgb), alpha > 0.5
    assert (sharp != true).sum() < 0.15 * (stepped != true).sum()
    for side in (sharp, ~sharp):
        assert cv2.connectedComponents(side.view(np.uint8))[0] == 2


def test_an_outline_with_no_edge_beside_it_stays_thin_parts_included(alpha):
    mask = alpha > 0.5
    mask[448:452, 50:700] = True
    sharp = sharpened(mask, np.full((*SHAPE, 3), 90, np.uint8))
    assert sharp[449:451, 55:700].all() and (sharp != mask).sum() < 0.005 * mask.sum()


def test_instances_keep_their_numbers_and_together_are_the_sharpened_mask(rgb, stepped):
    labels = stepped * np.where(np.arange(SHAPE[1]) < 700, 1, 2).astype(np.uint8)
    sharp = sharpened_labels(labels, rgb)
    assert np.array_equal(sharp > 0, sharpened(stepped, rgb))
    assert sharp[:, :680].max() == 1 and set(np.unique(sharp[:, 720:])) == {0, 2}
    labels[10:12, 10:12] = 3
    assert np.array_equal(sharpened_labels(labels, rgb) == 3, labels == 3)


def test_a_small_photographs_mask_is_left_alone(rgb, stepped):
    assert np.array_equal(sharpened(stepped[:, :900], rgb[:, :900]), stepped[:, :900])


def test_a_cut_out_has_the_true_alpha_and_no_fringe(alpha, rgb):
    mask, edge = alpha > 0.5, (alpha > 0.1) & (alpha < 0.9)
    rgba = cut_out(rgb, mask)
    error = np.abs(rgba[..., 3] / 255 - alpha)[edge].mean()
    assert error < 0.25 * np.abs(mask - alpha)[edge].mean()
    assert np.abs(rgba[edge][:, :3] - RED).mean() < 0.15 * np.abs(rgb[edge] - RED).mean()


@settings(max_examples=25)
@given(st.integers(1, 300), st.integers(1, 300), st.floats(0, 1), st.integers(0, 99))
def test_any_mask_is_cut_out_whole_and_gives_no_background_away(rows, columns, share, seed):
    random = np.random.default_rng(seed)
    rgb = random.integers(1, 256, (rows, columns, 3), np.uint8)
    mask = cv2.resize(random.random((5, 5)), (columns, rows)) < share
    rgba, square = cut_out(rgb, mask), np.ones((5, 5), np.uint8)
    deep, far = (cv2.erode(side.view(np.uint8), square) > 0 for side in (mask, ~mask))
    assert np.array_equal(rgba[deep], np.dstack([rgb, np.full(mask.shape, 255)])[deep])
    assert not rgba[far].any() and not rgba[rgba[..., 3] == 0].any()
    assert sharpened(mask, rgb, Sharpening(least_side=0, first_side=100)).any() == mask.any()
