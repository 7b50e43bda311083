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


@pytest.fixture(scope="session")
def _weights_file(tmp_path_factory):
    if os.environ.get("MEMTAX_ALEXNET"):
        return os.environ["MEMTAX_ALEXNET"]
    import torch

    from tests.support.oracles import random_alexnet

    path = tmp_path_factory.mktemp("weights") / "random.pth"
    torch.save(random_alexnet(), path)
    return path


@pytest.fixture(scope="module")
def weights(_weights_file):
    """AlexNet's weights where MEMTAX_ALEXNET is set, and else seeded random ones, on which kernels must agree too."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MEMTAX_ALEXNET", str(_weights_file))
        yield _weights_file


@pytest.fixture(scope="session")
def package_lpips(_weights_file):
    from tests.support.oracles import lpips_model

    return lpips_model(_weights_file)
