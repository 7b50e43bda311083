"""LPIPS's constants, and finding, fetching and checking its AlexNet weights. Only loading them imports torch."""

from __future__ import annotations

import os
import warnings
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from memtax.core.errors import InputError, MemtaxError
from memtax.core.files import Lock, atomic, sha256_of, user_path
from memtax.core.progress import Update, progress

if TYPE_CHECKING:
    from torch import Tensor

ALEXNET_URL = "https://download.pytorch.org/models/alexnet-owt-7be5be79.pth"
"""torchvision's file. Its name ends in the start of its SHA-256."""

SHIFT = (-0.030, -0.088, -0.188)
SCALE = (0.458, 0.448, 0.450)
"""LPIPS takes a pixel p as (p / 127.5 − 1 − SHIFT) / SCALE, by channel."""

EPSILON = 1e-10
"""Added to the length of a feature vector before dividing by it."""

_TIMEOUT_S = 10
_CONVOLUTIONS = {
    "features.0": (64, 3, 11, 11),
    "features.3": (192, 64, 5, 5),
    "features.6": (384, 192, 3, 3),
    "features.8": (256, 384, 3, 3),
    "features.10": (256, 256, 3, 3),
}
_WITHOUT_LPIPS = 'To run without LPIPS, set `metrics = ["psnr", "ssim"]` in memtax.toml or pass `--metrics psnr,ssim`.'


class MissingWeights(MemtaxError):
    """No AlexNet weights were named, none are cached, and the download failed."""


def alexnet_file() -> Path:
    """The file that MEMTAX_ALEXNET names, or else torchvision's, which is downloaded to its cache if need be."""
    if named := os.environ.get("MEMTAX_ALEXNET"):
        path = user_path(named).absolute()
        if not os.path.isfile(path):  # noqa: PTH113 (Path's version raises where a folder is unreadable)
            raise InputError(
                f"{path}: MEMTAX_ALEXNET names this, but it is not a file. "
                f"Correct the path, or unset it to download torchvision's weights. {_WITHOUT_LPIPS}"
            )
        return path
    if needs_a_download():
        _download(_cached_file())
    return _cached_file()


def needs_a_download() -> bool:
    return not os.environ.get("MEMTAX_ALEXNET") and not os.path.isfile(_cached_file())  # noqa: PTH113


def _cached_file() -> Path:
    """Where torchvision keeps it."""
    home = os.environ.get("TORCH_HOME") or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "torch")
    return user_path(home) / "hub" / "checkpoints" / ALEXNET_URL.rpartition("/")[2]


def alexnet_digest() -> str:
    """The SHA-256 of the weights file."""
    path = alexnet_file()
    try:
        return sha256_of(path)
    except OSError as error:
        raise _unusable(path, error.strerror or str(error)) from error


def load_alexnet() -> list[tuple[Tensor, Tensor]]:
    """The float32 weight and bias of each of the five convolutions. Callers share them and must not change them."""
    path = alexnet_file()
    status = path.stat()
    return _load(path, (status.st_size, status.st_mtime_ns))


def load_channel_weights() -> list[Tensor]:
    """LPIPS's weight for each channel of each layer. The lpips package ships them; importing it loads torchvision."""
    import torch

    package = find_spec("lpips")
    if package is None or package.origin is None:
        raise MemtaxError(f"The lpips package is not installed. Run `pip install lpips`. {_WITHOUT_LPIPS}")
    state = torch.load(Path(package.origin).parent / "weights/v0.1/alex.pth", map_location="cpu", weights_only=True)
    return [state[f"lin{layer}.model.1.weight"].flatten() for layer in range(len(_CONVOLUTIONS))]


@lru_cache(maxsize=1)
def _load(path: Path, stamp: tuple[int, int]) -> list[tuple[Tensor, Tensor]]:
    import torch

    try:
        # Mapping the file leaves the 230 MB classifier of a whole AlexNet unread.
        with warnings.catch_warnings(action="ignore"):
            state = torch.load(path, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    except PermissionError as error:
        raise _unusable(path, error.strerror or str(error)) from error
    except Exception as error:  # A damaged file can fail in torch's reader with an error of any type.
        raise _unusable(path, "it is damaged, or holds more than a state dict of plain tensors") from error

    def tensor(key: str, shape: tuple[int, ...]) -> Tensor:
        value = state.get(key) if isinstance(state, Mapping) else None
        if not isinstance(value, torch.Tensor):
            raise _unusable(path, f"it has no tensor named {key}")
        if value.shape != shape:
            raise _unusable(path, f"{key} has the shape {tuple(value.shape)}, not {shape}")
        if value.dtype not in (torch.float32, torch.float64):
            raise _unusable(path, f"{key} is {value.dtype}, and weights coarser than float32 shift the scores")
        if not value.isfinite().all():
            raise _unusable(path, f"{key} holds NaN or infinity")
        return value.detach().to(torch.float32, copy=True)

    return [(tensor(f"{key}.weight", shape), tensor(f"{key}.bias", shape[:1])) for key, shape in _CONVOLUTIONS.items()]


def _unusable(path: Path, cause: str) -> InputError:
    return InputError(
        f"{path}: cannot be used as AlexNet weights: {cause}. Set MEMTAX_ALEXNET to a copy of {ALEXNET_URL}, "
        f"or to a state dict of its features.* tensors. {_WITHOUT_LPIPS}"
    )


def _download(path: Path) -> None:
    try:
        # Workers that start together wait for one download.
        with Lock(path.with_suffix(".lock")):
            if not path.is_file():
                with atomic(path) as partial:
                    _fetch(partial, expected=path.stem.rpartition("-")[2])
    except MemtaxError as error:
        raise MissingWeights(
            f"LPIPS needs AlexNet's weights, and they could not be downloaded: {error} "
            f"Fetch {ALEXNET_URL} on another machine and set MEMTAX_ALEXNET to the copy. {_WITHOUT_LPIPS}"
        ) from error


def _fetch(target: Path, expected: str) -> None:
    import pooch

    # `pooch.retrieve` needs the whole digest, and torchvision publishes only its start.
    try:
        with progress("Downloading AlexNet, MB") as update:
            download = pooch.HTTPDownloader(progressbar=_Bar(update), chunk_size=2**20, timeout=_TIMEOUT_S)
            download(ALEXNET_URL, target, None)
    except (OSError, ValueError) as error:
        cause: BaseException = error
        while deeper := cause.__cause__ or cause.__context__:
            cause = deeper
        raise MemtaxError(f"{cause}.") from error
    if not pooch.file_hash(str(target)).startswith(expected):
        raise MemtaxError("what arrived has the wrong checksum.")


@dataclass
class _Bar:
    """The part of tqdm that pooch calls."""

    show: Update
    total: int = 0
    done: int = 0

    def update(self, count: int) -> None:
        self.done += count
        self.show(self.done // 10**6, self.total // 10**6 or None)

    def reset(self) -> None:
        self.done = 0

    def close(self) -> None:
        pass
