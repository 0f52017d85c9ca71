"""The list that an export left beside its masks."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cosegd.corrections.given import Receipt
from cosegd.errors import UsageError
from cosegd.export.listing import WrittenMask, written_masks
from cosegd.markers import EXPORT_LIST

OWN_FORMAT = "corrections"
_FORMATS = ("png", "instances", "coco", OWN_FORMAT)


@dataclass(frozen=True)
class ExportList:
    """Empty where there is none."""

    header: dict[str, Any] = field(default_factory=dict)
    masks: list[tuple[str, WrittenMask]] = field(default_factory=list)  # each with its file

    @property
    def all_drawn(self) -> bool:
        """An export of nothing but people's masks is a backup, to be taken whole."""
        filters = self.header.get("filters") or {}
        return self.header.get("format") == OWN_FORMAT or filters.get("corrected") is True

    def receipt(self, mask: WrittenMask) -> Receipt:
        return Receipt(mask.digest, mask.instances, bool(self.header.get("polygons")))


def export_list(folder: Path, only: str | None = None) -> ExportList:
    """With `only`, an export in another format merely shares the folder."""
    file = folder / EXPORT_LIST
    if not file.is_file():
        return ExportList()
    try:
        with open(file, "rb") as lines:
            header = dict(json.loads(lines.readline()))
        masks = list(written_masks(folder))
    except (ValueError, TypeError, KeyError):
        raise UsageError(f"{file} is damaged: remove it to go on without it") from None
    if only not in (None, header.get("format")):
        return ExportList()
    if header.get("format") not in _FORMATS:
        raise UsageError(
            f"{folder} holds an export in the format {header.get('format')}. Masks come back "
            "from the formats png, instances and coco"
        )
    return ExportList(header, masks)
