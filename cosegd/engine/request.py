"""What a job is asked to do, apart from its recipe."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import TYPE_CHECKING, get_args

from cosegd.errors import UsageError
from cosegd.methods.options import DeviceName
from cosegd.sources.options import SourceOptions

if TYPE_CHECKING:
    from distributed import Client

StrPath = str | PathLike[str]


@dataclass(frozen=True)
class Request:
    sources: Sequence[StrPath]
    store: StrPath
    classes: Sequence[str] | None = None
    words: StrPath | None = None
    limit: int | None = None
    reading: SourceOptions = field(default_factory=SourceOptions)
    refit: bool = False
    keep_models: bool = False
    unlabelled: bool = False
    arrays: str | None = None
    prune: bool = False
    retry_refused: bool = False
    image_timeout: float = 120
    device: str = "auto"
    workers: int | None = None
    scheduler: str | None = None
    client: "Client | None" = None
    tls: StrPath | None = None
    insecure: bool = False
    performance_report: StrPath | None = None
    progress: bool = True
    only_named: bool = False  # a class drops the images that earlier sources gave it

    def __post_init__(self) -> None:
        if not self.sources:
            raise UsageError("name at least one source")
        if sum(given is not None for given in (self.workers, self.scheduler, self.client)) > 1:
            raise UsageError("give only one of workers, scheduler and client")
        if (self.tls or self.insecure) and not self.scheduler:
            raise UsageError("--tls and --insecure go with --scheduler")
        if self.refit and self.keep_models:
            raise UsageError("--refit fits classes again, and --keep-models fits none: give one")
        if self.device not in get_args(DeviceName):
            raise UsageError(f"unknown device {self.device!r}: choose from auto, cpu, cuda")
        if self.classes is not None and not self.classes:
            raise UsageError("the list of classes is empty")
        for name in ("limit", "workers", "image_timeout"):
            if (value := getattr(self, name)) is not None and value <= 0:
                raise UsageError(f"{name} must be above 0, not {value}")

    @property
    def is_local(self) -> bool:
        """Whether the job starts its own workers."""
        return self.client is None and not self.scheduler
