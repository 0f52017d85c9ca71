"""The makers' files under names that come from their content, which is how workers find them."""

import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from cosegd.errors import CosegdError
from cosegd.models.delivery import locate
from cosegd.models.weights import CACHE_VARIABLE, cache_folder, checksum


def cached_copy(model: str, sha256: str, source: Callable[[], Path]) -> Path:
    """`source` is called only if the copy is missing or damaged."""
    file = cache_folder() / f"{model}-{sha256[:16]}.safetensors"

    def is_intact() -> bool:
        return file.is_file() and checksum(file) == sha256

    if not is_intact():  # before the lock, so that a read-only cache serves
        original = source()
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(file.with_suffix(".lock")):
                if not is_intact():
                    shutil.copyfile(original, file.with_suffix(".part")).replace(file)
        except OSError as error:
            raise CosegdError(
                f"cannot write the model to {file.parent} ({error.strerror}); "
                f"set {CACHE_VARIABLE} to a folder that can be written"
            ) from None
    return file


def on_this_worker(file: Path) -> Path:
    if not (found := locate(file)).exists():
        raise CosegdError(f"the model {found} is gone; the same command makes it again")
    return found
