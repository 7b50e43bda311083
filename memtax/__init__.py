"""A benchmark for the memory of video world models.

The public functions load on first use, so that model processes and `memtax --help` import none of their libraries.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from memtax.datasets.subset import subset
    from memtax.errors import MemtaxError
    from memtax.metrics.api import score
    from memtax.protocol import Request
    from memtax.results.compare import compare
    from memtax.results.report import report
    from memtax.results.summary import summarize
    from memtax.results.table import paper_table
    from memtax.scaffold import init
    from memtax.suite.clean import clean
    from memtax.suite.doctor import doctor

__version__ = "0.1.0"
__all__ = [
    "MemtaxError",
    "Request",
    "clean",
    "compare",
    "doctor",
    "init",
    "paper_table",
    "report",
    "score",
    "subset",
    "summarize",
]

_HOMES = {
    "MemtaxError": "errors",
    "Request": "protocol",
    "clean": "suite.clean",
    "compare": "results.compare",
    "doctor": "suite.doctor",
    "init": "scaffold",
    "paper_table": "results.table",
    "report": "results.report",
    "score": "metrics.api",
    "subset": "datasets.subset",
    "summarize": "results.summary",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'memtax' has no attribute {name!r}")
    return getattr(importlib.import_module(f"memtax.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
