"""The case of a suite that the config defines. A file `benchmarks/test_{suite}.py` takes its place."""

from collections.abc import Callable

from memtax.run.finish.gates import Gates
from memtax.run.steps.case import Case
from memtax.run.steps.gpu import Gpu
from memtax.store.schema import Result


def test_case(case: Case, gpu: Gpu, record: Callable[[Result], None], gates: Gates) -> None:
    result = case.score(case.generate(gpu))
    record(result)
    gates.assert_case(result)
