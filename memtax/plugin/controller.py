"""The side that stores results, judges means and writes the summaries. There is one, whatever `-n` is."""

from __future__ import annotations

import traceback
from collections.abc import Generator
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pytest

from memtax.analysis.limits import Verdict
from memtax.analysis.saved_run import save_baseline
from memtax.analysis.summary import write_summaries
from memtax.core.errors import MemtaxError
from memtax.metrics.lpips.weights import check_alexnet
from memtax.plugin.output import Output
from memtax.plugin.run import Run, path_option
from memtax.plugin.verdicts import emit
from memtax.run.audit import audit
from memtax.run.plan import Track
from memtax.runtime.session import Session
from memtax.store.layout import MethodResults, method_folder, write_result
from memtax.store.schema import Result


class Controller:
    def __init__(self, run: Run, session: Session, benchmarks: Path, warning: str | None) -> None:
        self._run = run
        self._session = session
        self._benchmarks = benchmarks
        self._recorded: set[str] = set()
        self._audited: dict[Track, MethodResults | None] = {}
        self._running = False
        self._output = Output(run, warning)
        run.config.pluginmanager.register(self._output, "memtax-output")

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["memtax"] = asdict(self._run.handover)

    @pytest.hookimpl(tryfirst=True)
    def pytest_memtax_result(self, result: Result) -> None:
        write_result(method_folder(self._run.plan.config.out, result.suite, result.method) / result.sample, result)
        self._recorded.add(f"{result.suite}/{result.method}/{result.sample}")

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None, None, None]:
        """Before anyone counts the report, so that a result that cannot be stored fails its case."""
        carried = vars(report).pop("memtax", None)
        if carried and carried["result"]:
            result = Result.model_validate_json(carried["result"])
            self._output.count(result, carried["work"], carried["notes"])
            try:
                self._run.config.hook.pytest_memtax_result(config=self._run.config, result=result)
            except Exception as error:
                report.outcome = "failed"
                report.longrepr = str(error) if isinstance(error, MemtaxError) else traceback.format_exc()
        yield

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        options = self._run.config.option
        if options.collectonly or options.setuponly:
            return (yield)
        if "lpips" in self._run.plan.config.metrics and not options.memtax_stored_only:
            try:
                check_alexnet()
            except MemtaxError as error:
                raise pytest.UsageError(str(error)) from None
        self._running = True
        outcome = yield
        # From the session-finish hook, reports would come too late for the exit status.
        for verdict in self._verdicts():
            self._output.verdicts.append(verdict)
            emit(session, self._benchmarks, verdict, in_shard=bool(self._run.shard))
        return outcome

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self._session.stop_models()
        if not self._running:
            return
        selection, faults = self._run.selection(), self._output.faults
        names = {name.rpartition("/")[0] for name in selection}
        tracks = [track for track in self._run.plan.tracks if track.name in names]
        # After Ctrl-C, a method that was never reached is not worth hashing its checkpoints for.
        for track in (track for track in tracks if self._run.plan.has_read(track.method)):
            try:
                track.publish()
                if self._audit(track, selected=True):
                    self._output.tables.append(write_summaries(track.folder))
            except MemtaxError as error:
                faults.append(str(error))
        if selection and not self._recorded and session.exitstatus != pytest.ExitCode.INTERRUPTED:
            faults.append(f"No case has a result. Check {self._run.plan.file}: `memtax doctor` names what to set.")
        if selection and (path := path_option(self._run.config, "save_baseline")):
            self._save_baseline(path, tracks, set(selection) - self._recorded)
        self._output.write_markdown()
        if faults and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def _verdicts(self) -> list[Verdict]:
        selection = set(self._run.selection())
        verdicts: list[Verdict | None] = []
        for track in self._run.plan.tracks if selection else ():
            gates = self._run.gates.means(track)
            selected = {sample.id for sample in track.listing.samples if f"{track.name}/{sample.id}" in selection}
            if not gates or not (selected or track.folder.exists()):
                continue
            if stored := self._audit(track, selected=bool(selected)):
                # A case that failed or was skipped now does not pass on what an earlier run left.
                lost = {sample for sample in selected if f"{track.name}/{sample}" not in self._recorded}
                results = {sample: result for sample, result in stored.results.items() if sample not in lost}
                stored = MethodResults(stored.folder, stored.manifest, results, stored.missing)
            verdicts += [gate.judge(stored, selected) for gate in gates]
        return [verdict for verdict in verdicts if verdict]

    def _audit(self, track: Track, *, selected: bool) -> MethodResults | None:
        """None if the method's own files cannot be read. Its cases say why."""
        if track not in self._audited:
            self._audited[track] = None
            with suppress(MemtaxError):
                self._audited[track] = audit(track, self._recorded, mark=selected)
        return self._audited[track]

    def _save_baseline(self, path: Path, tracks: list[Track], unfinished: set[str]) -> None:
        audited = [stored for track in tracks if (stored := self._audited.get(track))]
        try:
            if unfinished or len(audited) < len(tracks):
                raise MemtaxError(
                    f"{path} was not saved: {len(unfinished)} cases have no result. Finish the run first."
                )
            save_baseline(path, audited)
            self._output.remarks.append(f"Saved the baseline {path}")
        except MemtaxError as error:
            self._output.faults.append(str(error))
