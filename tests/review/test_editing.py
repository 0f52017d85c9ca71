"""What edits do to masks, and the outlines that show them."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import ndimage
from skimage.measure import points_in_poly

from cosegd.errors import CosegdError
from cosegd.report import outlines
from cosegd.review import editing
from cosegd.review.refit import refit
from cosegd.store.corrections import Subject, drawn
from cosegd.store.index import Index
from tests.results.stores import block
from tests.scripted import write_classes


@given(arrays(bool, st.tuples(st.integers(1, 9), st.integers(1, 9))))
def test_an_outline_encloses_exactly_its_pixels(mask):
    centres = 2 * np.argwhere(np.ones_like(mask))[:, ::-1] + 1
    inside = np.zeros(mask.size, bool)
    for ring in outlines.path(mask).split("z")[:-1]:
        steps = np.array(re.findall(r"-?\d+", ring), int).reshape(-1, 2)
        inside ^= points_in_poly(centres, steps.cumsum(axis=0))
    assert np.array_equal(inside.reshape(mask.shape), mask)


@given(arrays(bool, st.tuples(st.integers(1, 9), st.integers(1, 9))))
def test_a_drawn_mask_has_an_instance_for_each_piece(mask):
    decision = drawn(Subject(1, "key", "a.jpg", *mask.shape[::-1], 1), mask)
    assert decision.columns["instances"] == ndimage.label(mask, np.ones((3, 3)))[1]


def test_a_region_leaves_no_sliver_and_takes_nothing_far_from_it():
    shape = 900, 1200
    mask, speck = block(300, 300, 600, 600, shape), block(1000, 50, 1002, 52, shape)
    beside = block(201, 100, 260, 200, (300, 400))
    added = editing.applied(mask, editing.tidied(beside, mask, add=True), add=True)
    assert added[310:590, 300:770].all() and not added[:295].any()
    nearly = block(101, 101, 199, 199, (300, 400))
    left = editing.applied(mask | speck, editing.tidied(nearly, mask | speck, add=False), add=False)
    assert np.array_equal(left, speck)


def test_what_is_added_joins_the_instance_that_it_touches():
    two = block(0, 0, 5, 5) * np.uint8(1) + block(10, 0, 15, 5) * np.uint8(2)
    assert editing.applied(two, block(15, 0, 18, 5), add=True)[0, 16] == 2
    assert editing.applied(two, block(20, 0, 25, 5), add=True)[0, 22] == 3
    assert editing.applied(two, block(12, 0, 15, 5), add=True, apart=True)[0, 13] == 3


def test_a_class_whose_source_is_gone_says_so(tmp_path, run_scripted):
    run_scripted(photos := write_classes(tmp_path / "photos", cat=range(2)), tmp_path / "store")
    photos.rename(tmp_path / "away")
    with pytest.raises(CosegdError, match=r"cat cannot be fitted again: .*photos"):
        refit(Index(tmp_path / "store"), 1)
