"""What the controller tells people: before the work, and after it."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from contextlib import suppress
from typing import Any

import pytest

from memtax.analysis.folders import method_order
from memtax.analysis.limits import Verdict
from memtax.config import default_out
from memtax.core.commands import memtax_command, shown_path
from memtax.core.errors import MemtaxError, quantity, some, suggest
from memtax.core.files import WriteError
from memtax.core.secrets import hide, secrets_in_the_environment
from memtax.plugin.case_filter import DATA_KEYS, keyword_words
from memtax.plugin.state import RunState, path_option
from memtax.reporting.cells import escape_markdown
from memtax.reporting.screen import answer, screen, wrapped
from memtax.reporting.terminal import markdown_table, terminal_table
from memtax.run.context import not_measured
from memtax.run.dependencies.fingerprinting import commit_warning
from memtax.run.regenerate import resuming
from memtax.run.remarks import unlike_references
from memtax.run.spec.case_spec import CaseId, CaseSpec
from memtax.store.layout import MethodResults

INCOMPLETE = "run[incomplete]"
"""The test case that fails when a run is cut short."""
_MOST_NOTES, _MOST_NOTES_IN_BRIEF = 20, 3


class Output:
    def __init__(self, run: RunState) -> None:
        self._run = run
        self.warnings = [*not_measured(run.context.unmeasured), *unlike_references(run.context)]
        """Said before the work begins."""
        self._work = Counter[str]()
        self._notes: dict[str, list[CaseSpec]] = defaultdict(list)
        self._failed: dict[str, str] = {}
        self._announced = False
        self.tables: list[MethodResults] = []
        """The results of the selected methods."""
        self.others: list[MethodResults] | None = None
        """The current results that were not selected. None in a shard or an interrupted run, which does not look."""
        self.stale: list[str] = []
        """A sentence for each folder that was not selected, and is not current."""
        self.verdicts: list[Verdict] = []
        self.remarks: list[str] = []
        self.faults: list[str] = []
        """What went wrong outside any case. Each makes the run fail."""

    def count(self, spec: CaseSpec, work: str, notes: list[str]) -> None:
        self._work[work] += 1
        for note in notes:
            self._notes[note].append(spec)

    def pytest_sessionstart(self) -> None:
        """pytest-benchmark's wide table would push the scores off the screen, so it shows only if it is asked for."""
        config = self._run.config
        asked = any(
            re.match(r"--benchmark-(col|comp|hist|verb|sort|group)", arg) for arg in config.invocation_params.args
        )
        if (timings := getattr(config, "_benchmarksession", None)) and not asked:
            timings.quiet = True

    def pytest_report_header(self) -> list[str]:
        context = self._run.context
        lines = [f"config {context.file}, results in {context.config.out}"]
        for suite, listing in context.listings.items():
            line = f"{suite} has {quantity(len(listing.samples), 'sample')}"
            if listing.absent:
                line += f", {len(listing.absent)} absent from the download ({some(listing.absent, 3)})"
            lines += [line, *listing.notes]
        return [f"memtax: {line}" for line in (*lines, *self._run.gates.notes, *self.warnings)]

    @pytest.hookimpl(trylast=True)
    def pytest_collection_finish(self) -> None:
        self._announce()

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_xdist_node_collection_finished(self) -> None:
        self._announce()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed:
            self._failed[report.nodeid.rpartition("::")[2]] = report.longreprtext.strip().partition("\n")[0]

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self, terminalreporter: Any, exitstatus: int) -> None:
        lines = [self._results(), ""] if self.tables else []
        if self._run.selection():
            lines += self._account(in_full=self._run.is_verbose)
        elif self._announced:
            lines += self._nothing_selected()
        is_shown = not self._run.config.option.no_summary
        if lines and is_shown:
            terminalreporter.section("memtax")
            terminalreporter.line("\n".join(lines))
        for warning in self.warnings + self._limited(self.stale, "more results are not current", self._run.is_verbose):
            terminalreporter.line("\n".join(wrapped([f"WARNING: {warning}"])), yellow=True)
        for fault in self.faults:
            terminalreporter.line(f"ERROR: {fault}", red=True)
        if self.tables and is_shown:
            terminalreporter.line(self._next_step(exitstatus), bold=True)

    def write_markdown(self) -> None:
        outcomes = Counter(verdict.outcome for verdict in self.verdicts)
        gates = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.items())
        unjudged = [verdict.message for verdict in self.verdicts if verdict.outcome == "not judged"]
        failed = [f"{name}: {reason}" for name, reason in self._failed.items()]
        failed += hide(self.faults, secrets_in_the_environment())
        notes = [f"Mean gates: {gates}."] if gates else []
        notes += [*unjudged, *self._account(in_full=True), *self.warnings, *self.stale]
        sections = {f"Failed ({len(failed)})": failed[:50], "Notes": notes}
        parts = ["## memtax"]
        if self.tables:
            parts += [*map(escape_markdown, self._answer()), markdown_table(self.tables)]
        for title, lines in sections.items():
            if lines:
                parts += [f"### {title}", "\n".join(f"- {escape_markdown(line)}" for line in lines)]
        self.append_markdown(parts)

    def append_markdown(self, parts: list[str]) -> None:
        if not (path := path_option(self._run.config, "summary")):
            return
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("a", encoding="utf-8", errors="backslashreplace") as file:
                file.write("\n\n".join(part.rstrip() for part in parts) + "\n\n")
        except OSError as error:
            self.faults.append(str(WriteError(path, error)))

    def _announce(self) -> None:
        """Show what was selected before any GPU time is spent on it."""
        if self._announced:
            return
        self._announced = True
        ids = [CaseId.parse(name) for name in self._run.selection()]
        selected_series = {case.series_name for case in ids}
        methods = [series.method for name, series in self._run.context.series.items() if name in selected_series]
        warnings = list(dict.fromkeys(filter(None, map(commit_warning, methods))))
        if self._run.config.option.memtax_regenerate == "resume" and not self._run.context.stored_only:
            cases = self._run.context.cases
            selected = [cases[name] for name in self._run.selection() if name in cases]
            if resumes := resuming(selected, self._run.handover.started):
                warnings.append(resumes)
        self.warnings += warnings
        reporter = self._run.config.pluginmanager.get_plugin("terminalreporter")
        if ids and reporter:
            names = some(dict.fromkeys(case.method for case in ids), 10)
            suites = some(dict.fromkeys(case.suite for case in ids), 10)
            reporter.write_line(f"memtax: selected {quantity(len(ids), 'case')}: {names} on {suites}")
            for warning in warnings:
                reporter.write_line(f"memtax: WARNING: {warning}", yellow=True)

    def _rivals(self) -> tuple[list[MethodResults], list[MethodResults]]:
        """The results on the suites that were selected, and those on other suites."""
        suites = {stored.manifest.suite for stored in self.tables}
        known = sorted([*self.tables, *(self.others or ())], key=method_order)
        return (
            [stored for stored in known if stored.manifest.suite in suites],
            [stored for stored in known if stored.manifest.suite not in suites],
        )

    def _results(self) -> str:
        rivals, on_other_suites = self._rivals()
        if self._run.is_verbose:
            return "\n".join([terminal_table(rivals), "", *self._answer()])
        return screen(rivals, on_other_suites, names_a_winner=self.others is not None)

    def _answer(self) -> list[str]:
        return [] if self.others is None else answer(*self._rivals())

    def _account(self, *, in_full: bool) -> list[str]:
        """What the run did, and why it did any of it again."""
        notes = []
        for note, specs in self._notes.items():
            methods = some(dict.fromkeys(spec.method.name for spec in specs))
            if in_full or len(specs) == 1:
                notes.append(f"{methods}: {note} [{some((spec.name for spec in specs), 3)}]")
            else:
                notes.append(f"{methods}: {note} [{len(specs)} cases]")
        lines = self._limited(notes, "more notes are in the samples' metrics.json", in_full)
        if work := self._work:
            lines.append(
                f"{work['generated']} generated, {work['scored']} scored from existing videos, "
                f"{work['reused']} reused. Results are in {shown_path(self._run.context.config.out)}/"
            )
        return lines + self.remarks

    @staticmethod
    def _limited(lines: list[str], the_rest: str, in_full: bool) -> list[str]:
        most = _MOST_NOTES if in_full else _MOST_NOTES_IN_BRIEF
        return lines if len(lines) <= most + 1 else [*lines[:most], f"{len(lines) - most} {the_rest}."]

    def _next_step(self, exitstatus: int) -> str:
        if exitstatus == pytest.ExitCode.INTERRUPTED and self._failed.keys() <= {INCOMPLETE}:
            return "Next: run the same command again to resume."
        if self._failed or self.faults:
            return "Next: mend what failed, and run the same command again. Finished work is kept."
        out = self._run.context.config.out
        folder = [shown_path(out)]
        with suppress(MemtaxError):
            if default_out() == out:
                folder = []
        # Each has its own line, since outside an activated environment each begins with the program's path.
        report, summarize = memtax_command("report", *folder), memtax_command("summarize", *folder)
        return f"Next: `{report}` for the videos, and tables for a paper.\n      `{summarize}` has each task."

    def _nothing_selected(self) -> list[str]:
        context, words = self._run.context, keyword_words(self._run.config)
        lines = [
            f"No case was selected. {context.file} has {some((series.name for series in context.series.values()), 20)}."
        ]
        ids = [sample.id for listing in context.listings.values() for sample in listing.samples]
        names = " ".join([*context.methods, *DATA_KEYS, *context.suites, *ids]).lower()
        for word in words:
            if word in DATA_KEYS and word not in context.listings:
                lines.append(f"To run {word}, add under [data]: {'; '.join(DATA_KEYS[word])}")
            elif word not in names:
                lines.append(f"'{word}' matches no case. {suggest(word, [*context.methods, *context.listings])}")
        return lines
