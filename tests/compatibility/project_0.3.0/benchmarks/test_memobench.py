"""MemoBench: one case for each method and clip, synthetic or real.

The camera leaves a subject and returns to it. Each frame is compared with the ground truth of that moment.
"""

from collections.abc import Callable

import pytest

from memtax import Case, Gates, Gpu, Result


@pytest.mark.memobench
def test_case(case: Case, gpu: Gpu, record: Callable[[Result], None], gates: Gates) -> None:
    video = case.generate(gpu)
    result = case.score(video)
    record(result)
    gates.assert_case(result)
