"""Context-as-Memory: one case for each method and sample.

A    turn 90° and back from a dataset frame; the last frame is compared with the first
OV   turn 45° and back from any image; the same comparison
D    replay a recorded path; each frame is compared with the ground truth at its pose
"""

from collections.abc import Callable

import pytest

from memtax import Case, Gates, Gpu, Result


@pytest.mark.casm
def test_case(case: Case, gpu: Gpu, record: Callable[[Result], None], gates: Gates) -> None:
    video = case.generate(gpu)
    result = case.score(video)
    record(result)
    gates.assert_case(result)
