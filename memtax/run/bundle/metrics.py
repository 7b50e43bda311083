"""A bundle's custom metrics: their code, and the files that they read."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from memtax.core.errors import some
from memtax.metrics.custom import CustomMetric
from memtax.run.bundle.contents import Contents
from memtax.run.cases import Series
from memtax.run.context import Context
from memtax.run.dependencies.ignore import Ignore
from memtax.run.metric_files import WRITTEN, is_users
from memtax.store.layout import MethodResults


def metric_tables(context: Context, results: Mapping[Series, MethodResults], contents: Contents) -> dict[str, Any]:
    """Files of the project keep their places, so that the code finds them."""
    project, metrics = context.file.parent, [*context.video_metrics, *context.suite_metrics]
    homes = {project: Path(), project.resolve(): Path()}
    for metric in metrics:
        if (file := _file_of(metric)) and not _place(file, homes):
            homes[file.parent] = Path("metrics", metric.name)

    files, tables = _files_read(project, results), {}
    for metric in metrics:
        table = context.config.custom_metrics[metric.name]
        files |= set(map(Path, [*metric.code().sources, *metric.code().stamps]))
        tables[metric.name] = table.model_dump(exclude={"watch"})
        if file := _file_of(metric):
            tables[metric.name]["function"] = f"{_place(file, homes)}:{metric.source.rpartition(':')[2]}"

    ignore, copied, elsewhere = Ignore(project, context.config.out), [], []
    for file in sorted(file for file in files if file.is_file() and file.suffix != ".log"):
        if place := _place(file, homes):
            contents.copy(file, place)
            copied.append(place)
        elif is_users(str(file), ignore):
            elsewhere.append(file.name)
    if copied:
        contents.remarks.append(f"Your metrics' files are in it: {some(copied, 10)}.")
    if elsewhere:
        contents.lacks.append(f"{some(elsewhere, 10)}, which the custom metrics read from outside the project.")
    return {"custom_metrics": tables} if tables else {}


def _file_of(metric: CustomMetric) -> Path | None:
    """None for a function that is given by its module's name."""
    source = metric.source.rpartition(":")[0]
    return Path(source) if source.endswith(".py") else None


def _place(file: Path, homes: Mapping[Path, Path]) -> Path | None:
    """A package that is installed in the project's own environment is not the project's."""
    if "site-packages" in file.parts:
        return None
    return next((place / file.relative_to(home) for home, place in homes.items() if file.is_relative_to(home)), None)


def _files_read(project: Path, results: Mapping[Series, MethodResults]) -> set[Path]:
    digests: dict[str, str] = {}
    for stored in results.values():
        for result in stored.every_result():
            digests |= result.provenance.metric_files
        for score in stored.suite_scores.values():
            digests |= score.metric_files
    return {project / name for name, digest in digests.items() if digest != WRITTEN}
