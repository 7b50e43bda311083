"""The built-in metrics, in the order of their columns."""

from __future__ import annotations

import pkgutil

from memtax.metrics.metric import Metric

_CLASSES = (
    "memtax.metrics.psnr:Psnr",
    "memtax.metrics.ssim:Ssim",
    "memtax.metrics.lpips:Lpips",
    "memtax.metrics.dino:Dino",
    "memtax.metrics.dino.obj_consist:ObjConsist",
)

BUILT_IN: dict[str, Metric] = {metric.name: metric for metric in (pkgutil.resolve_name(name)() for name in _CLASSES)}
