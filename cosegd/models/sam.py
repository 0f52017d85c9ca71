"""SAM 2.1 tiny (Ravi et al. 2024), run by `transformers`: encode an image, then prompt it.

PyTorch is imported only when an image is first encoded, so a driver never loads it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import Any, Literal, NamedTuple

import cv2
import numpy as np
from PIL import Image

from cosegd.errors import CosegdError
from cosegd.models import device
from cosegd.models.copies import cached_copy, on_this_worker
from cosegd.models.device import Device
from cosegd.models.device import is_installed as is_installed
from cosegd.models.weights import PINS, SAM, TENSORS, Source, sam_folder

Point = tuple[float, float]  # x and y, in pixels from the image's top left corner
Box = tuple[float, float, float, float]  # left, top, right and bottom

SHA256 = PINS[SAM].sha256
CELL = 4  # pixels of the square that SAM sees, to a cell of its answers
LEVELS = 4  # to a logit. Answers are rounded up to bytes, so that little has to leave a GPU.
_PROMPTS_AT_ONCE = 4  # on a CPU, more of them fall out of the cache


@dataclass(frozen=True)
class Prompt:
    """One question: the object in this box, with these points on it and those off it."""

    box: Box | None = None
    inside: Sequence[Point] = ()
    outside: Sequence[Point] = ()
    hint: np.ndarray | None = None  # a rough mask to improve on, in levels like an answer's

    def labelled(self) -> list[tuple[float, float, int]]:
        """SAM takes a box as two points with labels of their own."""
        corners = [(*self.box[:2], 2), (*self.box[2:], 3)] if self.box else []
        return [*corners, *((*p, 1) for p in self.inside), *((*p, 0) for p in self.outside)]


class Answers(NamedTuple):
    levels: np.ndarray  # (prompts, masks, side / 4, side / 4) int8 over the image; positive inside
    ratings: np.ndarray  # (prompts, masks): the overlap with the truth that SAM expects of each


class Batches(NamedTuple):
    """A GPU gives the same bits only in batches of one shape, so short ones are padded to these."""

    images: int
    prompts: int


@dataclass(frozen=True)
class Sam:
    """The model, small enough to travel with a task. Each process loads it once."""

    file: Path
    side: int  # images are stretched to this square: a multiple of 32, cheapest if of 224
    device: Device = "cpu"
    batches: Batches | None = None  # with none, no two images share a call

    def encode(self, rgb: np.ndarray) -> "Encoded":
        """`rgb` is (rows, columns, 3) uint8, of any size. Prompts are in its pixels."""
        return next(self.encode_all([rgb]))

    def encode_all(self, images: Iterable[np.ndarray]) -> Iterator["Encoded"]:
        remaining, batch = iter(images), self.batches.images if self.batches else 1
        while some := list(islice(remaining, batch)):
            squares = np.zeros((batch, self.side, self.side, 3), np.uint8)
            for row, rgb in zip(squares, some, strict=False):
                row[:] = rgb if rgb.shape == row.shape else _stretched(rgb, self.side)
            model = loaded(self)
            with device.running(self.device):
                scales = model.get_image_embeddings(device.normalised(squares, self.device))
            for k, rgb in enumerate(some):
                yield Encoded(self, [scale[k : k + 1] for scale in scales], rgb.shape[:2])

    def answer_all(
        self, questions: Iterable[tuple["Encoded", Sequence[Prompt]]], masks: Literal[1, 3] = 3
    ) -> list[Answers]:
        """Each image's answers to its own prompts, of which it may have none."""
        cells, answers, alike = (self.side // CELL,) * 2, list[Answers](), defaultdict(list)
        for image, (encoded, prompts) in enumerate(questions):
            shape = len(prompts), masks
            answers.append(Answers(np.empty(shape + cells, "i1"), np.empty(shape, "f4")))
            for k, prompt in enumerate(prompts):
                form = len(prompt.labelled()), prompt.hint is None, None if self.batches else image
                alike[form].append((answers[-1], k, (encoded, prompt)))
        step = self.batches.prompts if self.batches else _PROMPTS_AT_ONCE
        for places in alike.values():
            for some in (places[start : start + step] for start in range(0, len(places), step)):
                found = self._decoded([asked for *_, asked in some], masks)
                for (its, k, _), levels, ratings in zip(some, *found, strict=True):
                    its.levels[k], its.ratings[k] = levels, ratings
        return answers

    def _decoded(self, asked: list[tuple["Encoded", Prompt]], masks: int) -> Answers:
        """The prompts have one form. They run as a batch of images, so that each has its hint."""
        import torch

        model, count = loaded(self), len(asked)
        asked = asked + asked[-1:] * (self.batches.prompts - count if self.batches else 0)
        points = np.array([[prompt.labelled()] for _, prompt in asked], np.float32)
        sizes = np.array([[[encoded.shape[::-1]]] for encoded, _ in asked], np.float32)
        places = points[..., :2] * self.side / sizes - 0.5  # the prompt encoder adds half a pixel
        hints = [[prompt.hint] for _, prompt in asked if prompt.hint is not None]
        tensor = partial(torch.as_tensor, device=self.device)
        with device.running(self.device):
            scales = zip(*(encoded.features for encoded, _ in asked), strict=True)
            *fine, image = map(torch.cat, scales)
            sparse, dense = model.prompt_encoder(
                input_points=tensor(places),
                input_labels=tensor(points[..., 2].astype(np.int64)),
                input_boxes=None,
                input_masks=as_logits(tensor(np.array(hints))) if hints else None,
            )
            positions = model.get_image_wide_positional_embeddings().to(image)
            logits, ratings, *_ = model.mask_decoder(
                image_embeddings=image,
                image_positional_embeddings=positions.expand_as(image),
                sparse_prompt_embeddings=sparse.to(image),
                dense_prompt_embeddings=dense.to(image),
                multimask_output=masks > 1,
                high_resolution_features=fine,
            )
            found = device.finite(logits[:count, 0]).mul(LEVELS).ceil().clamp(-127, 127).char()
            return Answers(*device.fetched(found, device.finite(ratings[:count, 0]).float()))


def as_logits(levels: Any) -> Any:
    """For an array or a tensor."""
    return (levels - 0.5) / LEVELS


@dataclass(frozen=True)
class Encoded:
    """An image that is ready for any number of prompts."""

    sam: Sam
    features: Sequence[Any]  # tensors at a 4th, an 8th and a 16th of the side
    shape: tuple[int, ...]  # of the image

    def mask(self, prompt: Prompt) -> np.ndarray:
        """The answer that SAM rates highest: boolean, at the image's size."""
        (levels,), (ratings,) = self.answer([prompt])
        return cv2.resize(as_logits(levels[ratings.argmax()]), self.shape[::-1]) > 0

    def answer(self, prompts: Sequence[Prompt], masks: Literal[1, 3] = 3) -> Answers:
        """A point may mean a whole, a part or a part of that, so it takes three masks to answer."""
        return self.sam.answer_all([(self, prompts)], masks)[0]


def _stretched(rgb: np.ndarray, side: int) -> np.ndarray:
    return np.asarray(Image.fromarray(rgb).resize((side, side), Image.Resampling.BILINEAR))


def prepare(weights: Source | None = None, side: int = 672) -> Sam:
    """Check that SAM can run, and get its weights. `weights` is the user's `--weights`."""
    if not is_installed():
        raise CosegdError(f"SAM needs PyTorch and transformers: {device.INSTALL}")
    return Sam(cached_copy("sam2", SHA256, lambda: sam_folder(weights) / TENSORS), side)


def loaded(sam: Sam) -> Any:
    """The `Sam2Model` itself."""
    with device.LOADING:
        return _loaded(sam)


@lru_cache(maxsize=2)
def _loaded(sam: Sam) -> Any:
    with device.loading(sam.device):
        return _built(sam)


def _built(sam: Sam) -> Any:
    import torch
    from safetensors.torch import load_file
    from transformers import Sam2Config, Sam2Model

    config: Any = Sam2Config()  # the tiny model's
    config.prompt_encoder_config.image_size = sam.side
    config.vision_config.backbone_feature_sizes = [[sam.side // k] * 2 for k in (4, 8, 16)]
    with torch.device("meta"):
        model: Any = Sam2Model(config)
    # The file also holds the parts that follow objects through a video.
    tensors, dtype = load_file(on_this_worker(sam.file)), _precision(sam.device)
    exact = ("prompt_encoder.", "shared_image_embedding.")  # positions need more than 16 bits
    model.load_state_dict(
        {
            name: tensors[name].to(sam.device, None if name.startswith(exact) else dtype, copy=True)
            for name in model.state_dict()
        },
        assign=True,
    )
    return model.eval()


def _precision(device: Device) -> Any:
    """bfloat16 doubles the speed of a processor that has it, and is far slower on any other."""
    import torch

    if device == "cuda":
        return torch.float16
    return torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else torch.float32
