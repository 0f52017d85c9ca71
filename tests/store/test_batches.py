import uuid

import numpy as np
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from cosegd.errors import CosegdError, DamagedBatch
from cosegd.store import batches
from cosegd.store.folder import BatchFolder
from cosegd.store.maps import decode_map, encode_map

SHAPES = arrays.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=5)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return BatchFolder(str(tmp_path_factory.mktemp("arrays")))


@st.composite
def items(draw):
    types = draw(
        st.lists(st.sampled_from(["?", "i1", "u2", "f2", "f4", "i8"]), min_size=1, max_size=3)
    )
    return {
        f"key{row}": {f"a{i}": draw(arrays.arrays(t, SHAPES)) for i, t in enumerate(types)}
        for row in range(draw(st.integers(1, 4)))
    }


@given(items())
def test_arrays_of_any_shape_come_back_exactly(folder, written):
    name = folder.write(batches.pack(written))
    for key, expected in written.items():
        found = batches.unpack(folder, name, key)
        assert found.keys() == expected.keys()
        for array in expected:
            np.testing.assert_array_equal(found[array], expected[array], strict=True)


def test_zarr_opens_a_batch_larger_than_one_read(folder):
    rng = np.random.default_rng(0)
    written = {
        f"k{i}": {"tokens": rng.integers(-99, 99, (400 + i, 384), np.int8)} for i in range(4)
    }
    name = folder.write(batches.pack(written))
    with zarr.storage.ZipStore(f"{folder.root}/{name}") as store:
        group = zarr.open_group(store, mode="r")
        for row, key in enumerate(group.attrs["keys"]):
            tokens = written[key]["tokens"]
            np.testing.assert_array_equal(group["tokens"][row, : tokens.size], tokens.ravel())
            np.testing.assert_array_equal(batches.unpack(folder, name, key)["tokens"], tokens)


SMALL = {f"k{i}": {"a": np.full(5000, i, np.int32), "b": np.arange(i)} for i in range(3)}


@settings(max_examples=400)
@given(st.floats(0, 1, exclude_max=True), st.integers(0, 7), st.booleans())
def test_no_damage_is_ever_read_as_data(folder, where, bit, cut):
    data = bytearray(PACKED)
    position = int(where * len(data))
    data[position] ^= 1 << bit
    name = f"{uuid.uuid4().hex}.zip"
    with open(f"{folder.root}/{name}", "wb") as file:
        file.write(data[:position] if cut else data)
    for key, expected in SMALL.items():
        try:
            found = batches.unpack(folder, name, key)
        except DamagedBatch:
            continue
        np.testing.assert_equal(found, expected)


PACKED = batches.pack(SMALL)


def test_equal_batches_get_different_names(folder):
    assert folder.write(batches.pack(SMALL)) != folder.write(batches.pack(SMALL))


@given(
    arrays.arrays(
        st.sampled_from(["?", "u1", "u2"]), arrays.array_shapes(min_dims=2, max_dims=2, max_side=20)
    )
)
def test_maps_come_back_exactly_and_notice_damage(values):
    data = encode_map(values.T)
    np.testing.assert_array_equal(decode_map(data, *values.T.shape), values.T, strict=True)
    with pytest.raises(CosegdError, match="damaged"):
        decode_map(data[:-1], *values.T.shape)
