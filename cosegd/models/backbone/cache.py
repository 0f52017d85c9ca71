"""Built graphs, kept in a per-user folder under names that come from their content."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock

from cosegd.errors import CosegdError
from cosegd.image.picture import Picture
from cosegd.models.backbone.tokens import Precision, Tokens, tokens_of
from cosegd.models.weights import (
    CACHE_VARIABLE,
    PINS,
    Weights,
    cache_folder,
    checksum,
    obtain,
    pinned_checksum,
)

GRAPH_VERSION = 5  # raise it with any change to what `graph.build` makes


@dataclass(frozen=True)
class Backbone:
    graph: Path
    weights: str  # their SHA-256
    source: str | os.PathLike[str] = field(compare=False)  # where they came from

    def tokens(self, pictures: Iterable[Picture], count: int) -> Iterator[Tokens]:
        """Each picture's, on a grid of about `count` patches."""
        return (tokens_of(self.graph, picture, count) for picture in pictures)


def prepare(source: str | os.PathLike[str], precision: Precision = "int8") -> Backbone:
    """Find the graph of these weights, or make it. A damaged one is made again.

    Only a model that is known to bear int8 is quantised, since it turns others' tokens into noise.
    """
    folder = cache_folder()
    sha256, weights = pinned_checksum(source), None
    if sha256 is None:
        weights = obtain(source)
        sha256 = weights.sha256
    if not any(pin.sha256 == sha256 and pin.bears_int8 for pin in PINS.values()):
        precision = "float32"
    stem = f"dinov2-{sha256[:16]}-v{GRAPH_VERSION}-{precision}"
    if graph := _intact(folder, stem):  # before the lock, so that a read-only cache serves
        return Backbone(graph, sha256, source)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / f"{sha256[:16]}.lock"):
            if not (graph := _intact(folder, stem)):
                data = _serialised(weights or obtain(source), precision)
                partial = folder / f"{stem}.part"
                partial.write_bytes(data)
                digest = hashlib.sha256(data).hexdigest()
                graph = partial.replace(folder / f"{stem}-{digest[:16]}.onnx")
    except OSError as error:
        raise CosegdError(
            f"cannot write the model to {folder} ({error.strerror}); "
            f"set {CACHE_VARIABLE} to a folder that can be written"
        ) from None
    return Backbone(graph, sha256, source)


def _intact(folder: Path, stem: str) -> Path | None:
    graphs = sorted(folder.glob(f"{stem}-{'[0-9a-f]' * 16}.onnx"))
    return next((file for file in graphs if file.stem.endswith(checksum(file)[:16])), None)


def _serialised(weights: Weights, precision: Precision) -> bytes:
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    from cosegd.models.backbone.graph import build

    try:
        # A classifier's checkpoint holds the same tensors under a prefix.
        tensors = {
            name.split(".", 1)[1] if name.startswith("dinov2") else name: tensor.astype("float32")
            for name, tensor in load_file(weights.tensors).items()
        }
        model = build(tensors, weights.heads, weights.epsilon, precision)
    except (SafetensorError, KeyError, ValueError, TypeError) as error:
        raise CosegdError(f"{weights.tensors} is damaged or is not DINOv2: {error!r}") from None
    return model.SerializeToString()
