"""The regions that a click or a box stands for: from the image's hierarchy, or from SAM."""

from collections import OrderedDict
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from threading import Lock

import cv2
import numpy as np

from cosegd.errors import CosegdError
from cosegd.image.pieces import without_specks
from cosegd.methods.common.hierarchy import Hierarchy
from cosegd.models import sam
from cosegd.models.weights import CONFIG, PINS, SAM, TENSORS, folder_for
from cosegd.results.result import Result
from cosegd.review import editing
from cosegd.review.editing import Box, Point

_WORKING_SIDE = 1024
_KEPT_OPEN = 6


def has_sam_weights(weights: str | None) -> bool:
    """Whether SAM would start with no download."""
    from huggingface_hub import try_to_load_from_cache

    if weights and folder_for(SAM, weights).is_dir():
        return True
    cached = (
        try_to_load_from_cache(SAM, n, revision=PINS[SAM].revision) for n in (CONFIG, TENSORS)
    )
    return all(isinstance(file, str) for file in cached)


@dataclass
class OpenImage:
    rgb: np.ndarray  # at the working size, which regions have too
    scale: float  # of that, against the image's own
    trouble: str | None  # why there is no photograph
    hierarchy: Hierarchy | None
    encoding: Future[sam.Encoded] | None = None


class Proposer:
    """Keeps the last few images ready. SAM encodes one at a time, and only when it is asked."""

    def __init__(self, model: sam.Sam | None) -> None:
        self.model = model
        self._encoder = ThreadPoolExecutor(1)
        self._open: OrderedDict[tuple[str, str], OpenImage] = OrderedDict()
        self._lock = Lock()

    def open(self, result: Result) -> OpenImage:
        key = result.hash, result.settings.describe_key
        with self._lock:
            found = self._open.pop(key, None)
            self._open[key] = found = found if found and not found.trouble else _prepared(result)
            while len(self._open) > _KEPT_OPEN:
                self._open.popitem(last=False)
        return found

    def encoded(self, image: OpenImage) -> sam.Encoded:
        if self.model is None or image.trouble:
            raise CosegdError(f"SAM cannot be used: {image.trouble or 'it is off'}")
        with self._lock:
            if image.encoding is None or image.encoding.cancelled():
                # Whoever pages quickly must not wait for the images that they passed.
                for other in self._open.values():
                    if other.encoding:
                        other.encoding.cancel()
                image.encoding = self._encoder.submit(self.model.encode, image.rgb)
            encoding = image.encoding
        return encoding.result()

    def region(self, result: Result, tool: str, size: int, place: Point | Box) -> np.ndarray:
        """`place` is in the image's own pixels."""
        image = self.open(result)
        shape = image.rgb.shape[:2]
        x, y, *corner = (image.scale * each for each in place)
        box = (x, y, corner[0], corner[1]) if corner else None
        if tool == "sam":
            prompt = sam.Prompt(box) if box else sam.Prompt(inside=[(x, y)])
            logits = _chosen(self.encoded(image).answer([prompt]), size)
            found = without_specks(cv2.resize(logits, shape[::-1]) > 0)
            return ~without_specks(~found) if found.any() else found  # and without pinholes
        if image.hierarchy is None:
            raise CosegdError(f"only the brush works here, since {image.trouble}")
        if box:
            return editing.regions_within(image.hierarchy, editing.rectangle(box, shape), size)
        return editing.region_at(image.hierarchy, (x, y), size, shape)

    def close(self) -> None:
        self._encoder.shutdown(wait=False, cancel_futures=True)


def _prepared(result: Result) -> OpenImage:
    rgb, trouble = result.preview(_WORKING_SIDE)
    try:
        hierarchy: Hierarchy | None = result.hierarchy
    except (CosegdError, KeyError, OSError):  # pruned, out of reach, or a recipe without one
        hierarchy = None if trouble else editing.hierarchy_of(rgb)
    return OpenImage(rgb, max(rgb.shape[:2]) / max(result.height, result.width), trouble, hierarchy)


def _chosen(answers: sam.Answers, size: int) -> np.ndarray:
    """SAM offers three masks. The middle size is the one that it rates highest."""
    (levels,), (ratings,) = answers
    small, middling, large = (levels > 0).sum(axis=(1, 2)).argsort()
    return sam.as_logits(levels[[small, middling, ratings.argmax(), large, large][size]])
