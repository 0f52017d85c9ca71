"""How many images a job has taken through each stage over time, and so how long it has left."""

from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

_MOST_SAMPLES = 240
_RECENT_SECONDS = 900  # longer than a class takes, since its stages come in turns


class Sample(NamedTuple):
    seconds: float
    computed: Mapping[str, int]  # so far, by stage


@dataclass
class Timeline:
    """Its samples are evenly spread, and no more after a week than after five minutes."""

    samples: list[Sample] = field(default_factory=list)  # the last is always the latest
    _spacing: float = 1
    _firsts: dict[str, Sample] = field(default_factory=dict)  # each stage's first with a result

    def add(self, seconds: float, computed: Mapping[str, int]) -> None:
        samples, sample = self.samples, Sample(seconds, dict(computed))
        if samples[1:] and samples[-1].seconds - samples[-2].seconds < self._spacing:
            samples.pop()
        if len(samples) == _MOST_SAMPLES:
            del samples[1::2]
            self._spacing *= 2
        samples.append(sample)
        self._firsts = {stage: sample for stage in computed if computed[stage]} | self._firsts

    def rate(self, stage: str) -> float | None:
        """Images a second, of late. None until the stage has given results twice."""
        if (since := self._firsts.get(stage)) is None:
            return None
        now = self.samples[-1]
        older = bisect_right(self.samples, now.seconds - _RECENT_SECONDS, key=lambda s: s.seconds)
        if older and self.samples[older - 1].seconds > since.seconds:
            since = self.samples[older - 1]
        images = now.computed[stage] - since.computed[stage]
        return images / (now.seconds - since.seconds) if images else None

    def seconds_left(self, left: Mapping[str, int]) -> tuple[float | None, bool]:
        """What the slowest stage needs, and whether a stage of unknown rate is still to come."""
        rates = {stage: self.rate(stage) for stage in left if left[stage] > 0}
        known = [left[stage] / rate for stage, rate in rates.items() if rate]
        return max(known, default=None if rates else 0), len(known) < len(rates)
