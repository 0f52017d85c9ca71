"""What a user may say about how a source is read. It is light, so that `--help` stays quick."""

from dataclasses import dataclass

from cosegd.errors import UsageError


@dataclass(frozen=True)
class SourceOptions:
    """None leaves it to what the source shows. A store keeps them, as JSON, beside the location."""

    class_level: int | None = None
    path_column: str | None = None
    label_column: str | None = None
    label_separator: str | None = None
    image_folder: str | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        if self.class_level is not None and self.class_level < 0:
            raise UsageError("--class-level is 0 or more: 0 takes the source itself for one class")
        try:
            b"ab  ".decode(self.encoding or "utf-8", "replace")
        except LookupError:
            raise UsageError(f"no encoding is named {self.encoding}; try gbk or cp1252") from None
