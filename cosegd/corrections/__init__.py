"""People's masks and verdicts: taking them from files, listing them, and writing them out."""

from typing import Literal

IfUnsure = Literal["stop", "take", "skip"]
