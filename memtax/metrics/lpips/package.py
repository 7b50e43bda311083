"""LPIPS by the lpips package itself, one pair at a time."""

from __future__ import annotations

import warnings
from collections.abc import Sequence

from memtax.core.protocol import Frame
from memtax.metrics.lpips.engine import Pair, Picture
from memtax.metrics.lpips.weights import load_alexnet


class PackageLpips:
    batch = 1

    def __init__(self, device: str) -> None:
        import lpips
        import torch

        trained = load_alexnet()
        # `pnet_rand` only stops the package's own download: every random weight is replaced below.
        with torch.random.fork_rng(devices=[]), warnings.catch_warnings(action="ignore"):
            model = lpips.LPIPS(net="alex", pnet_rand=True, verbose=False)
        convolutions = [module for module in model.net.modules() if isinstance(module, torch.nn.Conv2d)]
        for convolution, (weight, bias) in zip(convolutions, trained, strict=True):
            convolution.load_state_dict({"weight": weight, "bias": bias})
        self._model = model.to(device, torch.float32).requires_grad_(False)
        self._device = device

    def prepare(self, pixels: Frame) -> Picture:
        return Picture(pixels)

    def measure(self, pairs: Sequence[Pair]) -> list[float]:
        import torch

        def tensor(picture: Picture) -> torch.Tensor:
            return torch.tensor(picture.pixels, device=self._device).permute(2, 0, 1)[None].float() / 127.5 - 1

        return [self._model(tensor(a), tensor(b)).item() for a, b in pairs]
