"""Progress on stderr: live bars on a terminal, a line now and then in a log or a notebook."""

import io
import sys
import time
from collections.abc import Sequence

from tqdm import tqdm

from cosegd.text import printable

_FORMAT = "{desc:8} {percentage:3.0f}%|{bar}| {n:,}/{total:,} [{rate_noinv_fmt}, {remaining} left]"
_LONGEST_SILENCE = 60


class Progress:
    def __init__(self, enabled: bool) -> None:
        self._enabled = enabled and sys.stderr is not None and not sys.stderr.closed
        self._live = self._enabled and sys.stderr.isatty()
        self._bars: dict[str, tqdm] = {}
        self._started = self._shown = time.monotonic()

    def say(self, message: str) -> None:
        if self._enabled:
            try:
                tqdm.write(printable(message), file=sys.stderr)
                sys.stderr.flush()
            except (OSError, ValueError):  # nobody listens any more, which is no reason to stop
                self._enabled = self._live = False

    def waiting(self, message: str) -> None:
        """Say what is taking a while, if it does."""
        if time.monotonic() - self._shown > _LONGEST_SILENCE / 6:
            self._shown = time.monotonic()
            self.say(message)

    def start(self, stages: Sequence[str], images: int) -> None:
        self._started = self._shown = time.monotonic()
        for stage in stages:
            self._bars[stage] = tqdm(
                desc=stage,
                total=images,
                unit=" images",
                bar_format=_FORMAT,
                smoothing=0,
                file=sys.stderr if self._live else io.StringIO(),
                mininterval=0.2 if self._live else float("inf"),
                ncols=None if self._live else 90,
            )

    def advance(self, stage: str, *, computed: int = 0, expected: int = 0) -> None:
        """Reused images lower what is expected, so the rate and the time left are of real work."""
        if (bar := self._bars.get(stage)) is not None:
            bar.total = max((bar.total or 0) + expected, bar.n + computed)
            bar.update(computed)

    def tick(self) -> None:
        now = time.monotonic()
        pause = 1 if self._live else min(5 + (now - self._started) / 10, _LONGEST_SILENCE)
        if now - self._shown >= pause:
            self._shown = now
            self._show()

    def _show(self) -> None:
        for bar in self._bars.values():
            if self._live:
                bar.refresh()
            elif bar.total:
                self.say(str(bar))

    def close(self) -> None:
        self._show()
        for bar in self._bars.values():
            bar.close()
        self._bars = {}
