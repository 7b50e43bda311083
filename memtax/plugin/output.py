"""What the controller tells people: before the work, and after it."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from typing import Any

import pytest

from memtax.analysis.limits import Verdict
from memtax.core.errors import some, suggest
from memtax.core.files import WriteError
from memtax.core.secrets import hide, secrets_in_the_environment
from memtax.plugin.clock import Clock
from memtax.plugin.run import Run, path_option
from memtax.plugin.selectors import DATA_KEYS, keyword_words
from memtax.reporting.cells import escape_markdown
from memtax.reporting.terminal import markdown_table, terminal_table
from memtax.run.cases import CaseSpec
from memtax.run.context import not_measured
from memtax.run.fingerprint import commit_warning
from memtax.run.regenerate import resuming
from memtax.run.remarks import unlike_references
from memtax.run.selection import series_name
from memtax.store.layout import MethodResults

_MOST_NOTES = 20


class Output:
    def __init__(self, run: Run) -> None:
        self._run = run
        self.warnings = [*not_measured(run.context.unmeasured), *unlike_references(run.context)]
        self._clock = Clock(run)
        self._work = Counter[str]()
        self._notes: dict[str, list[str]] = defaultdict(list)
        self._failed: dict[str, str] = {}
        self._announced = False
        self.tables: list[MethodResults] = []
        self.verdicts: list[Verdict] = []
        self.remarks: list[str] = []
        self.faults: list[str] = []
        """What went wrong outside any case. Each makes the run fail."""

    def count(self, spec: CaseSpec, work: str, notes: list[str], seconds: float) -> None:
        self._work[work] += 1
        self._clock.ended(spec, seconds if work != "reused" else None)
        for note in notes:
            self._notes[f"{spec.series_name}: {note}"].append(spec.place)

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
            line = f"{suite} has {len(listing.samples)} samples"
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
    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        lines = [terminal_table(self.tables), ""] if self.tables else []
        lines += self._account() if self._run.selection() else self._nothing_selected() if self._announced else []
        if lines and not self._run.config.option.no_summary:
            terminalreporter.section("memtax")
            terminalreporter.line("\n".join(lines))
        for warning in self.warnings:
            terminalreporter.line(f"WARNING: {warning}", yellow=True)
        for fault in self.faults:
            terminalreporter.line(f"ERROR: {fault}", red=True)

    def write_markdown(self) -> None:
        outcomes = Counter(verdict.outcome for verdict in self.verdicts)
        gates = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.items())
        unjudged = [verdict.message for verdict in self.verdicts if verdict.outcome == "not judged"]
        failed = [f"{name}: {reason}" for name, reason in self._failed.items()]
        failed += hide(self.faults, secrets_in_the_environment())
        notes = [f"Mean gates: {gates}."] if gates else []
        sections = {f"Failed ({len(failed)})": failed[:50], "Notes": notes + unjudged + self._account() + self.warnings}
        parts = ["## memtax", *([markdown_table(self.tables)] if self.tables else [])]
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
        counts = Counter(map(series_name, self._run.selection()))
        methods = [series.method for series in self._run.context.series.values() if series.name in counts]
        warnings = list(dict.fromkeys(filter(None, map(commit_warning, methods))))
        if self._run.config.option.memtax_regenerate == "resume" and not self._run.context.stored_only:
            cases = self._run.context.cases
            selected = [cases[name] for name in self._run.selection() if name in cases]
            warnings += filter(None, [resuming(selected, self._run.handover.started)])
        self.warnings += warnings
        reporter = self._run.config.pluginmanager.get_plugin("terminalreporter")
        if counts and reporter:
            reporter.write_line(f"memtax: selected {', '.join(f'{count} of {name}' for name, count in counts.items())}")
            for warning in warnings:
                reporter.write_line(f"memtax: WARNING: {warning}", yellow=True)

    def _account(self) -> list[str]:
        lines = [f"{note} [{some(samples, 3)}]" for note, samples in list(self._notes.items())[:_MOST_NOTES]]
        if len(self._notes) > _MOST_NOTES:
            lines.append(f"{len(self._notes) - _MOST_NOTES} more notes are in the samples' metrics.json.")
        if self._work:
            work = self._work
            lines.append(
                f"{work['generated']} generated, {work['scored']} scored from existing videos, "
                f"{work['reused']} reused. Results are in {self._run.context.config.out}"
            )
        return lines + self.remarks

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
