"""Failures that a user can act on. The command line prints each as one line, with no traceback."""


class CosegdError(Exception):
    """The work could not be done: exit status 1."""


class UsageError(CosegdError, ValueError):
    """The call itself is wrong: exit status 2."""


class ImageError(CosegdError, ValueError):
    """One image's own fault. A job refuses that image and goes on."""


class SourceError(CosegdError):
    """A source cannot be read. That is the world's fault, never an image's."""


class IncompleteClass(SourceError):
    """Part of a class is cut off. It keeps its earlier results, and the other classes go on."""


class DamagedBatch(CosegdError):
    """A batch of arrays is missing or fails its checksum. The arguments are its name and why."""

    def __str__(self) -> str:
        return f"batch {self.args[0]} is damaged: {self.args[1]}"
