"""The real model's graph."""

import subprocess
import sys
from dataclasses import astuple

import numpy as np
import onnx
import onnxruntime
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage import data

from cosegd.image.decoding import from_array
from cosegd.methods.semantic.patches import quantised, restored, unit
from cosegd.models.backbone.cache import prepare
from cosegd.models.backbone.tokens import grid_for, on_several_cores, tokens_of
from cosegd.models.weights import PINS, SAM, SMALL


@pytest.mark.parametrize(
    ("weights", "photo"),
    [(SMALL, data.astronaut), *((name, data.chelsea) for name in PINS if name != SAM)],
)
def test_every_pinned_model_agrees_with_its_float32_form_even_as_stored(weights, photo):
    picture = from_array(photo(), 500)
    exact, fast = (
        tokens_of(prepare(weights, each).graph, picture, 400) for each in ("float32", "int8")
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


def test_no_key_can_saturate_without_vnni():
    model = onnx.load(prepare(SMALL).graph)
    keys = [node.input[1] for node in model.graph.node if node.op_type == "MatMulIntegerToFloat"]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in keys)
    patches = np.random.default_rng(0).standard_normal((5, 7, 588), np.float32)
    found = onnxruntime.InferenceSession(model.SerializeToString()).run(keys, {"patches": patches})
    assert len(found) == 11 * 6
    assert 2 * 255 * max(np.abs(each.astype(int)).max() for each in found) < 2**15


@pytest.mark.parametrize("count", [1, 340, 640])
@pytest.mark.parametrize("cores", [2, 7])
def test_several_cores_change_no_bit(count, cores, monkeypatch):
    monkeypatch.setattr("loky.cpu_count", lambda: cores)
    call = prepare(SMALL).graph, from_array(data.chelsea(), 500), count
    with on_several_cores():
        shared = tokens_of(*call)
    assert all(map(np.array_equal, astuple(shared), astuple(tokens_of(*call))))


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_child_that_is_forked_after_several_cores_ran_does_not_wait_for_their_threads():
    program = """
import os, signal, sys, numpy as np
from cosegd.models.backbone import cache, tokens
def run():
    with tokens.on_several_cores():
        return tokens.forward(cache.prepare(WEIGHTS).graph, np.ones((140, 140, 3), "u1")).whole
own = run()
if not os.fork():
    signal.alarm(20)
    sys.exit(not np.array_equal(own, run()))
assert os.wait()[1] == 0
""".replace("WEIGHTS", repr(SMALL))
    subprocess.run([sys.executable, "-c", program], check=True, timeout=120)


@given(st.integers(1, 100_000), st.integers(1, 100_000))
def test_the_grid_has_about_the_patches_asked_for_at_any_aspect_ratio(height, width):
    rows, columns = grid_for((height, width), 640)
    assert 600 <= rows * columns <= 680
    assert rows <= columns if height <= width else rows >= columns
