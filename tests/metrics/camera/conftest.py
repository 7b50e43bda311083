import pytest

from tests.support.films import view


@pytest.fixture(scope="session")
def pan():
    """A turn of 90° to the right, 3° a frame."""
    return [view(heading) for heading in range(0, 91, 3)]
