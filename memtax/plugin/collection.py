"""Turning the plan into pytest items, and choosing among them."""

from __future__ import annotations

import pytest

from memtax.core.protocol import SUITES, TASKS
from memtax.plugin.run import Run
from memtax.plugin.selectors import Selectors
from memtax.run.shards import shard
from memtax.run.spec import Subject


def subject_of(item: pytest.Item | None) -> Subject | None:
    subject = getattr(getattr(item, "callspec", None), "params", {}).get("case")
    return subject if isinstance(subject, Subject) else None


def _suite_of(node: pytest.Item) -> str | None:
    """The suite of a function that takes `case`."""
    takes_case = "case" in getattr(node, "fixturenames", ())
    return next((suite for suite in SUITES if takes_case and node.get_closest_marker(suite)), None)


class Collection:
    def __init__(self, run: Run, selectors: Selectors) -> None:
        self._run = run
        self._selectors = selectors

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if suite := _suite_of(metafunc.definition):
            marks = {mode: getattr(pytest.mark, mode) for mode in TASKS}
            cases = [
                pytest.param(Subject(track, sample), id=f"{track.method.name}-{sample.id}", marks=marks[sample.mode])
                for track in self._run.plan.tracks
                if track.suite == suite
                for sample in track.listing.samples
            ]
            metafunc.parametrize("case", cases or [None], indirect=True)

    @pytest.hookimpl(tryfirst=True, specname="pytest_collection_modifyitems")
    def pytest_drop_empty_suites(self, items: list[pytest.Item]) -> None:
        """A suite without data has no cases, not a skipped one."""
        items[:] = [item for item in items if subject_of(item) or not _suite_of(item)]

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, config: pytest.Config, items: list[pytest.Item]) -> None:
        """After `-k` and `-m`: apply the selectors and the shard, and put each method's cases together."""
        subjects = {item: subject for item in items if (subject := subject_of(item))}
        chosen = [subject for subject in subjects.values() if subject in self._selectors]
        kept = set(shard(chosen, *self._run.shard) if self._run.shard else chosen)
        if dropped := [item for item, subject in subjects.items() if subject not in kept]:
            config.hook.pytest_deselected(items=dropped)
        items[:] = sorted(
            (item for item in items if item not in subjects or subjects[item] in kept),
            key=lambda item: subjects[item].track.method.name if item in subjects else "",
        )

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._run.publish_selection([subject.name for item in session.items if (subject := subject_of(item))])
