import pytest

from tests.camera.films import view


@pytest.fixture(scope="session")
def town():
    return view(20)
