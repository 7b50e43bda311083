import pytest

from memtax.datasets.casm.suite import list_casm
from memtax.datasets.demo import ensure_demo
from memtax.datasets.memobench.suite import list_memobench


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    return ensure_demo(tmp_path_factory.mktemp("demo data é"))


@pytest.fixture(scope="session")
def listings(demo):
    return list_casm(demo.casm, demo.casm_samples), list_memobench(demo.memobench)


@pytest.fixture(scope="session")
def samples(listings):
    """The demo's samples by mode, as the real readers list them."""
    by_mode = {}
    for listing in listings:
        for sample in listing.samples:
            by_mode.setdefault(sample.mode, []).append(sample)
    return by_mode
