import pytest

from memtax.release import candidates
from tests.downloads.conftest import hub  # noqa: F401


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    """Away from any config and any download."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def small_sizes(monkeypatch):
    """A search over tiny videos spends nearly all its time on stretching them to the usual sizes."""
    monkeypatch.setattr(candidates, "USUAL_SIZES", ((56, 32), (40, 40)))
