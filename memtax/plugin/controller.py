"""The side that stores results, judges means and writes the summaries. There is one, whatever `-n` is."""

from __future__ import annotations

import traceback
from collections import defaultdict
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import pytest

from memtax.analysis.limits import Verdict
from memtax.analysis.rewinding import SPIN
from memtax.analysis.saved_run import save_run
from memtax.analysis.summary import write_summaries
from memtax.core.commands import shown_path
from memtax.core.errors import MemtaxError
from memtax.machine.session import Session
from memtax.plugin.output import INCOMPLETE, Output
from memtax.plugin.progress import Progress
from memtax.plugin.state import RunState, path_option
from memtax.plugin.verdicts import emit
from memtax.run.finish.audit import audit, review_others
from memtax.run.finish.saved_limits import task_paths
from memtax.run.finish.suite_metrics import measure_suite_metrics
from memtax.run.manifests import publish, publish_entries, update_sample_list
from memtax.run.regenerate import finish_regeneration
from memtax.run.spec.case_spec import CaseId, Series, series_names
from memtax.run.steps.logs import hide_secrets_in_logs
from memtax.store.layout import MethodResults, without_frames, write_result
from memtax.store.schema import Result

_CUT_SHORT = (pytest.ExitCode.INTERRUPTED, pytest.ExitCode.INTERNAL_ERROR)


class Controller:
    def __init__(self, run: RunState, session: Session, benchmarks: Path) -> None:
        self._run = run
        self._session = session
        self._benchmarks = benchmarks
        self._writes = not run.config.option.memtax_stored_only
        self._ended: set[str] = set()
        self._recorded: dict[str, Result] = {}
        """This run's results, by case, without their per-frame scores."""
        self._unscored: set[str] = set()
        """Cases of tests that passed without asking for a score."""
        self._audited: dict[Series, MethodResults | None] = {}
        self._running = False
        self._output = Output(run)
        run.config.pluginmanager.register(self._output, "memtax-output")
        self._progress = Progress(run)
        run.config.pluginmanager.register(self._progress, "memtax-progress")

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["memtax"] = asdict(self._run.handover)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None, None, None]:
        """Before anyone counts the report, so that a result that cannot be stored fails its case."""
        if carried := vars(report).pop("memtax", None):
            self._ended.add(carried["case"])
            self._progress.ended(carried["case"], failed=report.failed)
            if carried["result"]:
                self._store(carried, report)
            elif report.passed:
                self._unscored.add(carried["case"])
        yield

    def _store(self, carried: dict[str, Any], report: pytest.TestReport) -> None:
        config, context = self._run.config, self._run.context
        spec = context.cases[carried["case"]]
        result = Result.model_validate_json(carried["result"])
        self._output.count(spec, carried["work"], carried["notes"])
        if carried["work"] != "reused":
            self._progress.timed(spec, report.duration)
        try:
            if self._writes:
                publish_entries(context.series[spec.series_name], context, result.provenance.loaded)
                write_result(spec.folder, result)
            self._recorded[spec.name] = without_frames(result)
            reused, video = carried["work"] == "reused", spec.folder / result.video
            config.hook.pytest_memtax_result(config=config, result=result, reused=reused, video=video)
        except Exception as error:
            report.outcome = "failed"
            report.longrepr = str(error) if isinstance(error, MemtaxError) else traceback.format_exc()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        options = self._run.config.option
        if options.collectonly or options.setuponly:
            return (yield)
        if self._writes:
            try:
                self._run.context.scoring.check()
            except MemtaxError as error:
                raise pytest.UsageError(str(error)) from None
        self._running = True
        with self._progress.shown():
            outcome = yield
            self._measure_suites()
            # From the session-finish hook, reports would come too late for the exit status.
            for verdict in self._verdicts():
                self._output.verdicts.append(verdict)
                emit(session, self._benchmarks, verdict, in_shard=bool(self._run.shard))
        return outcome

    @pytest.hookimpl(tryfirst=True, specname="pytest_sessionfinish")
    def pytest_say_if_incomplete(self, session: pytest.Session) -> None:
        """Before JUnit is written, and before anything slow: a cancelled job is killed within seconds."""
        if session.exitstatus in _CUT_SHORT and not session.config.option.collectonly:
            selection = set(self._run.selection())
            ended = f"{len(selection & self._ended)} of {len(selection)} cases ended" if selection else "no case began"
            message = f"The run is incomplete: {ended}, and the mean gates were not all judged. Run it again to resume."
            suite = next(iter(self._run.context.suites))
            emit(session, self._benchmarks, Verdict(INCOMPLETE, suite, "failed", message), in_shard=False)
            self._output.append_markdown([f"**memtax: {message}**"])

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self._session.stop_models()
        if not self._running:
            return
        hide_secrets_in_logs(self._run.context)
        selection, faults = set(self._run.selection()), self._output.faults
        selected = self._selected_series()
        for series in selected:
            # After Ctrl-C, a method that was never reached is not worth hashing its checkpoints for.
            if series.cases and self._run.context.has_read(series.method):
                with self._noting_faults():
                    self._summarize(series)
        if self._writes:
            self._finish_regeneration()
        if selection and session.exitstatus not in _CUT_SHORT:
            if not self._recorded and not self._unscored:
                advice = f" Check {self._run.context.file}: `memtax doctor` names what to set."
                faults.append("No case has a result." + ("" if session.testsfailed else advice))
            if self._writes:
                self._update_sample_lists(selected)
            if not self._run.shard:
                self._review_others(selected)
        if selection and (path := path_option(self._run.config, "save_baseline")):
            with self._noting_faults():
                self._save_run(path, selected, selection - self._recorded.keys())
        self._output.write_markdown()
        if faults and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    @contextmanager
    def _noting_faults(self) -> Iterator[None]:
        """An error outside any case fails the run at its end, and stops nothing else."""
        try:
            yield
        except MemtaxError as error:
            self._output.faults.append(str(error))

    def _selected_series(self) -> list[Series]:
        names = series_names(self._run.selection())
        return [series for series in self._run.context.series.values() if series.name in names]

    def _summarize(self, series: Series) -> None:
        stored = self._audit(series, selected=True)
        if self._writes:
            publish(series, self._run.context, stored.entries() if stored and stored.results else None)
        if stored:
            self._output.tables.append(write_summaries(series.folder) if self._writes else stored)

    def _measure_suites(self) -> None:
        if not (self._writes and self._run.context.suite_metrics):
            return
        for series in self._selected_series():
            if stored := self._audit(series, selected=True):
                with self._noting_faults():
                    measure_suite_metrics(series, self._run.context, stored)

    def _finish_regeneration(self) -> None:
        """A case that failed stays unfinished, like one that was never reached."""
        finished = self._recorded.keys() | self._unscored
        with self._noting_faults():
            finish_regeneration(case for name, case in self._run.context.cases.items() if name in finished)

    def _update_sample_lists(self, selected: list[Series]) -> None:
        with self._noting_faults():
            for series in self._run.context.series.values():
                if series not in selected:
                    update_sample_list(series, self._run.context)

    def _review_others(self, selected: list[Series]) -> None:
        """Who won depends on the methods that were not selected too, as long as their results are current."""
        context, suites = self._run.context, {SPIN, *(series.suite.name for series in selected)}
        current, stale = review_others(context, [series for series in selected if series.cases], mark=self._writes)
        self._output.stale += stale
        self._output.others = []
        for series in current:
            if series.suite.name in suites and (stored := self._audit(series, selected=False)) and stored.results:
                self._output.others.append(replace(stored, notice=None))

    def _verdicts(self) -> list[Verdict]:
        to_judge = set(self._run.selection()) - (self._unscored - self._recorded.keys())
        if not to_judge:
            return []
        # A case that failed or was skipped now does not pass on what an earlier run left.
        lost = defaultdict[str, dict[str, str]](dict)
        for case in map(CaseId.parse, to_judge - self._recorded.keys()):
            lost[case.series_name][case.sample] = "it has no result from this run"
        selected, verdicts = series_names(to_judge), []
        for name, series in self._run.context.series.items():
            gates = self._run.gates.means(series)
            if not gates or not (name in selected or series.folder.exists()):
                continue
            stored = self._audit(series, selected=name in selected)
            for gate in gates:
                if verdict := gate.judge(stored.without(lost[name]) if stored else None, lost[name]):
                    verdicts.append(verdict)
        return verdicts

    def _audit(self, series: Series, *, selected: bool) -> MethodResults | None:
        """None if the method's own files cannot be read. Its cases say why."""
        if series not in self._audited:
            self._audited[series] = None
            with suppress(MemtaxError):
                self._audited[series] = audit(series, self._run.context, self._recorded, mark=selected and self._writes)
        return self._audited[series]

    def _save_run(self, path: Path, selected: list[Series], unfinished: set[str]) -> None:
        audited = [stored for series in selected if (stored := self._audited.get(series))]
        if unfinished or len(audited) < len(selected):
            raise MemtaxError(f"{path} was not saved: {len(unfinished)} cases have no result. Finish the run first.")
        save_run(path, audited, task_paths(selected))
        self._output.remarks.append(f"Saved this run's scores in {shown_path(path)}")
