import os

import pytest

from tests.support.oracles import lpips_model, random_alexnet


@pytest.fixture(scope="session")
def _weights_file(tmp_path_factory):
    if os.environ.get("MEMTAX_ALEXNET"):
        return os.environ["MEMTAX_ALEXNET"]
    import torch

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
    return lpips_model(_weights_file)
