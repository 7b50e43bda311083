"""The hooks that memtax adds to pytest."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from memtax.store.schema import Result


@pytest.hookspec(firstresult=True)
def pytest_memtax_benchmarks() -> Path | None:
    """The folder that holds the benchmark cases. Where no conftest.py names one, the plugin does nothing."""


def pytest_memtax_result(config: pytest.Config, result: Result, reused: bool, video: Path) -> None:
    """Called in the controller with each case's result, new or reused, after it has been stored.

    `reused` is whether its scores come from an earlier run, and `video` is the full path of what was scored.
    """
