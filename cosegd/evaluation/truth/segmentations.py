"""Human segmentations in Berkeley's formats: BSDS500's `.mat` and BSDS300's `.seg`."""

import zlib
from pathlib import Path

import numpy as np
from scipy import io

from cosegd.errors import CosegdError
from cosegd.evaluation.truth.boxes import read_limited
from cosegd.sources.tables import read_text

MAX_SEG_BYTES = 256 << 20


def read_segmentations(file: Path, shape: tuple[int, int]) -> list[np.ndarray]:
    """Label maps. It is an error if they are not of `shape`, the image's height and width."""
    try:
        if file.suffix.lower() == ".seg":
            return [_read_seg(file, shape)]
        found = _read_mat(file)
        for labels in found:
            _check_size(labels.shape, shape)
    except (ValueError, OSError, NotImplementedError, zlib.error, io.matlab.MatReadError) as error:
        raise CosegdError(f"the segmentation {file} cannot be used: {error}") from None
    return found


def _check_size(found: tuple[int, ...], shape: tuple[int, int]) -> None:
    if found != shape:
        sizes = ("x".join(map(str, reversed(each))) for each in (found, shape))
        raise ValueError("it is {}, and its image {}".format(*sizes))


def _read_mat(file: Path) -> list[np.ndarray]:
    try:
        cells = io.loadmat(file, variable_names=["groundTruth"])["groundTruth"].ravel()
        # A cell array of structures, as Berkeley has it, or a plain array of structures.
        maps = [cell["Segmentation"] for cell in cells]
        found = [np.asarray(m.item() if m.dtype == object else m, np.int64) for m in maps]
    except (KeyError, IndexError, TypeError):
        found = []
    if not found:
        raise ValueError("it has no groundTruth with a Segmentation")
    return found


def _read_seg(file: Path, shape: tuple[int, int]) -> np.ndarray:
    """A header, the line "data", then runs: segment, row, first column and last column."""
    text = read_text(read_limited(file, MAX_SEG_BYTES), str(file))
    words = (line.partition("#")[0].lower().split() for line in text.splitlines())
    lines = ((number, line) for number, line in enumerate(words, 1) if line)
    header = {}
    for _, (key, *values) in lines:
        if key == "data":
            break
        header[key] = values
    if not {"ascii", "cr"}.issuperset(header.get("format", ())):
        raise ValueError("only the format 'ascii cr' is read")
    if not (header.get("width") and header.get("height")):
        raise ValueError("its header has no width or no height")
    _check_size((int(header["height"][0]), int(header["width"][0])), shape)
    labels = np.full(shape, -1, np.int32)
    for number, line in lines:
        if len(line) != 4 or not all(word.isdecimal() and len(word) < 10 for word in line):
            raise ValueError(f"line {number} is not a segment, a row and two columns")
        segment, row, first, last = map(int, line)
        if row >= shape[0] or not first <= last < shape[1]:
            raise ValueError(f"line {number} lies outside the image")
        labels[row, first : last + 1] = segment
    if unlabelled := np.count_nonzero(labels < 0):
        raise ValueError(f"{unlabelled:,} of its pixels have no segment")
    return labels
