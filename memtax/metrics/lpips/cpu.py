"""LPIPS on the CPU, one frame to a thread. Feature maps are (height, width, channels) throughout."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from numba import float32, float64, uint8, void
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from memtax.core.protocol import Frame
from memtax.metrics.kernels.jit import kernel, reads, writes
from memtax.metrics.lpips.weights import EPSILON, SCALE, SHIFT, load_alexnet, load_channel_weights
from memtax.metrics.lpips.winograd import Convolution
from memtax.metrics.metric import Kernel

_Floats = NDArray[np.float32]
_Features = list[_Floats]
"""A frame's (places, channels) at each of AlexNet's five layers."""


class CpuLpips(Kernel):
    def __init__(self) -> None:
        (weight, self._bias), *deeper = load_alexnet()
        self._weight = weight.contiguous(memory_format=torch.channels_last)
        self._deeper = [Convolution(*layer) for layer in deeper]
        self._channel_weights = [weights.numpy() for weights in load_channel_weights()]
        levels = np.arange(256, dtype=np.float32)[:, None] / 127.5 - 1
        self._levels = (levels - np.array(SHIFT, np.float32)) / np.array(SCALE, np.float32)

    def prepare(self, pixels: Frame) -> _Features:
        scaled = self._bias.new_empty(pixels.shape)
        _look_up(np.ascontiguousarray(pixels).reshape(-1, 3), self._levels, scaled.numpy().reshape(-1, 3))
        layers = [_image(functional.conv2d(_batch(scaled), self._weight, self._bias, stride=4, padding=2).relu_())]
        for depth, convolution in enumerate(self._deeper):
            x = layers[-1]
            layers.append(convolution(_image(functional.max_pool2d(_batch(x), 3, 2)) if depth < 2 else x))
        return [layer.contiguous().flatten(0, 1).numpy() for layer in layers]

    def measure(self, pairs: Sequence[tuple[_Features, _Features]]) -> list[float]:
        return [sum(map(_distance, a, b, self._channel_weights)) for a, b in pairs]


def _batch(image: Tensor) -> Tensor:
    """The same memory as torch's channels-last batch of one."""
    return image[None].permute(0, 3, 1, 2)


def _image(batch: Tensor) -> Tensor:
    return batch[0].permute(1, 2, 0)


@kernel(void(reads(uint8, 2), reads(float32, 2), writes(float32, 2)))
def _look_up(pixels: Frame, levels: _Floats, scaled: _Floats) -> None:
    for place in range(len(pixels)):
        for channel in range(3):
            scaled[place, channel] = levels[pixels[place, channel], channel]


@kernel(float64(reads(float32, 2), reads(float32, 2), reads(float32, 1)), reorder=True)
def _distance(a: _Floats, b: _Floats, weights: _Floats) -> float:
    """The mean, over places, of the weighted squared distance between the two unit feature vectors."""
    places, channels = a.shape
    total = 0.0
    for place in range(places):
        square_a = square_b = distance = np.float32(0)
        for channel in range(channels):
            square_a += a[place, channel] * a[place, channel]
            square_b += b[place, channel] * b[place, channel]
        scale_a, scale_b = np.float32(1 / (np.sqrt(square_a) + EPSILON)), np.float32(1 / (np.sqrt(square_b) + EPSILON))
        for channel in range(channels):
            difference = a[place, channel] * scale_a - b[place, channel] * scale_b
            distance += weights[channel] * difference * difference
        total += float(distance)
    return total / places
