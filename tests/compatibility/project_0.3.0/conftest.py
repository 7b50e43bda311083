"""Switches the memtax plugin on for this project's benchmarks."""

from pathlib import Path


def pytest_memtax_benchmarks() -> Path:
    return Path(__file__).parent / "benchmarks"
