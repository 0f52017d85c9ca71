"""The GPU's code for the backbone, on PyTorch's CPU build."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cosegd.image.picture import Picture
from cosegd.models import device
from cosegd.models.backbone.cache import prepare
from cosegd.models.backbone.tokens import grid_for
from cosegd.models.backbone.torch_runtime import TorchBackbone
from cosegd.models.weights import SMALL
from cosegd.sources.composed import compose

PATCHES = 40


@pytest.fixture(scope="module")
def exact():
    if not device.is_installed():
        pytest.skip("no PyTorch")
    return prepare(SMALL, "float32")


@pytest.fixture(scope="module")
def pictures():
    rgb = next(compose(["cup"])).rgb
    parts = rgb, rgb[:, 100:220], rgb[150:151], rgb[:280, :280]
    return [Picture(np.ascontiguousarray(part), part.shape[:2]) for part in parts]


def test_it_gives_the_tokens_of_the_cpus_graph_on_every_grid(exact, pictures):
    ours = TorchBackbone.of(exact, "cpu", batch=3).tokens(pictures, PATCHES)
    for found, expected in zip(ours, exact.tokens(pictures, PATCHES), strict=True):
        for name, values in vars(expected).items():
            assert getattr(found, name).shape == values.shape
            assert np.abs(getattr(found, name) - values).max() < 0.005 * np.abs(values).max()


def test_an_image_gets_the_same_bits_among_mates_of_other_grids_or_padding(exact, pictures):
    backbone = TorchBackbone.of(exact, "cpu", batch=3)
    (alone,) = backbone.tokens(pictures[:1], PATCHES)
    *_, among = backbone.tokens([*pictures[1:3], pictures[0]], PATCHES)
    for name, values in vars(alone).items():
        assert np.array_equal(getattr(among, name), values)


@given(st.integers(1, 20_000), st.integers(1, 20_000), st.integers(1, 3000))
def test_no_grid_outgrows_the_padded_length(height, width, count):
    assert np.prod(grid_for((height, width), count)) <= count + int(count**0.5) + 1


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ("CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has 5 MiB free. If...", "2.00 GiB"),
        ("CUDA error: out of memory\nCUDA kernel errors might be reported later", "out of memory"),
        ("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate`", "out of memory"),
        ("CUDA error: uncorrectable ECC error encountered", "the GPU failed.*ECC"),
    ],
)
def test_a_fault_of_the_gpu_is_one_line_with_its_cause(message, cause):
    with pytest.raises(device.DeviceError, match=rf"^.*{cause}.*$"), device.explained():
        raise RuntimeError(message)


def test_an_overflow_is_not_taken_for_tokens():
    torch = pytest.importorskip("torch")
    with pytest.raises(device.DeviceError, match="not finite"):
        device.finite(torch.tensor([300.0], dtype=torch.float16) ** 2)
