"""Looking into an export's folder."""

import json

import numpy as np
from PIL import Image

from cosegd.markers import EXPORT_LIST


def files(folder):
    found = (path for path in folder.rglob("*") if path.is_file() and path.name != EXPORT_LIST)
    return sorted(path.relative_to(folder).as_posix() for path in found)


def listed(folder):
    return [json.loads(line) for line in (folder / EXPORT_LIST).read_text().splitlines()]


def pixels(file):
    return np.array(Image.open(file))
