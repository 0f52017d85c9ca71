"""The makers' files: from the Hugging Face hub, pinned and checked, or from a folder.

A folder holds one DINOv2 model at its top, and may hold others in folders named after them.
"""

import hashlib
import json
import logging
import os
import re
import shutil
from contextlib import suppress
from dataclasses import dataclass
from os import PathLike, fspath
from pathlib import Path

from platformdirs import user_cache_path

from cosegd.errors import CosegdError
from cosegd.text import printable

SMALL = "facebook/dinov2-with-registers-small"
BASE = "facebook/dinov2-with-registers-base"
SAM = "facebook/sam2.1-hiera-tiny"
CONFIG, TENSORS = "config.json", "model.safetensors"
CACHE_VARIABLE = "COSEGD_CACHE"
_PROBE_SECONDS = 10

Source = str | PathLike[str]  # a folder, or else the name of a repository


@dataclass(frozen=True)
class Pin:
    revision: str
    sha256: str  # of model.safetensors
    bears_int8: bool = False  # a test holds its int8 tokens to its float32 ones


PINS = {
    SMALL: Pin(
        "0d9846e56b43a21fa46d7f3f5070f0506a5795a9",
        "78e7f952c5af83cf6da38f08ff52b062bbe00c1adf39c4c7e0361969f27abae7",
        bears_int8=True,
    ),
    BASE: Pin(
        "a1d738ccfa7ae170945f210395d99dde8adb1805",
        "7a6f7b3b9fa4b8732e707476a03cd6cdce210048582f21aafb7991c17d98e362",
        bears_int8=True,
    ),
    "facebook/dinov2-small": Pin(
        "ed25f3a31f01632728cabb09d1542f84ab7b0056",
        "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
        bears_int8=True,
    ),
    "facebook/dinov2-base": Pin(
        "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
        "d73036b56966966d07975d696bde331762f37297e2f095de8cea0040c3aa0841",
    ),
    SAM: Pin(
        "de431c4043854a71d8101e17995dfe596bf101a5",
        "48c14467e5cf9e51870511feb72c89688e82dd74523142c0538b663e193ac2a7",
    ),
}


@dataclass(frozen=True)
class Weights:
    tensors: Path
    sha256: str
    heads: int
    epsilon: float  # of the layer norms


def checksum(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def cache_folder() -> Path:
    """Where the files that workers load are kept, under names that come from their content."""
    return Path(os.environ.get(CACHE_VARIABLE) or user_cache_path("cosegd")).expanduser().absolute()


def folder_for(repository: str, root: Source) -> Path:
    """The place of a further model in a folder of weights."""
    return Path(root).expanduser() / repository.partition("/")[2]


def source_for(wanted: str, given: Source | None) -> Source:
    """Where a preset's backbone comes from, given the user's `--weights`. Another one is named."""
    if not given:
        return wanted
    source = folder_for(wanted, given) if folder_for(wanted, given).is_dir() else given
    if (sha256 := pinned_checksum(source) or obtain(source).sha256) != PINS[wanted].sha256:
        found = next((name for name, pin in PINS.items() if pin.sha256 == sha256), fspath(given))
        logging.getLogger(__name__).warning(
            "Using %s, as --weights says, and not this preset's own model, %s.",
            printable(found),
            wanted,
        )
    return source


def pinned_checksum(source: Source) -> str | None:
    """What `obtain` would report, where that is known without a download."""
    pin = PINS.get(source) if isinstance(source, str) and not Path(source).is_dir() else None
    return pin.sha256 if pin else None


def obtain(source: Source) -> Weights:
    """A DINOv2 model."""
    folder = Path(source).expanduser()
    if folder.is_dir():
        return _read(folder)
    if folder.name == TENSORS and folder.is_file():
        return _read(folder.parent)
    if not isinstance(source, str) or not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", source):
        raise CosegdError(
            f"the weights {fspath(source)} are neither a folder nor a repository such as {SMALL}"
        )
    return _read(downloaded(source))


def sam_folder(given: Source | None) -> Path:
    """SAM's pinned files: from the user's `--weights` folder if it has them, or from the hub."""
    if not given or not (folder := folder_for(SAM, given)).is_dir():
        return downloaded(SAM)
    if not _is_whole(folder, PINS[SAM]):
        raise CosegdError(
            f"{folder} is damaged or is not {SAM}: remove it, and run `cosegd fetch-weights` again"
        )
    return folder


def copy_to(folder: Path, out: Path) -> None:
    """Copy one model's files. Another model's files in `out` are left alone."""
    files = [folder / TENSORS, folder / CONFIG]
    missing = [file for file in files if not (out / file.name).exists()]
    for file in files:
        if file not in missing and checksum(out / file.name) != checksum(file):
            raise CosegdError(f"{out / file.name} exists and differs: remove it, or choose another")
    out.mkdir(parents=True, exist_ok=True)
    for file in missing:
        Path(shutil.copyfile(file, out / f".{file.name}.part")).replace(out / file.name)


def downloaded(repository: str) -> Path:
    """The repository's files in the hub client's cache. A damaged copy is fetched again."""
    pin = PINS.get(repository)
    for again in (False, True):
        if _is_whole(folder := _download(repository, pin, again=again), pin):
            return folder
    raise CosegdError(f"the downloaded weights in {folder} are damaged or have the wrong checksum")


def _download(repository: str, pin: Pin | None, *, again: bool) -> Path:
    """The hub's client shows progress, and locks its cache against other processes."""
    import huggingface_hub as hub

    revision = pin.revision if pin else None
    try:
        for name in (CONFIG, TENSORS):
            file = hub.try_to_load_from_cache(repository, name, revision=revision)
            if again or not isinstance(file, str):
                # A download would try for a minute to reach a hub that is not there. This tries
                # once, and leaves whatever a hub does answer to the download.
                with suppress(hub.errors.HfHubHTTPError):
                    url = hub.hf_hub_url(repository, name, revision=revision)
                    hub.get_hf_file_metadata(url, timeout=_PROBE_SECONDS)
                file = hub.hf_hub_download(
                    repository, name, revision=revision, force_download=again
                )
    except Exception as error:  # the client raises its HTTP library's types as well as its own
        cause = str(error.__cause__ or error).strip().partition("\n")[0] or type(error).__name__
        raise CosegdError(
            f"cannot download the weights {repository} ({cause}); without a network, run "
            "`cosegd fetch-weights --out DIR` elsewhere and pass --weights DIR"
        ) from None
    return Path(str(file)).parent


def _is_whole(folder: Path, pin: Pin | None) -> bool:
    try:
        json.loads((folder / CONFIG).read_bytes())
        return not pin or checksum(folder / TENSORS) == pin.sha256
    except (FileNotFoundError, ValueError):
        return False


def _read(folder: Path) -> Weights:
    try:
        config = json.loads((folder / CONFIG).read_bytes())
        if config["model_type"] not in ("dinov2", "dinov2_with_registers"):
            raise CosegdError(f"{folder} holds a {config['model_type']} model, not DINOv2")
        if config.get("use_swiglu_ffn") or config.get("patch_size", 14) != 14:
            raise CosegdError(f"{folder}: only DINOv2's small, base and large layouts can be used")
        heads, epsilon = int(config["num_attention_heads"]), config.get("layer_norm_eps", 1e-6)
        return Weights(folder / TENSORS, checksum(folder / TENSORS), heads, float(epsilon))
    except FileNotFoundError as error:
        raise CosegdError(
            f"the weights folder {folder} has no {Path(error.filename).name}; "
            "`cosegd fetch-weights --out DIR` makes one"
        ) from None
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise CosegdError(f"cannot read the weights in {folder}: {error!r}") from None
