import pytest


@pytest.fixture(params=[pytest.param(0, id="cpu"), pytest.param(1, id="cuda", marks=pytest.mark.gpu)])
def gpus(request):
    """The tiny model's `gpus` in the config."""
    return request.param
