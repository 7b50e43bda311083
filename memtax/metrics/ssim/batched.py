"""scikit-image's default SSIM in batches, for GPUs. Its window sums are exact integers."""

from __future__ import annotations

from torch import Tensor
from torch.nn import functional

from memtax.metrics.kernels.batch import Batch, means
from memtax.metrics.metric import BatchKernel
from memtax.metrics.ssim.fast import AREA, C1, C2, WINDOW

_C1, _C2 = float(C1), float(C2)


class BatchedSsim(BatchKernel):
    def measure(self, batch: Batch) -> Tensor:
        a, b = (side.float() for side in batch.sides(batch.frames))
        sum_a, sum_b, products = _window_sums(a), _window_sums(b), _window_sums(a * b)
        squares = _window_sums(a.mul_(a).addcmul_(b, b))
        del a, b
        cross, own = sum_a * sum_b, sum_a.mul_(sum_a).addcmul_(sum_b, sum_b)
        covariance, variances = products.mul_(AREA).sub_(cross), squares.mul_(AREA).sub_(own)
        above = cross.float().add_(_C1 / 2).mul_(covariance.float().add_(_C2 / 2))
        below = own.float().add_(_C1).mul_(variances.float().add_(_C2))
        return 4 * means(above.div_(below))


def _window_sums(planes: Tensor) -> Tensor:
    """They stay under 2²⁴, so float32 holds them. Their products need int32."""
    down = functional.avg_pool2d(planes, (WINDOW, 1), 1, divisor_override=1)
    return functional.avg_pool2d(down, (1, WINDOW), 1, divisor_override=1).int()
