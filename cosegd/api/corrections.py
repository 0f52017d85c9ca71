"""`cosegd.correct`, and what a store's corrections can be asked."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path, PurePath
from typing import get_args, overload

import numpy as np

from cosegd.corrections import IfUnsure, held, importing
from cosegd.corrections.finding import Finder
from cosegd.corrections.given import Given, check_size, full_name
from cosegd.corrections.held import Correction
from cosegd.corrections.importing import Corrected
from cosegd.errors import UsageError
from cosegd.results.filters import StrPath
from cosegd.results.result import Result
from cosegd.results.view import meant
from cosegd.store.index import Index

Image = str | tuple[str, StrPath] | Result
_MOST_INSTANCES = 65535


def correct(
    store: StrPath,
    masks: StrPath | Mapping[Image, np.ndarray] | None = None,
    *,
    reject: StrPath | Iterable[Image] | None = None,
    accept: StrPath | Iterable[Image] | None = None,
    clear: bool = False,
    classes: str | Iterable[str] | None = None,
    path: StrPath | Iterable[StrPath] | None = None,
    if_unsure: IfUnsure = "stop",
) -> Corrected:
    """Give a store people's masks and verdicts, all or none of them. A job may be running.

    Queries serve them at once, and the next run fits their classes again.

    Parameters
    ----------
    store : path
        A folder that holds `cosegd.sqlite`.
    masks : path or dict, optional
        A folder of `<class>/<stem>.png`, COCO JSON, or arrays by image. An array is boolean, or
        numbers its instances from 1. A mask that is one of ours is not taken.
    reject, accept : path or list, optional
        A text file with a `<class>/<path>` on each line, or images. An image is named by
        ``"<class>/<path>"``, by ``(label, path)``, or by its `Result`.
    clear : bool
        Drop the corrections of `classes` and `path`, one of which is needed.
    classes : str or list of str, optional
        Only these classes.
    path : path or list of paths, optional
        Only these paths within a class.
    if_unsure : {"stop", "take", "skip"}
        What to do with a mask that cannot be told from one of ours.

    Returns
    -------
    Corrected
        What changed.

    Examples
    --------
    >>> cosegd.correct("masks.cosegd", "edited", reject=["cat/blurred.jpg"])
    """
    if if_unsure not in get_args(IfUnsure):
        raise UsageError(f"if_unsure is one of {', '.join(get_args(IfUnsure))}, not {if_unsure!r}")
    index, nothing = Index(store), masks is None and reject is None and accept is None
    labels, paths = _labels(index, classes), _paths(path)
    if clear:
        if not nothing:
            raise UsageError("--clear goes alone: give masks and verdicts in another call")
        if labels is None and paths is None:
            raise UsageError("--clear needs --classes or --path, to say whose corrections go")
        return held.clear(index, held.held(index, labels, paths))
    if nothing:
        raise UsageError("give masks, images to reject or to accept, or clear")

    def wanted(result: Result) -> bool:
        named = paths is None or not paths.isdisjoint((result.path, full_name(result)))
        return named and (labels is None or result.label in labels)

    finder = Finder(index)
    rejected, accepted = (list(filter(wanted, _images(each, finder))) for each in (reject, accept))
    if isinstance(masks, str | PathLike):
        given = importing.read_masks(Path(masks).expanduser(), finder)
    else:
        given = [_array(_image(image, finder), values) for image, values in (masks or {}).items()]
    given = [each for each in given if wanted(each.result)]
    edits, notes = importing.edits_among(index, given, if_unsure)
    done = importing.record(index, edits, rejected, accepted)
    return replace(done, unchanged=len(given) - len(edits), notes=tuple(notes))


class Corrections(Sequence[Correction]):
    """What people decided, by class and then by path. `Results.corrections` gives it."""

    def __init__(
        self,
        index: Index,
        label: str | Iterable[str] | None = None,
        path: StrPath | Iterable[StrPath] | None = None,
    ) -> None:
        self._index = index
        self._held = held.held(index, _labels(index, label), _paths(path))

    def export(self, out: StrPath) -> Path:
        """Write them to a folder, in the form that `cosegd.correct` takes into any store.

        Parameters
        ----------
        out : path
            It gets `<class>/<stem>.png`, `rejected.txt` and `accepted.txt`.

        Returns
        -------
        pathlib.Path
            The folder.
        """
        return held.write_out(self._index, self._held, Path(out))

    def __len__(self) -> int:
        return len(self._held)

    @overload
    def __getitem__(self, position: int) -> Correction: ...
    @overload
    def __getitem__(self, position: slice) -> list[Correction]: ...
    def __getitem__(self, position: int | slice) -> Correction | list[Correction]:
        return self._held[position]

    def __repr__(self) -> str:
        return f"<Corrections: {len(self):,}>"


def undo(store: StrPath, revision: int | None = None) -> Corrected:
    """Give the images that one change of corrections touched what they had before it.

    Parameters
    ----------
    store : path
        A folder that holds `cosegd.sqlite`.
    revision : int, optional
        As in `Corrected.revision`. By default the last, which may itself be an undo.

    Returns
    -------
    Corrected
        What changed.
    """
    return held.undo(Index(store), revision)


def _labels(index: Index, names: str | Iterable[str] | None) -> set[str] | None:
    return None if names is None else meant(index, [names] if isinstance(names, str) else [*names])


def _paths(paths: StrPath | Iterable[StrPath] | None) -> set[str] | None:
    if paths is None:
        return None
    each = [paths] if isinstance(paths, str | PathLike) else paths
    return {path if isinstance(path, str) else PurePath(path).as_posix() for path in each}


def _images(images: StrPath | Iterable[Image] | None, finder: Finder) -> Iterable[Result]:
    if isinstance(images, str | PathLike):
        return importing.named_in(images, finder)
    return [_image(image, finder) for image in (() if images is None else images)]


def _image(image: Image, finder: Finder) -> Result:
    if isinstance(image, Result):
        if found := finder.by_content(image.label, image.hash, image.path):
            return found
        raise UsageError(f"{full_name(image)} has changed, or has left the store")
    if isinstance(image, tuple):
        image = f"{image[0]}/{PurePath(image[1]).as_posix()}"
    return importing.named(str(image), finder)


def _array(result: Result, values: np.ndarray) -> Given:
    name, values = f"the mask of {full_name(result)}", np.asarray(values)
    if values.ndim != 2 or values.dtype.kind not in "biu":
        raise UsageError(f"{name} must be a 2-D array of booleans or integers")
    check_size(name, values.shape, result)
    if not 0 <= values.min() <= values.max() <= _MOST_INSTANCES:
        raise UsageError(f"{name} must hold 0, and instances' numbers up to {_MOST_INSTANCES:,}")
    one_value = not values.any() or values[values > 0].min() == values.max()
    return Given(
        name, result, partial(np.asarray, values > 0 if one_value else values.astype("u2"))
    )
