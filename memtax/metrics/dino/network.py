"""DINOv2, by transformers, on square pictures of one size."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import ExitStack
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from memtax.core.errors import InputError
from memtax.core.protocol import Frame
from memtax.metrics.dino.weights import FIX, digest_of, dinov2_folder
from memtax.metrics.kernels.libraries import check_device

SIDE = 224
_IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
_PICTURES_ON_A_GPU = 16


def network_on(device: str) -> Network:
    """A process keeps one, for every metric and sample."""
    check_device(device)
    folder = dinov2_folder()
    return _network(folder, digest_of(folder), device)


@lru_cache(maxsize=1)
def _network(folder: Path, digest: str, device: str) -> Network:
    return Network(folder, device, 1 if device == "cpu" else _PICTURES_ON_A_GPU)


class Network:
    def __init__(self, folder: Path, device: str, batch: int) -> None:
        """Every pass has `batch` pictures, padded if need be, so that no picture's tokens depend on the others."""
        self.batch, self._device = batch, device
        model = _load(folder)
        _fit_positions(model.embeddings, SIDE // model.config.patch_size)
        self._model = model.to(device).eval().requires_grad_(False)
        self._mean, self._deviation = torch.tensor(_IMAGENET, device=device)[..., None, None]

    def tokens(self, pictures: Sequence[Frame]) -> Tensor:
        """Shaped (pictures, 1 + patches, channels): the class token first, all after the last norm and of length 1."""
        passes = []
        for start in range(0, len(pictures), self.batch):
            group = pictures[start : start + self.batch]
            pixels = np.zeros((self.batch, SIDE, SIDE, 3), np.uint8)
            pixels[: len(group)] = group
            x = torch.from_numpy(pixels).to(self._device).permute(0, 3, 1, 2).contiguous().float() / 255
            with torch.inference_mode():
                passes.append(self._model((x - self._mean) / self._deviation).last_hidden_state[: len(group)])
        return functional.normalize(torch.cat(passes), dim=-1)


def _load(folder: Path) -> Any:
    from transformers import Dinov2Model
    from transformers.utils import logging

    with ExitStack() as quiet:
        if logging.is_progress_bar_enabled():
            logging.disable_progress_bar()
            quiet.callback(logging.enable_progress_bar)
        try:
            loaded: Any = Dinov2Model.from_pretrained(
                folder, dtype=torch.float32, use_safetensors=True, local_files_only=True, output_loading_info=True
            )
        except Exception as error:  # A damaged file can fail in these readers with an error of any type.
            cause = str(error).strip().partition("\n")[0]
            raise InputError(f"{folder}: cannot be loaded as DINOv2 ({cause}). {FIX}") from error
    model, report = loaded
    # transformers fills in what a file lacks with random numbers, and drops what it has no place for.
    if odd := sorted({*report["missing_keys"], *report["unexpected_keys"]}):
        raise InputError(f"{folder}: its weights and DINOv2's differ in {len(odd)} tensors, such as {odd[0]}. {FIX}")
    return model


def _fit_positions(embeddings: Any, patches: int) -> None:
    """Resize the position embeddings as the authors' own code does. transformers' way shifts the scores."""
    first, grid = embeddings.position_embeddings.detach().tensor_split([1], dim=1)
    trained = math.isqrt(grid.shape[1])
    if trained != patches:
        grid = grid.unflatten(1, (trained, trained)).permute(0, 3, 1, 2)
        grid = functional.interpolate(grid, scale_factor=(patches + 0.1) / trained, mode="bicubic")
        embeddings.position_embeddings = torch.nn.Parameter(torch.cat([first, grid.flatten(2).mT], dim=1))
