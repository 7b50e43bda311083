"""PSNR in batches, for GPUs. Its sum is an exact integer."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from memtax.metrics.card.batch import Batch
from memtax.metrics.metric import BatchKernel
from memtax.metrics.profiles import Profile
from memtax.metrics.psnr import decibels


@dataclass(frozen=True)
class BatchedPsnr(BatchKernel):
    profile: Profile

    def measure(self, batch: Batch) -> Tensor:
        a, b = batch.sides(batch.frames)
        errors = a.int().sub_(b)
        # A row of up to 33,000 pixels fits in 32 bits.
        rows = errors.mul_(errors).sum(-1, dtype=torch.int32)
        return rows.sum((1, 2), dtype=torch.float64) / a[0].numel()

    def score(self, value: float) -> float:
        return decibels(value, self.profile)
