"""LPIPS by the lpips package itself, one pair at a time."""

from __future__ import annotations

import warnings
from collections.abc import Sequence

from memtax.core.protocol import Frame
from memtax.metrics.lpips.weights import load_alexnet
from memtax.metrics.metric import Kernel


class PackageLpips(Kernel):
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

    def measure(self, pairs: Sequence[tuple[Frame, Frame]]) -> list[float]:
        import torch

        def tensor(frame: Frame) -> torch.Tensor:
            return torch.tensor(frame, device=self._device).permute(2, 0, 1)[None].float() / 127.5 - 1

        return [self._model(tensor(a), tensor(b)).item() for a, b in pairs]
