import pytest

from tests.runtime.bench import Bench
from tests.suite.project import Project

pytest.register_assert_rewrite("tests.reuse.support")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "my project")


@pytest.fixture
def bench(project, monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    return Bench(project)
