import pytest

from tests.suite.project import Project


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "my project")
