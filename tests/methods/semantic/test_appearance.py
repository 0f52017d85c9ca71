"""From a coarse score to pixels: the halo goes, and thin parts stay."""

from functools import partial

import cv2
import numpy as np
import pytest

from cosegd.methods.common.smoothing import full_size_mask
from cosegd.methods.semantic.appearance import colour_vote, feature_vote
from cosegd.methods.semantic.patches import principal, unit
from cosegd.methods.semantic.scores import scaled
from cosegd.methods.semantic.settings import Tracing
from cosegd.methods.semantic.thin_structures import trace

BODY = cv2.circle(np.zeros((240, 320), np.uint8), (90, 120), 50, 1, -1)
LEG = cv2.line(np.zeros_like(BODY), (130, 120), (290, 60), 1, 2)
traced = partial(trace, background=0.24, settings=Tracing())


def painted(mask):
    return np.where(mask[..., None], [120, 30, 20], [90, 160, 220]).astype(np.uint8)


def with_halo(mask):
    grown = cv2.dilate(mask, np.ones((21, 21), np.uint8))
    return cv2.resize(grown.astype(np.float32), (32, 24), interpolation=cv2.INTER_AREA)


def test_colour_and_feature_vote_the_halo_out():
    vote = colour_vote(painted(BODY), with_halo(BODY), 1)
    assert (vote > 0).tolist() == BODY.astype(bool).tolist()
    inside = BODY[5::10, 5::10]
    vote = feature_vote(with_halo(BODY), np.eye(2, dtype=np.float32)[inside.ravel()])
    assert (vote > 0.5).tolist() == inside.astype(bool).tolist()


def test_a_leg_is_traced_along_its_own_pixels_to_its_end():
    found = traced(BODY > 0, with_halo(BODY | LEG), painted(BODY | LEG))
    assert found[LEG > BODY].mean() > 0.7 and found[:, 285:].any()
    assert not (found > cv2.dilate(BODY | LEG, np.ones((5, 5), np.uint8))).any()


def test_no_leg_is_drawn_where_the_image_shows_none():
    assert not traced(BODY > 0, with_halo(BODY | LEG), painted(BODY)).any()


def test_no_line_follows_a_ridge_that_is_only_half_like_the_class():
    weak = np.maximum(with_halo(BODY), 0.35 * with_halo(LEG))
    assert not traced(BODY > 0, weak, painted(BODY | LEG))[:, 170:].any()


@pytest.mark.parametrize("size", [3, 60, 500])
def test_scaling_parts_an_object_of_any_size_from_the_noise(size):
    scores = np.random.default_rng(0).normal(0, 0.05, 640) + (np.arange(640) < size)
    assert np.flatnonzero(scaled(scores) > 0.5).tolist() == list(range(size))


def test_constant_scores_are_background():
    assert not scaled(np.full(9, 0.3)).any()


def test_the_full_size_edge_lies_where_the_score_crosses_zero():
    mask = full_size_mask(np.array([[-0.3, 0.1]], np.float32), (3, 400))
    assert mask.dtype == bool and abs(mask[0].argmax() - 250) <= 1


@pytest.mark.parametrize("rank", [0, 1, 5, 30])
def test_the_main_directions_keep_the_similarities_of_patches_that_differ_in_few_ways(rank):
    random = np.random.default_rng(0)
    tokens = (1 + random.normal(size=(200, rank)) @ random.normal(size=(rank, 384))).astype("f4")
    rows = unit(unit(tokens) - unit(tokens).mean(axis=0))
    kept = principal(tokens, 40)
    assert kept @ kept.T == pytest.approx(rows @ rows.T, abs=0.01)
