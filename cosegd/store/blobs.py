"""Named arrays as the index keeps them: a compressed .npz file, with nothing pickled."""

import io
import zipfile
import zlib
from collections.abc import Mapping

import numpy as np

from cosegd.errors import CosegdError


def encode_arrays(arrays: Mapping[str, np.ndarray]) -> bytes:
    file = io.BytesIO()
    np.savez_compressed(file, allow_pickle=False, **arrays)
    return file.getvalue()


def decode_arrays(data: bytes) -> dict[str, np.ndarray]:
    try:
        return dict(np.load(io.BytesIO(data), allow_pickle=False))
    except (zipfile.BadZipFile, zlib.error, ValueError) as error:
        raise CosegdError(f"a model in the index is damaged: {error}") from error
