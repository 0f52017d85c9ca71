"""A batch: the arrays of several images as one immutable zarr group in one zip file.

Each array name is a zarr array with a flattened, zero-padded row an image. The group's attributes
hold the images' keys and true shapes. zarr writes the metadata, and can open the whole. We read and
write chunks directly, because zarr takes a missing one for zeros, and costs a millisecond a call.
"""

import io
import json
import math
import uuid
import zipfile
import zlib
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numcodecs import Zstd

from cosegd.errors import DamagedBatch
from cosegd.store.folder import BatchFolder

# Small rows share a chunk of about this size. A larger row is a chunk of its own.
_CHUNK_BYTES = 16_384
_ZSTD_LEVEL = 1  # on tokens, higher ones are slower and no smaller
_ZIP_HEADER_BYTES = 30
# One read of the file's end finds a batch's zip directory.
_TAIL_BYTES = 262_144


class WrittenBatch(NamedTuple):
    name: str
    size: int
    hashes: list[str]


def pack(items: Mapping[str, Mapping[str, np.ndarray]]) -> bytes:
    """Every item has arrays of the same names and types."""
    import zarr  # a driver only reads
    from zarr.codecs import ZstdCodec
    from zarr.storage import MemoryStore

    metadata: dict[str, Any] = {}
    store, layout, packed = MemoryStore(metadata), {}, io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name in next(iter(items.values())):
            parts = [np.asarray(item[name]) for item in items.values()]
            chunks = _chunks(parts)
            for number, chunk in enumerate(chunks):
                archive.writestr(f"{name}/c/{number}/0", Zstd(_ZSTD_LEVEL).encode(chunk))
            zarr.create_array(
                store,
                name=name,
                shape=(len(parts), chunks.shape[2]),
                dtype=chunks.dtype,
                chunks=chunks.shape[1:],
                compressors=ZstdCodec(level=_ZSTD_LEVEL),
            )
            shapes = [part.shape for part in parts]
            layout[name] = {"dtype": chunks.dtype.str, "chunks": chunks.shape[1:], "shapes": shapes}
        # The nonce gives every batch its own name, so a retried task never rewrites a live file.
        attributes = {"keys": list(items), "layout": layout, "nonce": uuid.uuid4().hex}
        group = json.loads(metadata.pop("zarr.json").to_bytes())
        archive.writestr("zarr.json", json.dumps(group | {"attributes": attributes}))
        for path, content in metadata.items():
            archive.writestr(path, content.to_bytes())
    return packed.getvalue()


def _chunks(parts: Sequence[np.ndarray]) -> np.ndarray:
    """(chunks, rows, values), with a row for each part."""
    dtype, width = parts[0].dtype.newbyteorder("<"), max(1, *(part.size for part in parts))
    rows = min(len(parts), max(1, _CHUNK_BYTES // (width * dtype.itemsize)))
    chunks = np.zeros((math.ceil(len(parts) / rows), rows, width), dtype)
    for row, part in zip(chunks.reshape(-1, width), parts, strict=False):
        np.copyto(row[: part.size], part.ravel(), casting="equiv")
    return chunks


class _Batch:
    """A batch's table of contents. It keeps no file open."""

    def __init__(self, folder: BatchFolder, name: str) -> None:
        self._folder, self._name = folder, name
        tail = folder.read(name, -_TAIL_BYTES)
        try:
            # zipfile counts offsets from the start of the bytes given, so ours count from the end.
            with zipfile.ZipFile(io.BytesIO(tail)) as archive:
                self._members = {
                    info.filename: (info.header_offset - len(tail), info.file_size, info.CRC)
                    for info in archive.infolist()
                }
        except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
            raise DamagedBatch(name, f"its directory cannot be read ({error})") from error
        attributes = json.loads(self._member("zarr.json"))["attributes"]
        self._rows = {key: row for row, key in enumerate(attributes["keys"])}
        self.layout = attributes["layout"]

    def _member(self, path: str) -> bytes:
        if path in self._members:
            header, size, checksum = self._members[path]
            label, start = path.encode(), header + _ZIP_HEADER_BYTES
            found = self._folder.read(self._name, start, start + len(label) + size)
            if found.startswith(label) and zlib.crc32(found[len(label) :]) == checksum:
                return found[len(label) :]
        raise DamagedBatch(self._name, f"{path} fails its checksum")

    def array(self, key: str, name: str) -> np.ndarray:
        if key not in self._rows:
            raise DamagedBatch(self._name, "it holds other images")
        row, layout = self._rows[key], self.layout[name]
        chunk, row_in_chunk = divmod(row, layout["chunks"][0])
        raw = Zstd().decode(self._member(f"{name}/c/{chunk}/0"))
        table = np.frombuffer(raw, layout["dtype"]).reshape(layout["chunks"])
        shape = layout["shapes"][row]
        return table[row_in_chunk, : math.prod(shape)].reshape(shape).copy()


# About 80 KB each. This many hold two classes of ImageNet.
_open = lru_cache(maxsize=96)(_Batch)


def unpack(
    folder: BatchFolder, batch: str, key: str, names: Iterable[str] | None = None
) -> dict[str, np.ndarray]:
    """One item's arrays, or those named. Only their own chunks are read, and each is checked."""
    opened = _open(folder, batch)
    return {name: opened.array(key, name) for name in (opened.layout if names is None else names)}
