"""A bundle's custom metrics: their code, and the files that they read."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from memtax.commands.bundle.contents import Contents
from memtax.core.errors import ConfigError, some
from memtax.core.secrets import is_secret
from memtax.metrics.custom import CustomMetric
from memtax.models.process.tracer import WEIGHTS_SUFFIXES
from memtax.run.context import Context
from memtax.run.dependencies.entries import parse
from memtax.run.dependencies.ignore import Ignore
from memtax.run.dependencies.metric_files import WRITTEN, is_users
from memtax.run.dependencies.names import FileNames
from memtax.run.spec.arguments import named_files
from memtax.run.spec.case_spec import Series
from memtax.store.layout import MethodResults

_LOG = re.compile(r"\.(log|out|err)(\.[0-9]+)?$")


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

    code = {Path(path).resolve() for metric in metrics for path in metric.code().sources}
    _refuse_shared_code(context, code)
    of_the_models, ignore = _files_of_the_models(context, results) - code, Ignore(project, context.config.out)
    copied, withheld = [], []
    for file in sorted(file for file in files if file.is_file() and not _LOG.search(file.name)):
        place = _place(file, homes)
        if place and not _is_private(file, of_the_models):
            contents.copy(file, place)
            copied.append(place)
        elif place or is_users(str(file), ignore):
            withheld.append(place or file.name)
    if copied:
        contents.remarks.append(f"Your metrics' files are in it: {some(copied, 50)}.")
    if withheld:
        contents.lacks.append(
            f"{some(withheld, 50)}, which a custom metric may read. Files of a model, credentials, and files outside "
            "the project are never copied."
        )
    return {"custom_metrics": tables} if tables else {}


def _refuse_shared_code(context: Context, metric_code: set[Path]) -> None:
    for method in context.methods.values():
        own = named_files(method.table, context.file.parent) if method.table.command else [Path(method.source)]
        for file in own:
            if file.resolve() in metric_code:
                raise ConfigError(
                    f"{file} is the code of {method.name}, and a custom metric needs it too. A bundle holds no model, "
                    "so move what the metric needs to a file of its own."
                )


def _files_of_the_models(context: Context, results: Mapping[Series, MethodResults]) -> set[Path]:
    """Their Python files and weights. A folder stands for all that is in it."""
    paths = set()
    for series, stored in results.items():
        fingerprint = context.fingerprint(series.method)
        names = FileNames(series.method, fingerprint.weights)
        paths |= {*names.weights, *map(Path, fingerprint.code)}
        for entry in map(parse, stored.entries()):
            if entry.kind == "file" and entry.name.endswith((".py", *WEIGHTS_SUFFIXES)):
                paths.add(names.path(entry.name) or Path(entry.name))
    return {path.resolve() for path in paths}


def _is_private(file: Path, of_the_models: set[Path]) -> bool:
    real = file.resolve()
    is_a_credential = file.name.startswith(".env") or (file.suffix != ".py" and is_secret(file.stem, ""))
    return is_a_credential or not of_the_models.isdisjoint([real, *real.parents])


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
