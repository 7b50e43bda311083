"""The side that runs cases: their fixtures, and what goes on their reports."""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress

import pytest

from memtax.core.cpus import thread_share
from memtax.core.errors import MemtaxError
from memtax.core.files import Lock, encodable
from memtax.machine.slots import Slots
from memtax.machine.supervised import SESSION_LOCK, Rollout
from memtax.plugin.collection import spec_of
from memtax.plugin.state import RunState
from memtax.run.finish.gates import Gates
from memtax.run.manifests import manifest_of
from memtax.run.regenerate import begin_regeneration
from memtax.run.steps.case import Case
from memtax.run.steps.gpu import Gpu
from memtax.run.steps.scorer import Scorer
from memtax.store.layout import work_folder
from memtax.store.schema import Result

_CASE = pytest.StashKey[Case]()
_RESULT = pytest.StashKey[Result]()


class Worker:
    def __init__(self, run: RunState) -> None:
        self._run = run
        info = getattr(run.config, "workerinput", {})
        self._under_xdist = bool(info)
        self._index = int(re.sub(r"\D", "", info.get("workerid", "")) or 0)
        self._workers = info.get("workercount", 1)
        logs = work_folder(run.context.config.out) / "logs"
        cpu_slots = min(self._workers, thread_share()) if self._workers > 1 else 1
        self._slots = Slots(run.folder, logs, cpu_slots, run.say)
        self._next: pytest.Item | None = None
        self._finished = False
        if self._under_xdist:
            threading.Thread(target=self._end_with_the_controller, daemon=True).start()

    @pytest.fixture
    def case(self, request: pytest.FixtureRequest) -> Iterator[Case]:
        """One method on one sample."""
        case = request.node.stash[_CASE] = Case(
            request.param,
            self._run.context,
            self._scorer,
            progress_every_s=0 if self._run.is_verbose else 2,
        )
        yield case
        case.close()

    @pytest.fixture
    def gpu(self, request: pytest.FixtureRequest) -> Gpu:
        """A turn on the allotted GPUs, or on the CPU for a method that needs none."""

        def timed(rollout: Callable[[], Rollout]) -> Rollout:
            # Under xdist pytest-benchmark turns itself off, and warns if it is asked for.
            if self._under_xdist or not request.config.pluginmanager.hasplugin("pytest-benchmark"):
                return rollout()
            benchmark = request.getfixturevalue("benchmark")
            # It takes one call, and a sample may be tried on a second GPU.
            if benchmark.has_error:
                return rollout()
            benchmark.group = request.node.stash[_CASE].spec.series_name
            return benchmark.pedantic(rollout, rounds=1, iterations=1)

        return Gpu(self._slots, self._run.folder, timed, lambda: self._claim(self._next))

    @pytest.fixture
    def record(self, request: pytest.FixtureRequest) -> Callable[[Result], None]:
        """Sends a result to the hook `pytest_memtax_result`, and its scores to JUnit."""

        def record(result: Result) -> None:
            request.node.stash[_RESULT] = result
            case = request.node.stash[_CASE]
            series = self._run.context.series[case.spec.series_name]
            facts = {name: getattr(result, name) for name in ("suite", "method", "sample", "mode")}
            facts |= {name: result.get(name) for name in manifest_of(series, self._run.context).columns}
            facts["seed"] = case.spec.seed if len(series.seeds) > 1 else None
            facts["camera_flag"] = result.camera.flag if result.camera else None
            facts["reused"] = str(not case.scored).lower()
            request.node.user_properties += [(name, value) for name, value in facts.items() if value is not None]

        return record

    @pytest.fixture
    def gates(self) -> Gates:
        """The config's thresholds and the baseline."""
        return self._run.gates

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        selected = [spec for item in session.items if (spec := spec_of(item))]
        self._scorer = Scorer(self._run.context, selected, self._index, self._workers, self._run.folder)
        options = self._run.config.option
        if options.memtax_regenerate and not (options.collectonly or options.setuponly or options.memtax_stored_only):
            begin_regeneration(selected, self._run.handover.started, again=options.memtax_regenerate == "again")
        # Until a worker has its first case, it may be any that comes first.
        self._claim(next((item for item in session.items if spec_of(item)), None))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> None:
        self._claim(item)
        self._next = nextitem

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if call.when != "call" or _CASE not in item.stash:
            return _sendable(report)
        case, error = item.stash[_CASE], call.excinfo.value if call.excinfo else None
        if isinstance(error, MemtaxError):
            report.longrepr = "\n".join([str(error), *case.notes])
        # Scores are kept even if a test did not record them, but not in memory.
        result, case.result = item.stash.get(_RESULT, case.result), None
        if _RESULT in item.stash:
            del item.stash[_RESULT]
        # xdist carries a report's plain attributes to the controller.
        vars(report)["memtax"] = {
            "case": case.spec.name,
            "result": result.model_dump_json() if result else None,
            "work": case.work,
            "notes": list(map(encodable, case.notes)),
        }
        return _sendable(report)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        self._finished = True
        self._claim(None)

    def _claim(self, item: pytest.Item | None) -> None:
        spec = spec_of(item)
        method = spec.method if spec and not spec.method.imported else None
        self._slots.claim(method.name if method else None, on_gpus=bool(method and method.gpus))

    def _end_with_the_controller(self) -> None:
        """Left alone, an orphaned worker would go on, and hold its sample's lock against the rerun."""
        with suppress(MemtaxError):
            Lock(self._run.folder / SESSION_LOCK).acquire(shared=True)
        if not self._finished:
            os._exit(1)


def _sendable(report: pytest.TestReport) -> pytest.TestReport:
    """A lone surrogate in a report would end the session, in xdist or in the terminal."""
    if report.failed and (text := encodable(report.longreprtext)) != report.longreprtext:
        report.longrepr = text
    report.sections = [(title, encodable(content)) for title, content in report.sections]
    return report
