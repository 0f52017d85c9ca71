import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from skimage import data
from skimage.measure import label

from cosegd.methods.kim2010.filtering import modes_of, strips_of
from cosegd.methods.kim2010.meanshift import over_segmentations, regions_of
from cosegd.methods.kim2010.settings import MeanShift


def climb(colours, row, column, spatial, tonal):
    """Mean shift by its definition, over every pixel, with positions kept on the lattice."""
    places, values = np.argwhere(np.ones(colours.shape[:2])), colours.reshape(-1, 3)
    place, value = np.array([row, column]), colours[row, column]
    for _ in range(20):
        near = ((places - place) ** 2).sum(1) <= spatial**2
        near &= ((values - value) ** 2).sum(1) <= tonal**2
        step = np.rint((places[near] - place).mean(0))
        change = np.rint((values[near] - value).mean(0) * 8) / 8
        place, value = place + step, value + change
        if step @ step / spatial**2 + change @ change / tonal**2 < 0.01:
            break
    return value


@pytest.mark.parametrize("bandwidths", MeanShift.bandwidths)
def test_each_pixel_climbs_to_its_mode(bandwidths):
    colours = data.coffee()[200:218, 150:173] / 4
    modes = modes_of(strips_of(colours), *bandwidths, MeanShift())
    expected = [climb(colours, *pixel, *bandwidths) for pixel in np.ndindex(colours.shape[:2])]
    assert np.array_equal(modes.reshape(-1, 3), expected)
    assert np.abs(modes - colours).max() > 2


def test_close_modes_merge_and_a_small_region_joins_the_nearest_colour():
    def row(*values):
        return np.repeat(np.array(values, float), 3).reshape(1, -1, 3)

    modes = row(0, 0, 1, 1, 30, 40, 40, 40)
    assert regions_of(modes, 7, 1, MeanShift()).tolist() == [[0, 0, 0, 0, 1, 2, 2, 2]]
    assert regions_of(modes, 7, 2, MeanShift()).tolist() == [[0, 0, 0, 0, 1, 1, 1, 1]]


@given(arrays(np.uint8, (7, 9, 3), elements=st.sampled_from([0, 3, 40])), st.integers(0, 63))
def test_regions_are_connected_large_enough_and_numbered_without_gaps(modes, least):
    regions = regions_of(modes, 7, least, MeanShift())
    assert label(regions, background=-1, connectivity=1).max() == regions.max() + 1
    assert np.bincount(regions.ravel()).min() >= max(1, least)


def test_noise_within_the_bandwidth_is_no_border():
    halves = np.repeat([[0] * 60 + [1] * 60], 90, axis=0)
    noise = np.random.default_rng(0).integers(-4, 5, (90, 120, 1))
    image = (np.array([(200, 60, 60), (60, 60, 200)])[halves] + noise).astype(np.uint8)
    assert np.array_equal(over_segmentations(image, MeanShift()), [halves] * 3)
