"""A benchmark for the memory of video world models.

The public functions load on first use, so that model processes and `memtax --help` import none of their libraries.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from memtax.core.version import __version__ as __version__

if TYPE_CHECKING:
    from memtax.analysis.compare import compare
    from memtax.analysis.summary import summarize
    from memtax.commands.clean import clean
    from memtax.commands.doctor import doctor
    from memtax.commands.evaluate import evaluate
    from memtax.commands.export import export
    from memtax.commands.plan import plan
    from memtax.core.errors import MemtaxError
    from memtax.core.protocol import Request
    from memtax.datasets.casm.subset import subset
    from memtax.datasets.suite import Suite
    from memtax.downloads.api import download
    from memtax.metrics.api import score
    from memtax.metrics.metric import Metric
    from memtax.models import Model
    from memtax.release.project import init
    from memtax.release.verify import verify
    from memtax.reporting.build import report
    from memtax.reporting.figure import figure
    from memtax.reporting.table import paper_table
    from memtax.run.finish.gates import Gates
    from memtax.run.steps.case import Case
    from memtax.run.steps.gpu import Gpu
    from memtax.store.schema import Result

__all__ = [
    "Case",
    "Gates",
    "Gpu",
    "MemtaxError",
    "Metric",
    "Model",
    "Request",
    "Result",
    "Suite",
    "clean",
    "compare",
    "doctor",
    "download",
    "evaluate",
    "export",
    "figure",
    "init",
    "paper_table",
    "plan",
    "report",
    "score",
    "subset",
    "summarize",
    "verify",
]

_HOMES = {
    "Case": "run.steps.case",
    "Gates": "run.finish.gates",
    "Gpu": "run.steps.gpu",
    "MemtaxError": "core.errors",
    "Metric": "metrics.metric",
    "Model": "models",
    "Request": "core.protocol",
    "Result": "store.schema",
    "Suite": "datasets.suite",
    "clean": "commands.clean",
    "compare": "analysis.compare",
    "doctor": "commands.doctor",
    "download": "downloads.api",
    "evaluate": "commands.evaluate",
    "export": "commands.export",
    "figure": "reporting.figure",
    "init": "release.project",
    "paper_table": "reporting.table",
    "plan": "commands.plan",
    "report": "reporting.build",
    "score": "metrics.api",
    "subset": "datasets.casm.subset",
    "summarize": "analysis.summary",
    "verify": "release.verify",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'memtax' has no attribute {name!r}")
    return getattr(importlib.import_module(f"memtax.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
