"""The backbone as `transformers`' own DINOv2, in batches. A driver never imports PyTorch for it.

A GPU gives an image the same bits only in batches of one shape. So every batch has the same number
of images, and every image the same number of tokens whatever its grid. Attention ignores the
padding.
"""

import copy
import json
import math
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cosegd.errors import CosegdError
from cosegd.image.picture import Picture
from cosegd.models import device
from cosegd.models.backbone.cache import Backbone
from cosegd.models.backbone.tokens import PATCH, Tokens, grid_for
from cosegd.models.copies import cached_copy, on_this_worker
from cosegd.models.device import Device
from cosegd.models.weights import CONFIG, obtain

_ALIGNMENT = 16  # of a sequence's length, for the fused attention kernels
_call = threading.local()  # the mask that attention uses, and its latest queries and keys


class _Network(NamedTuple):
    model: Any
    embeddings: Any  # a copy of the model's, in float32 on the CPU
    leading: Any  # the class token and the registers, as the encoder takes them


@dataclass(frozen=True)
class TorchBackbone(Backbone):
    file: Path
    config: str  # JSON
    device: Device
    batch: int

    @classmethod
    def of(cls, backbone: Backbone, device: Device, batch: int) -> "TorchBackbone":
        weights = obtain(backbone.source)
        if weights.sha256 != backbone.weights:
            raise CosegdError(f"{weights.tensors} changed while the job was starting")
        file = cached_copy("dinov2", weights.sha256, lambda: weights.tensors)
        config = json.dumps(json.loads(weights.tensors.with_name(CONFIG).read_bytes()))
        return cls(backbone.graph, backbone.weights, backbone.source, file, config, device, batch)

    def tokens(self, pictures: Iterable[Picture], count: int) -> Iterator[Tokens]:
        remaining = iter(pictures)
        while some := [_patches(each, count) for each in islice(remaining, self.batch)]:
            yield from self._forward(some, count)

    def _forward(self, images: Sequence[np.ndarray], count: int) -> list[Tokens]:
        with device.LOADING:
            network = _loaded(self)
        import torch

        leading, grids = network.leading.shape[1], [image.shape[:2] for image in images]
        most = count + math.isqrt(count) + 1  # that `grid_for` can give
        room = math.ceil((leading + most) / _ALIGNMENT) * _ALIGNMENT - leading
        grids += grids[-1:] * (self.batch - len(images))
        strips = np.zeros((self.batch, room, PATCH, PATCH, 3), np.uint8)
        for strip, image in zip(strips, images, strict=False):
            strip[: math.prod(image.shape[:2])].reshape(image.shape)[:] = image
        ends = np.array([leading + rows * columns for rows, columns in grids])
        with device.running(self.device):
            # Each image goes in as one column of patches.
            pixels = device.normalised(strips.reshape(self.batch, -1, PATCH, 3), self.device)
            x = network.model.embeddings.patch_embeddings(pixels.to(network.leading.dtype))
            x = x + torch.stack([_positions(self, grid, room) for grid in grids])
            x = torch.cat([network.leading.expand(self.batch, -1, -1), x], dim=1)
            real = torch.from_numpy(np.arange(leading + room) < ends[:, None]).to(self.device)
            outputs = _encoded(network.model, x, real[:, None, None])
            wanted = (device.finite(each[: len(images)]).float() for each in outputs)
            last, middle, attention = device.fetched(*wanted)
        return [
            Tokens(
                last[k, leading:end].reshape(*grid, -1),
                middle[k, leading:end].reshape(*grid, -1),
                last[k, 0],
                attention[k, :, leading:end].reshape(-1, *grid),
            )
            for k, grid, end in zip(range(len(images)), grids, ends, strict=False)
        ]


def _patches(picture: Picture, count: int) -> np.ndarray:
    """(rows, columns, 14, 14, 3)."""
    rows, columns = grid_for(picture.shape, count)
    rgb = picture.resized(rows * PATCH, columns * PATCH)
    return rgb.reshape(rows, PATCH, columns, PATCH, 3).swapaxes(1, 2)


def _encoded(model: Any, x: Any, mask: Any) -> tuple[Any, Any, Any]:
    """The last layer's tokens, the middle one's, and the class token's attention in the last."""
    _call.mask, layers = mask, model.encoder.layer
    for index, layer in enumerate(layers):
        if index == len(layers) // 2:
            middle = x
        x = layer(x)
    # A fused kernel keeps no attention map, so the one row that is wanted is made again.
    query, keys = vars(_call).pop("latest")
    logits = query[:, :, :1].float() @ keys.float().mT * query.shape[-1] ** -0.5
    return model.layernorm(x), middle, logits.masked_fill(~mask, -math.inf).softmax(-1)[:, :, 0]


def _attention(module: Any, query: Any, key: Any, value: Any, *_: Any, **__: Any) -> Any:
    """For `AttentionInterface`, since not every release's DINOv2 takes a mask itself."""
    from torch.nn.functional import scaled_dot_product_attention

    _call.latest = query, key
    mixed = scaled_dot_product_attention(query, key, value, attn_mask=_call.mask)
    return mixed.transpose(1, 2).contiguous(), None


@lru_cache(maxsize=128)
def _positions(backbone: TorchBackbone, grid: tuple[int, int], room: int) -> Any:
    import torch

    network, (rows, columns) = _loaded(backbone), grid
    tokens = torch.empty(1, 1 + rows * columns, network.leading.shape[-1])
    table = network.embeddings.interpolate_pos_encoding(tokens, rows * PATCH, columns * PATCH)
    padded = torch.nn.functional.pad(table[0, 1:], (0, 0, 0, room - rows * columns))
    return padded.to(network.leading)


@lru_cache(maxsize=2)
def _loaded(backbone: TorchBackbone) -> _Network:
    with device.loading(backbone.device):
        import torch
        import transformers
        from safetensors.torch import load_file

        transformers.logging.disable_progress_bar()
        transformers.AttentionInterface.register("cosegd", _attention)
        config = transformers.AutoConfig.for_model(**json.loads(backbone.config))
        kind: Any = transformers.MODEL_MAPPING[type(config)]
        model = kind.from_pretrained(
            None,
            config=config,
            state_dict=load_file(on_this_worker(backbone.file)),
            attn_implementation="cosegd",
            dtype=torch.float32,
        ).requires_grad_(False)
        embeddings = copy.deepcopy(model.embeddings)
        leading = embeddings(torch.zeros(1, 3, PATCH, PATCH))[:, :-1]
        place = backbone.device, _precision(backbone.device)
        return _Network(model.to(*place), embeddings, leading.to(*place))


def _precision(device: Device) -> Any:
    import torch

    return torch.float16 if device == "cuda" else torch.float32
