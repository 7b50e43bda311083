"""LPIPS in batches, for GPUs."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from memtax.core.protocol import Frame
from memtax.metrics.lpips.engine import EPSILON, SCALE, SHIFT, Pair, Picture
from memtax.metrics.lpips.weights import load_alexnet, load_channel_weights


class BatchedLpips:
    """Every pass through AlexNet has `frames_per_pass` frames, padded if need be.

    cuDNN chooses its algorithm by the batch's shape, so a frame's features would otherwise depend on its company.
    """

    def __init__(self, device: str, frames_per_pass: int = 8) -> None:
        self.batch = 2 * frames_per_pass
        self._frames_per_pass = frames_per_pass
        self._device = torch.device(device)
        self._convolutions = [(weight.to(device), bias.to(device)) for weight, bias in load_alexnet()]
        self._channel_weights = [weights.to(device)[:, None, None] for weights in load_channel_weights()]
        self._shift, self._scale = torch.tensor([SHIFT, SCALE], dtype=torch.float32, device=device)[..., None, None]
        # Batches share pictures, whose features must be computed once.
        self._lock = threading.Lock()

    def prepare(self, pixels: Frame) -> Picture:
        return Picture(pixels)

    def measure(self, pairs: Sequence[Pair]) -> list[float]:
        with self._lock, torch.inference_mode():
            by_size = defaultdict(list)
            for picture in dict.fromkeys(picture for pair in pairs for picture in pair):
                if picture.features is None:
                    by_size[picture.pixels.shape].append(picture)
            for pictures in by_size.values():
                for start in range(0, len(pictures), self._frames_per_pass):
                    self._featurise(pictures[start : start + self._frames_per_pass])
            return torch.stack([self._distance(a.features, b.features) for a, b in pairs]).tolist()

    def _featurise(self, pictures: list[Picture]) -> None:
        frames = np.zeros((self._frames_per_pass, *pictures[0].pixels.shape), np.uint8)
        np.stack([picture.pixels for picture in pictures], out=frames[: len(pictures)])
        x = torch.from_numpy(frames).to(self._device).permute(0, 3, 1, 2).contiguous().float()
        x = (x / 127.5 - 1 - self._shift) / self._scale
        layers = []
        for depth, (weight, bias) in enumerate(self._convolutions):
            if depth in (1, 2):
                x = functional.max_pool2d(x, 3, 2)
            stride, padding = (4, 2) if depth == 0 else (1, weight.shape[-1] // 2)
            x = functional.conv2d(x, weight, bias, stride, padding).relu_()
            layers.append(x / (x.square().sum(1, keepdim=True).sqrt() + EPSILON))
        for place, picture in enumerate(pictures):
            # Copies, or a frame that waits for its revisit would keep the whole pass on the card.
            picture.features = [layer[place].clone() for layer in layers]

    def _distance(self, a: list[Tensor], b: list[Tensor]) -> Tensor:
        layers = zip(a, b, self._channel_weights, strict=True)
        return torch.stack([((x - y).square() * weights).sum(0).mean() for x, y, weights in layers]).sum()
