"""`project/` was set up and run by memtax 0.1.0, and `baselines.json` holds its fingerprints. Never edit either."""

import shutil
from pathlib import Path

import pytest

from tests.suite.project import Project

collect_ignore = ["project"]


@pytest.fixture
def old_project(tmp_path):
    return Project.existing(
        shutil.copytree(Path(__file__).with_name("project"), tmp_path / "old", copy_function=shutil.copy)
    )
