"""`cosegd.run` and `cosegd.predict`."""

from collections.abc import Iterable
from os import PathLike
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from cosegd.api.results import Results
from cosegd.api.starting import start_predict, start_run
from cosegd.engine.request import StrPath
from cosegd.engine.summary import Summary, raise_if_failed
from cosegd.methods.options import DeviceName, Preset, RecipeName, Reference, Refiner

if TYPE_CHECKING:
    from distributed import Client


class JobOptions(TypedDict, total=False):
    """What `run` and `predict` share.

    Attributes
    ----------
    classes : str or list of str
        Names, wnids or words, or a file of them. All, by default.
    words : path
        `LOC_synset_mapping.txt` or `words.txt`, if it is not near the source.
    limit : int
        Take each class's first so many paths.
    class_level : int
        The level of folders that holds the classes, where the layout leaves a doubt.
    path_column, label_column, label_separator, image_folder, encoding : str
        How to read a label file or a zip, where that is not plain.
    device : {"auto", "cpu", "cuda"}
        Where the networks run. "auto", the default, takes the GPUs if there are any. They need
        `cosegd[torch]`.
    workers : int
        The local cluster's size. One a core, by default, as far as memory allows.
    scheduler : str
        The address of a running cluster.
    client : distributed.Client
        Your own client, in place of `workers` and `scheduler`.
    tls : path
        The folder of certificates for a `tls://` scheduler.
    insecure : bool
        Allow a remote scheduler without TLS.
    arrays : str
        An fsspec URL to keep the arrays at.
    prune : bool
        Free each class's arrays once it is done.
    retry_refused : bool
        Try refused images again.
    image_timeout : float
        The seconds after which an image counts as hung: 120.
    performance_report : path
        Write Dask's HTML report there.
    progress : bool
        Show progress on stderr. True by default.
    """

    classes: str | Iterable[str] | None
    words: StrPath | None
    limit: int | None
    class_level: int | None
    path_column: str | None
    label_column: str | None
    label_separator: str | None
    image_folder: StrPath | None
    encoding: str | None
    device: DeviceName
    workers: int | None
    scheduler: str | None
    client: "Client | None"
    tls: StrPath | None
    insecure: bool
    arrays: str | None
    prune: bool
    retry_refused: bool
    image_timeout: float
    performance_report: StrPath | None
    progress: bool


def _arguments(sources: StrPath | Iterable[StrPath], options: JobOptions) -> dict[str, Any]:
    if unknown := options.keys() - JobOptions.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    classes = options.get("classes")
    return {
        **options,
        "sources": [sources] if isinstance(sources, str | PathLike) else list(sources),
        "classes": None
        if classes is None
        else [classes]
        if isinstance(classes, str)
        else [*classes],
    }


def _results(store: StrPath, summary: Summary, strict: bool) -> Results:
    raise_if_failed(summary, strict=strict)
    return Results(store, summary["run"], summary=summary)


def run(
    sources: StrPath | Iterable[StrPath],
    store: StrPath,
    *,
    recipe: RecipeName = "semantic",
    preset: Preset | None = None,
    refine: Refiner | None = None,
    reference: Reference = "auto",
    refit: bool = False,
    keep_models: bool = False,
    weights: StrPath | None = None,
    group_size: int | None = None,
    parts: int | None = None,
    literal: bool = False,
    strict: bool = False,
    **options: Unpack[JobOptions],
) -> Results:
    """Find each class's object in its images. The same call resumes a stopped job.

    Parameters
    ----------
    sources : path or list of paths
        Folders, archives, shards, label files or URLs.
    store : path
        Where the results are kept. It is made if it is missing or empty.
    recipe : {"semantic", "classic", "paper"}
        The last two need no pretrained model.
    preset : {"fast", "default", "best"}, optional
        Trades time for accuracy.
    refine : {"sam"}, optional
        Take outlines and instances from SAM 2.1. It needs `cosegd[torch]`.
    reference : {"auto", "none"}
        Whether the other classes serve as counter-examples.
    refit : bool
        Fit again each class whose reference would now differ.
    keep_models : bool
        Give new images masks from the stored models, so that no earlier mask changes.
    weights : str or path, optional
        Another DINOv2 model, or a folder that `cosegd fetch-weights` made.
    group_size : int, optional
        The most images that are solved together: 15. With 1 there are no links.
    parts : int, optional
        For `paper`: the number of labels that a group shares.
    literal : bool
        For `paper`: the method exactly as it is printed.
    strict : bool
        Fail if any image is refused.
    **options
        See `JobOptions`.

    Returns
    -------
    Results
        Those of this run. Their `summary` holds its counts.

    Raises
    ------
    CosegdError
        Wherever the command would fail.

    Examples
    --------
    >>> results = cosegd.run("photos", "masks.cosegd", classes=["cat"])
    >>> results[0].mask
    """
    summary = start_run(
        store=store,
        recipe=recipe,
        preset=preset,
        refine=refine,
        reference=reference,
        refit=refit,
        keep_models=keep_models,
        weights=weights,
        group_size=group_size,
        parts=parts,
        literal=literal,
        **_arguments(sources, options),
    )
    return _results(store, summary, strict)


def predict(
    sources: StrPath | Iterable[StrPath],
    models: StrPath,
    store: StrPath,
    *,
    unlabelled: bool = False,
    refine: Refiner | None = None,
    weights: StrPath | None = None,
    strict: bool = False,
    **options: Unpack[JobOptions],
) -> Results:
    """Apply one store's class models to other images. Nothing is fitted.

    Parameters
    ----------
    sources : path or list of paths
        As for `run`.
    models : path
        The store whose models are used, with their own settings. It is only read.
    store : path
        Where the results are kept.
    unlabelled : bool
        The images have no class. Each gets a result for every class that is found in it, whose
        `confidence` says how surely.
    refine : {"sam"}, optional
        Refine the masks, even if the models' own were not.
    weights : str or path, optional
        Where the same weights are, if they have moved.
    strict : bool
        Fail if any image is refused.
    **options
        See `JobOptions`.

    Returns
    -------
    Results
        Those of this run. Their `summary` holds its counts.
    """
    summary = start_predict(
        models=models,
        store=store,
        unlabelled=unlabelled,
        refine=refine,
        weights=weights,
        **_arguments(sources, options),
    )
    return _results(store, summary, strict)
