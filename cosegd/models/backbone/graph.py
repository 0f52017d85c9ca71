"""DINOv2 as an ONNX graph, built from the makers' tensors so that nobody needs PyTorch.

The input is "patches", (rows, columns, 14 x 14 x 3). The outputs are "tokens", (1 + registers +
patches, width) after the final norm; "middle", the same after half of the layers; and "attention",
(heads, the same count): the class token's, in the last layer.
"""

from collections.abc import Mapping
from math import isqrt
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from cosegd.models.backbone.tokens import PATCH, Precision

_CONTRIB = "com.microsoft"
# Seven bits: without VNNI, x86 adds pairs of products in 16 bits, and eight overflow them.
_LEVELS = 64


class _Builder:
    def __init__(self, tensors: Mapping[str, np.ndarray], epsilon: float, quantised: bool) -> None:
        self.tensors, self.epsilon, self.quantised = tensors, epsilon, quantised
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def add(self, operator: str, *inputs: str | np.ndarray | list[int], **attributes: Any) -> str:
        names = []
        for value in inputs:
            if not isinstance(value, str):
                array = np.array(value, np.int64) if isinstance(value, list) else value
                value = f"constant{len(self.constants)}"
                self.constants.append(numpy_helper.from_array(array, value))
            names.append(value)
        output = attributes.pop("output", f"value{len(self.nodes)}")
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def several(self, operator: str, x: str, count: int, **attributes: Any) -> list[str]:
        """An operator with `count` outputs."""
        outputs = [f"value{len(self.nodes)}.{number}" for number in range(count)]
        self.nodes.append(helper.make_node(operator, [x], outputs, **attributes))
        return outputs

    def shared(self, name: str, array: np.ndarray) -> str:
        """A constant that is stored once, however often it is used."""
        if all(constant.name != name for constant in self.constants):
            self.constants.append(numpy_helper.from_array(array, name))
        return name

    def layer(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        return self.tensors[f"{name}.weight"], self.tensors[f"{name}.bias"]

    def norm(self, x: str, name: str, **attributes: str) -> str:
        return self.add(
            "LayerNormalization", x, *self.layer(name), epsilon=self.epsilon, **attributes
        )

    def linear(self, x: str, name: str, gain: np.ndarray | None = None) -> str:
        weight, bias = self.layer(name)
        weight = weight.T
        if gain is not None:
            weight, bias = weight * gain, bias * gain
        if not self.quantised:
            return self.add("Add", self.add("MatMul", x, self.shared(name, weight)), bias)
        step = np.maximum(np.abs(weight).max(axis=0), 1e-12) / _LEVELS
        levels = self.shared(name, np.rint(weight / step).astype(np.int8))
        return self.add("DynamicQuantizeMatMul", x, levels, step, "", bias, domain=_CONTRIB)


def build(
    tensors: Mapping[str, np.ndarray], heads: int, epsilon: float, precision: Precision
) -> ModelProto:
    graph = _Builder(_balanced(tensors), epsilon, precision != "float32")
    x = _embed(graph)
    depth = sum(name.endswith(".norm1.weight") for name in tensors)
    for index in range(depth):
        name = f"encoder.layer.{index}"
        if index == depth // 2:
            graph.add("Squeeze", x, [0], output="middle")
        normed = graph.norm(x, f"{name}.norm1")
        q, k, v = (
            graph.linear(normed, f"{name}.attention.attention.{part}")
            for part in ("query", "key", "value")
        )
        if precision == "int8" and index:  # the first layer's logits are too large to round
            mixed = _quantised_attention(graph, q, k, v, heads)
        else:
            mixed = graph.add("MultiHeadAttention", q, k, v, num_heads=heads, domain=_CONTRIB)
        gain = tensors[f"{name}.layer_scale1.lambda1"]
        x = graph.add("Add", x, graph.linear(mixed, f"{name}.attention.output.dense", gain))
        x = graph.add("Add", x, _mlp(graph, x, name))
    graph.add("Squeeze", graph.norm(x, "layernorm"), [0], output="tokens")
    _class_attention(graph, q, k, heads)

    def declared(name: str, *shape: str | int) -> Any:
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)

    inputs = [declared("patches", "rows", "columns", 3 * PATCH * PATCH)]
    outputs = [declared(name, "count", "width") for name in ("tokens", "middle")]
    outputs.append(declared("attention", heads, "count"))
    return helper.make_model(
        helper.make_graph(graph.nodes, "dinov2", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", 18), helper.make_opsetid(_CONTRIB, 1)],
        ir_version=9,
    )


def _balanced(tensors: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The same network, with the root of each norm's gain moved into the weights that follow it.

    A few channels have gains so large that int8 would keep nothing of the others.
    """
    readers = {"query": "norm1", "key": "norm1", "value": "norm1", "fc1": "norm2"}
    balanced = dict(tensors)
    for name, tensor in tensors.items():
        parts = name.split(".")
        layer, owner = ".".join(parts[:3]), parts[max(0, len(parts) - 2)]
        if owner in readers.values():
            balanced[name] = tensor / np.sqrt(np.abs(tensors[f"{layer}.{owner}.weight"]).clip(1e-3))
        elif owner in readers and parts[-1] == "weight":
            gain = tensors[f"{layer}.{readers[owner]}.weight"]
            balanced[name] = tensor * np.sqrt(np.abs(gain).clip(1e-3))
    return balanced


def _quantised_attention(graph: _Builder, queries: str, keys: str, values: str, heads: int) -> str:
    """Queries meet keys in int8, with a scale for each key. Rounding the weights would lose more.

    It goes head by head, so that the logits stay in the cache.
    """
    query_levels, scale, zero = graph.several("DynamicQuantizeLinear", queries, 3)
    scale = graph.add("Mul", scale, _logit_scale(graph, heads))
    keys = graph.add("Squeeze", keys, [0])
    peaks = graph.add("ReduceMax", graph.add("Abs", keys), [1], keepdims=0)
    steps = graph.add("Div", peaks, np.array(_LEVELS, "f"))
    zeros = graph.add("Expand", np.array(0, np.int8), graph.add("Shape", steps))
    key_levels = graph.add("Transpose", graph.add("QuantizeLinear", keys, steps, zeros, axis=0))
    by_head = (
        graph.several("Split", x, heads, axis=axis, num_outputs=heads)
        for x, axis in ((query_levels, 2), (key_levels, 0), (values, 2))
    )
    mixed = []
    for q, k, v in zip(*by_head, strict=True):
        logits = graph.add("MatMulIntegerToFloat", q, k, scale, steps, zero, domain=_CONTRIB)
        mixed.append(graph.add("MatMul", graph.add("Softmax", logits), v))
    return graph.add("Concat", *mixed, axis=2)


def _logit_scale(graph: _Builder, heads: int) -> np.ndarray:
    return np.array((len(graph.tensors["layernorm.bias"]) // heads) ** -0.5, "f")


def _mlp(graph: _Builder, x: str, name: str) -> str:
    """The class token and the registers go through it apart from the patches.

    Their activations are up to 30 times as large, and an int8 scale serves all tokens of a product.
    """
    registers = graph.tensors.get("embeddings.register_tokens")
    leading = 1 + (0 if registers is None else registers.shape[1])
    gain, parts = graph.tensors[f"{name}.layer_scale2.lambda1"], []
    for start, stop in ((0, leading), (leading, np.iinfo(np.int64).max)):
        normed = graph.norm(graph.add("Slice", x, [start], [stop], [1]), f"{name}.norm2")
        hidden = graph.add("Gelu", graph.linear(normed, f"{name}.mlp.fc1"), domain=_CONTRIB)
        parts.append(graph.linear(hidden, f"{name}.mlp.fc2", gain))
    return graph.add("Concat", *parts, axis=1)


def _embed(graph: _Builder) -> str:
    """The class token, the registers, then each patch's projection plus its position."""
    weight, bias = graph.layer("embeddings.patch_embeddings.projection")
    width = len(bias)
    positions = graph.tensors["embeddings.position_embeddings"]
    registers = graph.tensors.get("embeddings.register_tokens")
    side = isqrt(positions.shape[1] - 1)
    table = (positions[0, 1:] + bias).reshape(side, side, width).transpose(2, 0, 1)[None]
    sizes = graph.add("Concat", [1, width], graph.add("Shape", "patches", end=2), axis=0)
    # The models with registers were trained with antialiased positions, whose cubic differs.
    antialiased = {"antialias": 1, "cubic_coeff_a": -0.5, "exclude_outside": 1}
    kernel = {} if registers is None else antialiased
    resized = graph.add("Resize", table, "", "", sizes, mode="cubic", **kernel)
    projected = graph.add("MatMul", "patches", weight.transpose(2, 3, 1, 0).reshape(-1, width))
    placed = graph.add("Add", projected, graph.add("Transpose", resized, perm=[0, 2, 3, 1]))
    leading = graph.tensors["embeddings.cls_token"] + positions[:, :1]
    if registers is not None:
        leading = np.concatenate([leading, registers], axis=1)
    return graph.add("Concat", leading, graph.add("Reshape", placed, [1, -1, width]), axis=1)


def _class_attention(graph: _Builder, queries: str, keys: str, heads: int) -> None:
    """No attention map is kept, so the one row that is wanted is made again."""
    size = len(graph.tensors["layernorm.bias"]) // heads
    query = graph.add("Mul", graph.add("Slice", queries, [0], [1], [1]), _logit_scale(graph, heads))
    products = graph.add("Reshape", graph.add("Mul", keys, query), [-1, heads, size])
    logits = graph.add("Transpose", graph.add("ReduceSum", products, [2], keepdims=0))
    graph.add("Softmax", logits, output="attention")
