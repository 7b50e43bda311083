"""Turning the run's cases into pytest items, and choosing among them."""

from __future__ import annotations

from collections.abc import Generator
from pathlib import Path
from types import ModuleType

import pytest

from memtax.core.protocol import SUITES
from memtax.core.text import by_number
from memtax.plugin import own_suite
from memtax.plugin.case_filter import CaseFilter
from memtax.plugin.state import RunState
from memtax.run.spec.case_spec import CaseSpec, Series
from memtax.run.spec.shards import shard


def spec_of(item: pytest.Item | None) -> CaseSpec | None:
    spec = _case_parameter(item)
    return spec if isinstance(spec, CaseSpec) else None


def _case_parameter(item: pytest.Item | None) -> object:
    return getattr(getattr(item, "callspec", None), "params", {}).get("case")


class OwnSuite(pytest.Module):
    """Stands where `benchmarks/test_{suite}.py` would."""

    def _getobj(self) -> ModuleType:
        return own_suite


class Collection:
    _NO_CASES = object()

    def __init__(self, run: RunState, case_filter: CaseFilter, benchmarks: Path) -> None:
        self._run = run
        self._case_filter = case_filter
        self._benchmarks = benchmarks.resolve()

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if isinstance(collector, pytest.Directory) and collector.path.resolve() == self._benchmarks:
            for suite in self._run.context.suites:
                path = collector.path / f"test_{suite}.py"
                if suite not in SUITES and not path.exists():
                    module = OwnSuite.from_parent(collector, path=path)
                    module.add_marker(suite)
                    report.result.append(module)
        return report

    @pytest.hookimpl(trylast=True)
    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        """A function that takes `case` gets those of the suites that it is marked with, or else of all."""
        node, context = metafunc.definition, self._run.context
        if "case" not in metafunc.fixturenames or self._has_own_case(metafunc):
            return
        marked = [suite for suite in (*SUITES, *context.suites) if node.get_closest_marker(suite)]
        cases = [
            pytest.param(spec, id=_id(spec, series, with_suite=len(set(marked)) != 1), marks=_marks(spec))
            for series in context.series.values()
            if not marked or series.suite.name in marked
            for spec in (*series.cases, *self._run.gates.absent_cases(series))
        ]
        metafunc.parametrize("case", cases or [self._NO_CASES], indirect=True)

    @staticmethod
    def _has_own_case(metafunc: pytest.Metafunc) -> bool:
        """Whether the user's own parameter or fixture has that name."""
        given = any("case" in call.params for call in metafunc._calls)
        return given or metafunc._arg2fixturedefs["case"][-1].func.__module__ != "memtax.plugin.worker"

    @pytest.hookimpl(tryfirst=True, specname="pytest_collection_modifyitems")
    def pytest_drop_empty_suites(self, items: list[pytest.Item]) -> None:
        """A suite without data has no cases, not a skipped one."""
        items[:] = [item for item in items if _case_parameter(item) is not self._NO_CASES]

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, config: pytest.Config, items: list[pytest.Item]) -> None:
        """After `-k` and `-m`: apply the filter and the shard."""
        specs = {item: spec for item in items if (spec := spec_of(item))}
        chosen = self._case_filter.among(list(dict.fromkeys(specs.values())))
        kept = set(shard(chosen, *self._run.shard) if self._run.shard else chosen)
        if dropped := [item for item, spec in specs.items() if spec not in kept]:
            config.hook.pytest_deselected(items=dropped)
        items[:] = [item for item in items if item not in specs or specs[item] in kept]

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_finish(self, session: pytest.Session) -> Generator[None, None, None]:
        """Put each method's cases together, so that it loads once. Options such as `--ff` reorder until this hook."""
        session.items.sort(key=lambda item: by_number(_method_name(item)))
        self._run.publish_selection([spec.name for item in session.items if (spec := spec_of(item))])
        return (yield)


def _method_name(item: pytest.Item) -> str:
    spec = spec_of(item)
    return spec.method.name if spec else ""


def _id(spec: CaseSpec, series: Series, *, with_suite: bool) -> str:
    name = f"{spec.method.name}-{spec.sample.id}"
    if with_suite:
        name = f"{spec.suite}-{name}"
    return f"{name}-seed{spec.seed}" if len(series.seeds) > 1 else name


def _marks(spec: CaseSpec) -> list[pytest.MarkDecorator]:
    return [getattr(pytest.mark, name) for name in dict.fromkeys((spec.suite, spec.sample.mode))]
