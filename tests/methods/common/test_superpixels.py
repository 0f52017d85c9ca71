"""SLIC superpixels."""

import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from skimage import color, data, measure, segmentation

from cosegd.methods.common.hierarchy import label_means
from cosegd.methods.common.superpixels import superpixels


@given(st.integers(1, 80), st.integers(1, 80), st.integers(1, 200), st.sampled_from([0, 5, 60]))
def test_regions_are_connected_numbered_and_not_small(rows, columns, count, noise):
    lab = np.random.default_rng([rows, columns]).normal(50, noise, (rows, columns, 3))
    labels = superpixels(lab, count)
    areas = np.bincount(labels.ravel())
    assert measure.label(labels + 1, connectivity=1).max() == len(areas)
    side = max(4, round((rows * columns / count) ** 0.5))
    assert areas.min() >= min(side**2 / 4, labels.size)


def test_no_region_crosses_a_clear_edge():
    disc = cv2.circle(np.zeros((90, 120), np.uint8), (50, 40), 27, 1, -1)
    lab = np.dstack([data.grass()[:90, :120] / 20, 60.0 * disc, 0 * disc])
    assert set(label_means(superpixels(lab, 150), disc)) == {0, 1}


def test_a_photograph_is_summed_up_as_well_as_by_scikit_images_slic():
    lab = color.rgb2lab(rgb := data.chelsea()[::2, ::2])

    def error(labels):
        return np.mean((label_means(labels, lab)[labels] - lab) ** 2)

    ours = superpixels(lab, 400)
    theirs = segmentation.slic(rgb, 400, compactness=15, start_label=0)
    assert 340 < ours.max() < 460
    assert error(ours) < 1.05 * error(theirs)
