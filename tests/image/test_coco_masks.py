import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage

from cosegd.image.coco_masks import decode, encode, joined, polygons

MASKS = arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=9))


@given(MASKS, st.sampled_from([1, 7, 60]))
def test_run_lengths_come_back_exactly(mask, scale):
    mask = mask.repeat(scale, 0).repeat(scale, 1)
    assert np.array_equal(decode(encode(mask), *mask.shape), mask)


@given(MASKS, st.sampled_from([1, 5]))
def test_polygons_keep_pieces_and_holes_to_within_a_pixel(mask, scale):
    mask = mask.repeat(scale, 0).repeat(scale, 1)
    pieces = polygons(mask)
    assert len(pieces) == ndimage.label(mask, np.ones((3, 3)))[1]
    rim = ndimage.binary_dilation(mask) & ~ndimage.binary_erosion(mask)
    for outlines in (pieces, [joined(pieces)] if pieces else []):
        filled = decode([outline.ravel().tolist() for outline in outlines], *mask.shape)
        assert not ((filled != mask) & ~rim).any()


def test_a_polygon_is_short_and_keeps_the_area():
    distance = np.hypot(*np.mgrid[-100:100, -120:120])
    ring = (distance > 40) & (distance < 90)
    (outline,) = polygons(ring)
    assert len(outline) < 0.2 * np.count_nonzero(np.diff(ring)) * 2  # of its pixel edges
    assert (decode([outline.ravel()], *ring.shape) != ring).sum() < 0.01 * ring.sum()


def test_plain_run_lengths_go_down_the_columns():
    assert decode({"size": [2, 2], "counts": [1, 2, 1]}, 2, 2).tolist() == [[0, 1], [1, 0]]


@pytest.mark.parametrize(
    "segmentation",
    [
        None,
        {"size": [2, 2]},
        {"size": [2, 3], "counts": [6]},
        {"size": [2, 2], "counts": [1, 9]},
        {"size": [2, 2], "counts": "1"},
        [[0, 0, 1]],
        [[0, 0, 1e12, 0, 1, 1]],
        [["a", "b"]],
    ],
)
def test_a_malformed_segmentation_is_refused(segmentation):
    with pytest.raises(ValueError):
        decode(segmentation, 2, 2)
