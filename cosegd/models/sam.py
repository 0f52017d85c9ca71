"""SAM 2.1 tiny (Ravi et al. 2024), run by `transformers`: encode an image, then prompt it.

PyTorch is imported only when an image is first encoded, so a driver never loads it.
"""

import shutil
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any, Literal, NamedTuple

import cv2
import numpy as np
from filelock import FileLock
from PIL import Image

from cosegd.errors import CosegdError
from cosegd.models.delivery import locate
from cosegd.models.weights import (
    CACHE_VARIABLE,
    PINS,
    SAM,
    TENSORS,
    Source,
    cache_folder,
    checksum,
    sam_folder,
)

Device = Literal["cpu", "cuda"]
Point = tuple[float, float]  # x and y, in pixels from the image's top left corner
Box = tuple[float, float, float, float]  # left, top, right and bottom

SHA256 = PINS[SAM].sha256
CELL = 4  # pixels of the square that SAM sees, to a cell of its answers
_MEAN = np.array([0.485, 0.456, 0.406], np.float32) * 255
_SPREAD = np.array([0.229, 0.224, 0.225], np.float32) * 255
_PROMPTS_AT_ONCE = {"cpu": 4, "cuda": 64}  # on a CPU, more of them fall out of the cache
_LOADING = threading.Lock()


@dataclass(frozen=True)
class Prompt:
    """One question: the object in this box, with these points on it and those off it."""

    box: Box | None = None
    inside: Sequence[Point] = ()
    outside: Sequence[Point] = ()
    hint: np.ndarray | None = None  # a rough mask to improve on, as logits like an answer's

    def labelled(self) -> list[tuple[float, float, int]]:
        """SAM takes a box as two points with labels of their own."""
        corners = [(*self.box[:2], 2), (*self.box[2:], 3)] if self.box else []
        return [*corners, *((*p, 1) for p in self.inside), *((*p, 0) for p in self.outside)]


class Answers(NamedTuple):
    logits: np.ndarray  # (prompts, masks, side / 4, side / 4) over the image; positive inside
    ratings: (
        np.ndarray
    )  # (prompts, masks): the overlap with the truth that SAM expects of each mask


@dataclass(frozen=True)
class Sam:
    """The model, small enough to travel with a task. Each process loads it once."""

    file: Path
    side: int  # images are stretched to this square: a multiple of 32, cheapest if of 224
    device: Device = "cpu"

    def encode(self, rgb: np.ndarray) -> "Encoded":
        """`rgb` is (rows, columns, 3) uint8, of any size. Prompts are in its pixels."""
        return next(self.encode_all([rgb]))

    def encode_all(self, images: Iterable[np.ndarray], batch: int = 1) -> Iterator["Encoded"]:
        """Encode `batch` images at a time.

        A short batch is padded, because a GPU gives the same bits only in batches of one shape.
        """
        remaining = iter(images)
        while some := list(islice(remaining, batch)):
            pixels = np.zeros((batch, self.side, self.side, 3), np.float32)
            for row, rgb in zip(pixels, some, strict=False):
                square = Image.fromarray(rgb).resize(row.shape[:2], Image.Resampling.BILINEAR)
                row[:] = (np.asarray(square) - _MEAN) / _SPREAD
            levels = self._features(pixels)
            for k, rgb in enumerate(some):
                yield Encoded(self, [level[k : k + 1] for level in levels], rgb.shape[:2])

    def answer_all(
        self, questions: Iterable[tuple["Encoded", Sequence[Prompt]]], masks: Literal[1, 3] = 3
    ) -> Iterator[Answers]:
        """Each image's answers to its own prompts, of which it may have none."""
        return (encoded.answer(prompts, masks) for encoded, prompts in questions)

    def _features(self, pixels: np.ndarray) -> list[Any]:
        model = loaded(self)
        import torch

        with torch.inference_mode():
            batch = torch.from_numpy(pixels).to(self.device).permute(0, 3, 1, 2)
            return list(model.get_image_embeddings(batch))


@dataclass(frozen=True)
class Encoded:
    """An image that is ready for any number of prompts."""

    sam: Sam
    features: Sequence[Any]  # tensors at a 4th, an 8th and a 16th of the side
    shape: tuple[int, ...]  # of the image

    def mask(self, prompt: Prompt) -> np.ndarray:
        """The answer that SAM rates highest: boolean, at the image's size."""
        (logits,), (ratings,) = self.answer([prompt])
        return cv2.resize(logits[ratings.argmax()], self.shape[::-1]) > 0

    def answer(self, prompts: Sequence[Prompt], masks: Literal[1, 3] = 3) -> Answers:
        """A point may mean a whole, a part or a part of that, so it takes three masks to answer."""
        cells = self.sam.side // CELL
        logits = np.empty((len(prompts), masks, cells, cells), np.float32)
        ratings = np.empty((len(prompts), masks), np.float32)
        forms = [(len(prompt.labelled()), prompt.hint is None) for prompt in prompts]
        step = _PROMPTS_AT_ONCE[self.sam.device]
        for form in set(forms):
            alike = [k for k, other in enumerate(forms) if other == form]
            for start in range(0, len(alike), step):
                some = alike[start : start + step]
                logits[some], ratings[some] = self._decoded([prompts[k] for k in some], masks)
        return Answers(logits, ratings)

    def _decoded(self, prompts: Sequence[Prompt], masks: int) -> tuple[np.ndarray, np.ndarray]:
        """The prompts have one form. They run as a batch of images, so that each has its hint."""
        import torch

        model = loaded(self.sam)
        points = np.array([[prompt.labelled()] for prompt in prompts], np.float32)
        # The prompt encoder adds half a pixel.
        places = points[..., :2] * self.sam.side / np.array(self.shape[::-1], np.float32) - 0.5
        hints = [[prompt.hint] for prompt in prompts if prompt.hint is not None]
        *fine, image = (level.expand(len(prompts), -1, -1, -1) for level in self.features)
        tensor = partial(torch.tensor, device=image.device)
        with torch.inference_mode():
            sparse, dense = model.prompt_encoder(
                input_points=tensor(places),
                input_labels=tensor(points[..., 2]).long(),
                input_boxes=None,
                input_masks=tensor(np.array(hints, np.float32)) if hints else None,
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
        return logits[:, 0].float().cpu().numpy(), ratings[:, 0].float().cpu().numpy()


def is_installed() -> bool:
    return all(find_spec(name) for name in ("torch", "transformers"))


def prepare(weights: Source | None = None, side: int = 672, device: Device = "cpu") -> Sam:
    """Check that SAM can run, and get its weights. `weights` is the user's `--weights`."""
    _require_libraries()
    file = cache_folder() / f"sam2-{SHA256[:16]}.safetensors"
    if not _is_intact(file):  # before the lock, so that a read-only cache serves
        source = sam_folder(weights) / TENSORS
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(file.with_suffix(".lock")):
                if not _is_intact(file):
                    shutil.copyfile(source, file.with_suffix(".part")).replace(file)
        except OSError as error:
            raise CosegdError(
                f"cannot write the model to {file.parent} ({error.strerror}); "
                f"set {CACHE_VARIABLE} to a folder that can be written"
            ) from None
    return Sam(file, side, device)


def _is_intact(file: Path) -> bool:
    return file.is_file() and checksum(file) == SHA256


def _require_libraries() -> None:
    if not is_installed():
        raise CosegdError("SAM needs PyTorch and transformers: pip install 'cosegd[torch]'")


def loaded(sam: Sam) -> Any:
    """The `Sam2Model` itself."""
    with _LOADING:
        return _loaded(sam)


@lru_cache(maxsize=2)
def _loaded(sam: Sam) -> Any:
    _require_libraries()  # a remote worker may lack what its driver has
    import torch
    from safetensors.torch import load_file
    from transformers import Sam2Config, Sam2Model

    if not (file := locate(sam.file)).exists():
        raise CosegdError(f"the model {file} is gone; the same command makes it again")
    if sam.device == "cuda" and not torch.cuda.is_available():
        raise CosegdError("PyTorch finds no CUDA device")
    torch.set_num_threads(1)  # so that sums come in one order whatever the machine's size
    config: Any = Sam2Config()  # the tiny model's
    config.prompt_encoder_config.image_size = sam.side
    config.vision_config.backbone_feature_sizes = [[sam.side // k] * 2 for k in (4, 8, 16)]
    with torch.device("meta"):
        model: Any = Sam2Model(config)
    # The file also holds the parts that follow objects through a video.
    tensors, dtype = load_file(file), _precision(sam.device)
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
