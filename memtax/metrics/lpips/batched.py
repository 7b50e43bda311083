"""LPIPS in batches, for GPUs."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor
from torch.linalg import vector_norm
from torch.nn import functional

from memtax.core.protocol import Frame
from memtax.metrics.kernels.batch import Batch, means
from memtax.metrics.lpips.weights import EPSILON, SCALE, SHIFT, load_alexnet, load_channel_weights
from memtax.metrics.metric import BatchKernel

_LAYOUT = torch.channels_last


class BatchedLpips(BatchKernel):
    def __init__(self, device: str) -> None:
        self._device = device
        self._convolutions = [
            (weight.to(device, memory_format=_LAYOUT), bias.to(device)) for weight, bias in load_alexnet()
        ]
        # With these folded into each frame's features, a pair's weighted distance is a plain one.
        self._roots = [weights.sqrt().to(device) for weights in load_channel_weights()]
        self._shift, self._scale = torch.tensor([SHIFT, SCALE], dtype=torch.float32, device=device)[..., None, None]

    def measure(self, batch: Batch) -> Tensor:
        x = batch.frames.to(torch.float32, memory_format=_LAYOUT).div_(127.5).sub_(1 + self._shift).div_(self._scale)
        layers = []
        for depth, ((weight, bias), roots) in enumerate(zip(self._convolutions, self._roots, strict=True)):
            if depth in (1, 2):
                x = functional.max_pool2d(x, 3, 2)
            stride, padding = (4, 2) if depth == 0 else (1, weight.shape[-1] // 2)
            x = functional.conv2d(x, weight, bias, stride, padding).relu_()
            features = x.permute(0, 2, 3, 1).contiguous()
            a, b = batch.sides((features / vector_norm(features, dim=-1, keepdim=True).add_(EPSILON)).mul_(roots))
            layers.append(means(vector_norm(a.sub_(b), dim=-1).square_()))
        return sum(layers[1:], layers[0])

    def of_pair(self, frame: Frame, truth: Frame) -> float:
        frames = torch.from_numpy(np.stack([frame, truth])).to(self._device).permute(0, 3, 1, 2)
        return self.measure(Batch(frames, [(0, 1)])).item()
