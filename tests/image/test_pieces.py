"""A mask's connected pieces."""

import numpy as np
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage

from cosegd.image.pieces import count_pieces, numbered_pieces


@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=9)))
def test_pieces_are_scipys_with_the_largest_first(mask):
    expected, count = ndimage.label(mask, np.ones((3, 3)))
    numbered = numbered_pieces(mask, specks=True)
    assert count_pieces(mask) == numbered.max() == count
    assert np.array_equal(numbered > 0, mask)
    assert len(set(zip(numbered[mask], expected[mask], strict=True))) == count
    assert np.all(np.diff(np.bincount(numbered.ravel())[1:]) <= 0)
