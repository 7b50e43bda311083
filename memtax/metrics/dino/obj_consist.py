"""MemoBench's ObjConsist (Chen et al., 2026): whether frame 0's patches are back in place at the reappearance."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from memtax.core.protocol import PHASES, Frame
from memtax.metrics.dino import OnDinov2
from memtax.metrics.kernels.resize import resizer
from memtax.metrics.metric import Better, KernelOptions, Scope, VideoKernel
from memtax.metrics.profiles import MEMOBENCH

if TYPE_CHECKING:
    from memtax.metrics.dino.network import Network

_SAMPLES = 9
_SHORT_SIDE, _CROP = 256, 224
_KEPT = 0.4
_MEAN_WEIGHT = 0.7


class ObjConsist(OnDinov2):
    name = "obj_consist"
    title = "ObjConsist (a frozen video wins)"
    better: Better = "higher"
    digits = 2
    limits = (0.0, 100.0)
    tolerance = (1.0, 0.2)
    scope: Scope = "video"
    caveat = "A frozen video wins obj_consist, which compares a video with its own frame 0. Read the camera check too."
    recipe = "memobench-1"

    def video_kernel(self, scoring: KernelOptions, phases: Mapping[str, range]) -> VideoKernel | str:
        if not (back := phases.get(PHASES[-1])):
            return "it needs the frame at which the subject returns, which only MemoBench's phase sheets give"
        from memtax.metrics.dino.network import network_on

        samples = [back[step * (len(back) - 1) // (_SAMPLES - 1)] for step in range(_SAMPLES)]
        return _Patches(network_on(scoring.device), samples)


class _Patches(VideoKernel):
    def __init__(self, network: Network, samples: list[int]) -> None:
        self.frames = {0, *samples}
        self._network, self._samples = network, samples
        self._crops: dict[int, Frame] = {}

    def see(self, index: int, frame: Frame) -> None:
        """The evaluator's sizes and filters, whatever the profile."""
        width, height = MEMOBENCH.size_for(frame.shape[1], frame.shape[0])
        frame = resizer(MEMOBENCH.filter)(frame, width, height)
        width, height = (_SHORT_SIDE * side // min(width, height) for side in (width, height))
        left, top = (round((side - _CROP) / 2) for side in (width, height))
        self._crops[index] = resizer("bicubic", "reference")(frame, width, height)[top:, left:][:_CROP, :_CROP]

    def value(self) -> float:
        patches = dict(zip(self._crops, self._network.tokens(list(self._crops.values()))[:, 1:], strict=True))
        cosines = [(patches[0] * patches[index]).sum(-1).clamp(0, 1) for index in self._samples]
        kept = [by_patch.topk(int(_KEPT * len(by_patch))).values for by_patch in cosines]
        mean = sum(float(best.mean()) for best in kept) / len(kept)
        lowest = min(float(best.min()) for best in kept)
        return 100 * (_MEAN_WEIGHT * mean + (1 - _MEAN_WEIGHT) * lowest)
