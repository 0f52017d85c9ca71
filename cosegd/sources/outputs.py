"""Telling cosegd's own output on a disk from the photographs around it."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from cosegd.markers import AMONG_IMAGES, EXPORT_LIST, INDEX_FILE
from cosegd.sources.names import is_hidden, is_image


def _entries(folder: str) -> Iterator[dict[str, Any]]:
    """The lines of the folder's export list, if it has one. A killed export may cut the last."""
    with suppress(OSError), open(os.path.join(folder, EXPORT_LIST), "rb") as lines:
        for line in lines:
            with suppress(ValueError):
                if isinstance(entry := json.loads(line), dict):
                    yield entry


def shares_its_folder(folder: str) -> bool:
    """Whether the export there was made among images that are not its own."""
    return bool(next(_entries(folder), {}).get(AMONG_IMAGES))


def is_all_output(folder: str) -> bool:
    if os.path.lexists(os.path.join(folder, EXPORT_LIST)):
        return not shares_its_folder(folder)
    return os.path.lexists(os.path.join(folder, INDEX_FILE))


def first_image(top: Path) -> Path | None:
    """Any image below `top` that is not in a folder of output."""
    for parent, folders, files in os.walk(top):
        if image := next(filter(is_image, files), None):
            return Path(parent, image)
        shown = (name for name in folders if not is_hidden(name))
        folders[:] = [name for name in shown if not is_all_output(os.path.join(parent, name))]
    return None


def output_among_images(folder: str) -> frozenset[str]:
    """The paths of such an export's files, and of its list."""
    if not shares_its_folder(folder):
        return frozenset()
    names = (str(entry["file"]) for entry in _entries(folder) if "file" in entry)
    return frozenset(os.path.join(folder, *name.split("/")) for name in (EXPORT_LIST, *names))
