"""What a user may say about how a source is read. It is light, so that `--help` stays quick."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SourceOptions:
    """None leaves it to what the source shows. A store keeps them, as JSON, beside the location."""

    class_level: int | None = None
    path_column: str | None = None
    label_column: str | None = None
    image_folder: str | None = None
    encoding: str | None = None
