import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

# Workers that each spin a pool of BLAS threads slow one another down. This must come before NumPy is imported.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile("memtax", derandomize=True, max_examples=50, deadline=None, database=None)
settings.load_profile("memtax")

# A shell's background job ignores Ctrl-C, and so would the runs that the tests start in order to interrupt them.
signal.signal(signal.SIGINT, signal.default_int_handler)

pytest.register_assert_rewrite("tests.support.reuse")


@pytest.fixture
def project(tmp_path):
    from tests.support.project import Project

    return Project(tmp_path / "my project")


@pytest.fixture
def bench(project, monkeypatch):
    from tests.support.bench import Bench

    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    return Bench(project)


@pytest.fixture
def run():
    """Run a memtax command in this process."""
    from typer.testing import CliRunner

    from memtax.cli import app

    return lambda *arguments: CliRunner().invoke(app, list(map(str, arguments)))


@pytest.fixture(scope="session")
def town():
    from tests.support.films import view

    return view(20)


@pytest.fixture(scope="session")
def real_data():
    """The folder that holds `memobench-previews/` and `real-formats/`."""
    if not os.environ.get("MEMTAX_TEST_DATA"):
        pytest.skip("needs real files: set MEMTAX_TEST_DATA (docs/development.md)")
    return Path(os.environ["MEMTAX_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def alexnet():
    """The AlexNet weights that MEMTAX_ALEXNET names. Tests never download them."""
    if not os.environ.get("MEMTAX_ALEXNET"):
        pytest.skip("needs AlexNet weights: set MEMTAX_ALEXNET")
    return Path(os.environ["MEMTAX_ALEXNET"]).resolve()
