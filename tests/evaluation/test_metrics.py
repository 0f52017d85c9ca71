import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import arrays
from scipy import ndimage
from sklearn.metrics import rand_score

from cosegd.evaluation import metrics
from cosegd.evaluation.region_metrics import Partition, region_scores
from tests.results.stores import block


def scores(ours, *humans):
    return region_scores(np.array(ours), [Partition(np.array(human)) for human in humans])


def test_a_partition_worked_out_by_hand():
    found = scores([[0, 0, 1, 1]], [[0, 0, 0, 1]])
    # Of the 6 pairs, (0,1) are joined by both, and (0,3) and (1,3) parted by both.
    assert found.pri == pytest.approx(3 / 6)
    # Half of the pixels are 1 bit unsure of their true region; 3/4 are H(1/3) unsure of ours.
    assert found.voi == pytest.approx(0.5 + 0.75 * (np.log2(3) - 2 / 3))
    # Our second region loses 1/2 at both pixels: 1. Their first loses 1/3, 1/3 and 2/3: 4/3.
    assert found.gce == pytest.approx(1 / 4)
    # Boundaries {1, 2} and {2, 3}: in each direction, one pixel of two is 1 away.
    assert found.bde == pytest.approx(0.5)
    assert found.covering == pytest.approx(3 / 4 * 2 / 3 + 1 / 4 * 1 / 2)


def test_scores_are_means_over_the_humans_and_ignore_the_numbering():
    assert scores([[0, 0, 1, 1]], [[900, 900, 7, 7]]) == (1, 0, 0, 0, 1)
    assert scores([[0, 0, 1, 1]], [[5, 5, 2, 2]], [[0, 0, 0, 1]]).pri == pytest.approx(0.75)


def test_a_refinement_is_consistent_but_not_equal():
    found = scores([[0, 1], [2, 3]], [[0, 0], [1, 1]])
    assert (found.gce, found.voi, found.covering) == (0, 1, 0.5)


def test_one_region_has_the_frame_for_its_boundary():
    # The true boundary is columns 1 and 2: 2 of its 6 pixels are 1 from the frame, and so are
    # 6 of the frame's 10 from it.
    assert scores(np.zeros((3, 4), int), [[0, 0, 1, 1]] * 3).bde == pytest.approx((2 / 6 + 0.6) / 2)
    assert scores([[0]], [[0]]) == (1, 0, 0, 0, 1)


@given(*[arrays(np.uint8, (5, 7), elements={"max_value": 3})] * 2)
def test_against_other_libraries(first, second):
    found, swapped = scores(first, second), scores(second, first)
    assert found.pri == pytest.approx(rand_score(first.ravel(), second.ravel()))
    assert found[:4] == pytest.approx(swapped[:4])
    ours = Partition(first)
    assert ours.distance == pytest.approx(ndimage.distance_transform_edt(~ours.boundary), abs=1e-5)


def test_masks_and_boxes_by_hand():
    mask, true = block(0, 0, 4, 2, (4, 8)), block(2, 0, 6, 2, (4, 8))
    assert (metrics.jaccard(mask, true), metrics.pixel_accuracy(mask, true)) == (1 / 3, 0.75)
    assert metrics.box_overlap((0, 0, 4, 2), (4, 0, 6, 2)) == 0
    mask[2, 4] = True  # touches only at a corner, so it is another piece
    assert metrics.best_box_overlap(mask, [(7, 3, 8, 4), (0, 0, 4, 4)]) == 0.5
    assert metrics.best_box_overlap(mask & False, [(0, 0, 4, 4)]) == 0
