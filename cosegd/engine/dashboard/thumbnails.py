"""Small pictures of the latest masks. They are drawn only while someone is looking."""

import base64
import threading
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from cosegd.engine.statistics import Latest
from cosegd.errors import CosegdError
from cosegd.image.decoding import decode
from cosegd.image.drawing import encode_jpeg, overlay
from cosegd.sources.reading import read_bytes
from cosegd.store.maps import decode_map
from cosegd.text import printable

_SIDE = 240
_MOST_PIXELS = 50e6  # beyond this, a mask alone would take too much of the driver's memory
_REST = 20  # times the CPU that drawing took


def _drawn(latest: Latest) -> dict[str, Any]:
    facts, maps = latest.record
    rgb = decode(read_bytes(latest.locator), _SIDE).rgb
    values = decode_map(maps.get("mask") or min(maps.items())[1], facts["height"], facts["width"])
    return {
        "label": printable(latest.label),
        "present": facts["present"],
        "confidence": facts["confidence"],
        "jpeg": base64.b64encode(encode_jpeg(overlay(rgb, values), 80)).decode(),
    }


class Thumbnails:
    """It draws in a thread, so that a slow source never holds up the job."""

    def __init__(self) -> None:
        self._latest: Sequence[Latest] = ()
        self._fresh: deque[list[dict[str, Any]]] = deque(maxlen=1)
        self._thread = threading.Thread()

    def draw(self, latest: Sequence[Latest]) -> None:
        if latest != self._latest and not self._thread.is_alive():
            self._latest = latest
            self._thread = threading.Thread(target=self._draw, daemon=True)
            self._thread.start()

    def take(self) -> list[dict[str, Any]] | None:
        """The pictures, if there are new ones."""
        return self._fresh.pop() if self._fresh else None

    def _draw(self) -> None:
        started, pictures = time.thread_time(), []
        for latest in self._latest:
            if latest.record.columns["height"] * latest.record.columns["width"] <= _MOST_PIXELS:
                with suppress(CosegdError, OSError, MemoryError):  # the job itself reports these
                    pictures.append(_drawn(latest))
        self._fresh.append(pictures)
        time.sleep(_REST * (time.thread_time() - started))
