"""The makers' DINOv2 files: from the Hugging Face hub, pinned and checked, or from a folder."""

import hashlib
import json
import re
import shutil
from contextlib import suppress
from dataclasses import dataclass
from os import PathLike, fspath
from pathlib import Path

from cosegd.errors import CosegdError

SMALL = "facebook/dinov2-with-registers-small"
BASE = "facebook/dinov2-with-registers-base"
CONFIG, TENSORS = "config.json", "model.safetensors"


@dataclass(frozen=True)
class Pin:
    revision: str
    sha256: str  # of model.safetensors


PINS = {
    SMALL: Pin(
        "0d9846e56b43a21fa46d7f3f5070f0506a5795a9",
        "78e7f952c5af83cf6da38f08ff52b062bbe00c1adf39c4c7e0361969f27abae7",
    ),
    BASE: Pin(
        "a1d738ccfa7ae170945f210395d99dde8adb1805",
        "7a6f7b3b9fa4b8732e707476a03cd6cdce210048582f21aafb7991c17d98e362",
    ),
    "facebook/dinov2-small": Pin(
        "ed25f3a31f01632728cabb09d1542f84ab7b0056",
        "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
    ),
    "facebook/dinov2-base": Pin(
        "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
        "d73036b56966966d07975d696bde331762f37297e2f095de8cea0040c3aa0841",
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


def pinned_checksum(source: str | PathLike[str]) -> str | None:
    """What `obtain` would report, where that is known without a download."""
    pin = PINS.get(source) if isinstance(source, str) and not Path(source).is_dir() else None
    return pin.sha256 if pin else None


def obtain(source: str | PathLike[str]) -> Weights:
    """`source` is a folder, or else the name of a repository."""
    folder = Path(source).expanduser()
    if folder.is_dir():
        return _read(folder)
    if folder.name == TENSORS and folder.is_file():
        return _read(folder.parent)
    if not isinstance(source, str) or not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", source):
        raise CosegdError(
            f"the weights {fspath(source)} are neither a folder nor a repository such as {SMALL}"
        )
    pin = PINS.get(source)
    with suppress(CosegdError):
        return _checked(_read(_download(source, pin, again=False)), pin)
    return _checked(_read(_download(source, pin, again=True)), pin)


def copy_to(weights: Weights, out: Path) -> None:
    """Make a folder that `obtain` reads. Another model's files in it are left alone."""
    files = [weights.tensors, weights.tensors.with_name(CONFIG)]
    missing = [file for file in files if not (out / file.name).exists()]
    for file in files:
        if file not in missing and checksum(out / file.name) != checksum(file):
            raise CosegdError(f"{out / file.name} exists and differs: remove it, or choose another")
    out.mkdir(parents=True, exist_ok=True)
    for file in missing:
        Path(shutil.copyfile(file, out / f".{file.name}.part")).replace(out / file.name)


def _download(repository: str, pin: Pin | None, *, again: bool) -> Path:
    """The hub's client shows progress, and locks its cache against other processes."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    revision = pin.revision if pin else None
    try:
        for name in (CONFIG, TENSORS):
            cached = try_to_load_from_cache(repository, name, revision=revision)
            if isinstance(cached, str) and not again:
                file = Path(cached)
                continue
            damaged = isinstance(cached, str)
            file = Path(
                hf_hub_download(repository, name, revision=revision, force_download=damaged)
            )
    except Exception as error:  # the client raises its HTTP library's types as well as its own
        cause = str(error.__cause__ or error).strip().partition("\n")[0] or type(error).__name__
        raise CosegdError(
            f"cannot download the weights {repository} ({cause}); without a network, run "
            "`cosegd fetch-weights --out DIR` elsewhere and pass --weights DIR"
        ) from None
    return file.parent


def _checked(weights: Weights, pin: Pin | None) -> Weights:
    if pin and weights.sha256 != pin.sha256:
        raise CosegdError(f"the downloaded weights {weights.tensors} have the wrong checksum")
    return weights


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
