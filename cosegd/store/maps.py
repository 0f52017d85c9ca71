"""Masks and label maps as the index keeps them: a type byte, then zlib data with its checksum."""

import zlib

import numpy as np

from cosegd.errors import CosegdError

_TYPES: dict[bytes, np.dtype] = {b"?": np.dtype(bool), b"B": np.dtype("u1"), b"H": np.dtype("<u2")}


def encode_map(values: np.ndarray) -> bytes:
    code = values.dtype.char.encode()
    packed = np.packbits(values, axis=1) if code == b"?" else values.astype(_TYPES[code])
    return code + zlib.compress(packed.tobytes())


def decode_map(data: bytes, height: int, width: int) -> np.ndarray:
    try:
        dtype, raw = _TYPES[data[:1]], zlib.decompress(data[1:])
    except (KeyError, zlib.error) as error:
        raise CosegdError(f"a mask in the index is damaged: {error}") from error
    if dtype.char == "?":
        rows = np.frombuffer(raw, np.uint8).reshape(height, -1)
        return np.unpackbits(rows, axis=1, count=width).view(bool)
    return np.frombuffer(raw, dtype).reshape(height, width).copy()
