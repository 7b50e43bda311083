"""What `memtax doctor` checks of the data, for one case. A check that has passed is not made again."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from memtax.core.errors import InputError
from memtax.core.records import Record
from memtax.datasets.disk import remembered
from memtax.datasets.exported import EXPORTED_FILES, check_export
from memtax.run.context import Context
from memtax.run.keys import poses_key
from memtax.run.spec.case_spec import CaseSpec
from memtax.store.layout import work_folder

CHECK_VERSION = 2
"""Raise it when a check comes to refuse more."""


class _SuiteFaults(Record):
    faults: list[str]


def check_sample(case: CaseSpec, context: Context) -> None:
    """Refuse poses that do not fit their clip, and an imported video that was made from other inputs."""
    sample = case.sample
    if files := sample.checked_files():
        _once(context, repr(sample), files, sample.check)
    if case.method.imported and (folder := case.method.imported.export_folder(sample)):
        extras, files = case.extras, [folder / name for name in EXPORTED_FILES]
        with suppress(InputError):
            files.append(sample.first_frame())
        poses = None if extras.poses is None else poses_key(extras.poses)
        inputs = [extras.prompt, poses, repr(extras.lens), repr(sample)]
        _once(context, inputs, files, partial(check_export, folder, sample))


def check_suite(case: CaseSpec, context: Context) -> None:
    """Before generating: refuse what shows only in all the samples of the case's task together."""
    series, mode = context.series[case.series_name], case.sample.mode

    def find() -> _SuiteFaults:
        return _SuiteFaults(
            faults=series.suite.faults([sample for sample in series.listing.samples if sample.mode == mode])
        )

    if faults := context.cache.get(f"faults.{case.suite}.{mode}", _SuiteFaults, find).faults:
        raise InputError("\n".join(faults))


def _once(context: Context, settings: object, files: Sequence[Path], check: Callable[[], None]) -> None:
    remembered(work_folder(context.config.out) / "checked", [CHECK_VERSION, settings], files, check)
