import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from skimage.measure import label

from cosegd.methods.kim2012.contours import contour_map, oriented_gradients, to_lab
from cosegd.methods.kim2012.settings import Contours, Merging
from cosegd.methods.kim2012.ultrametric import contour_hierarchy, merge_order


def halves(left, right):
    rgb = np.empty((48, 64, 3), np.uint8)
    rgb[:, :32], rgb[:, 32:] = left, right
    return rgb


STRIPES = np.where(np.arange(48) % 4 < 2, 70, 170)[:, None, None]


@pytest.mark.parametrize(
    "rgb",
    [halves(60, 180), halves((190, 90, 90), (60, 135, 90)), halves(STRIPES, STRIPES[:32, 0])],
    ids=["brightness", "colour", "texture"],
)
def test_each_cue_alone_draws_the_contour(rgb):
    profile = contour_map(to_lab(rgb), Contours()).mean(axis=0)
    assert abs(profile.argmax() - 31.5) < 3
    assert profile.max() > 3 * profile[[8, 56]].max()


def test_a_gradient_is_strongest_across_its_edge():
    bins = np.eye(2, dtype=np.float32)[halves(0, 1)[..., 0]]
    at_the_edge = oriented_gradients(bins, Contours())[:, 24, 32]
    assert at_the_edge[0] == at_the_edge.max() > 0.6
    assert at_the_edge[4] == pytest.approx(0, abs=1e-5)


def test_merging_follows_the_mean_contour_of_the_joined_boundary():
    basins = np.array([[0, 1, 2], [3, 3, 3]])
    contours = np.array([[0.0, 0.2, 0.8], [0.6, 0.9, 1.0]])
    # 0|1 is 0.1. Then 0+1|3 is (0.3 + 0.55) / 2, under the 0.5 of 1|2.
    first, second, third = merge_order(basins, contours, Merging()).tolist()
    assert sorted(first) == [0, 1]
    assert 3 in second and 2 not in second
    assert 2 in third


@given(
    arrays(
        np.float32,
        st.tuples(*[st.integers(1, 14)] * 2),
        elements=st.sampled_from([0, 0.25, 0.5, 1]),
        fill=st.nothing(),
    )
)
def test_layers_are_nested_connected_and_of_the_size_asked(contours):
    hierarchy = contour_hierarchy(contours, Merging((12, 5, 2)))
    counts = np.diff(hierarchy.starts).tolist()
    assert counts == [min(count, hierarchy.leaf_count) for count in (12, 5, 2)]
    for layer, count in zip(hierarchy.layers, counts, strict=True):
        assert label(layer[hierarchy.leaves] + 1, connectivity=1).max() == count
    assert len(set(zip(*hierarchy.layers[1:], strict=True))) == counts[1]
