"""The real model's graph."""

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage import data

from cosegd.image.decoding import from_array
from cosegd.methods.semantic.patches import quantised, restored, unit
from cosegd.models.backbone.cache import prepare
from cosegd.models.backbone.tokens import grid_for, tokens_of
from cosegd.models.weights import BASE, SMALL


@pytest.mark.parametrize(
    ("weights", "photo"), [(SMALL, data.chelsea), (SMALL, data.astronaut), (BASE, data.chelsea)]
)
def test_int8_agrees_with_float32_even_as_stored(weights, photo):
    picture = from_array(photo(), 500)
    exact, fast = (
        tokens_of(prepare(weights, quantised=int8).graph, picture, 400) for int8 in (False, True)
    )
    assert (unit(exact.patches) * unit(fast.patches)).sum(axis=2).mean() >= 0.98
    stored = restored(quantised(fast.patches)).reshape(exact.patches.shape)
    assert (unit(exact.patches) * stored).sum(axis=2).mean() >= 0.975
    assert unit(exact.attention.ravel()) @ unit(fast.attention.ravel()) >= 0.95


def test_no_product_can_saturate_without_vnni():
    """There, two products of an activation of 0..255 and a weight are added in 16 bits."""
    graph = onnx.load(prepare(SMALL).graph).graph
    constants = {constant.name: constant for constant in graph.initializer}
    products = [node for node in graph.node if node.op_type == "DynamicQuantizeMatMul"]
    assert len(products) == 12 * 8
    for node in products:
        weight = onnx.numpy_helper.to_array(constants[node.input[1]]).astype(int)
        assert 2 * 255 * np.abs(weight).max() < 2**15


@given(st.integers(1, 100_000), st.integers(1, 100_000))
def test_the_grid_has_about_the_patches_asked_for_at_any_aspect_ratio(height, width):
    rows, columns = grid_for((height, width), 640)
    assert 600 <= rows * columns <= 680
    assert rows <= columns if height <= width else rows >= columns
