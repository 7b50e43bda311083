"""`memtax bundle`: a run's videos, inputs and scoring settings, as a project that needs no model."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Any

import tomli_w
from rich.filesize import decimal

from memtax.commands.bundle.contents import Contents
from memtax.commands.bundle.inputs import data_tables
from memtax.commands.bundle.leaks import refuse_leaks
from memtax.commands.bundle.metrics import metric_tables
from memtax.commands.bundle.videos import method_tables
from memtax.config import CONFIG_NAME, config_file, read_config
from memtax.config.scaffold import init
from memtax.config.values import locate
from memtax.core.commands import shown_path
from memtax.core.errors import ConfigError, InputError, some
from memtax.core.files import WriteError, write_text
from memtax.core.version import __version__
from memtax.run.context import Context, unmeasurable
from memtax.run.finish.audit import audit

_SCORING_SETTINGS = {"profile", "closure_reference", "revisit_gain", "camera_check", "kernels"}
_README = """\
# Videos and inputs for memtax {version}

Each `res_*` folder holds one method's videos on one suite, with the scores that its authors measured in `summary.csv`
and `per_sample.csv`. To measure them again, which needs no model, install memtax and run here:

```bash
pytest benchmarks
memtax report
```

The new scores go to `results/`. Generation times are those of the authors' run.
"""


def bundle(folder: Path, config: Path | None = None, out: Path | None = None) -> list[str]:
    """Write the bundle, whole or not at all, and return what to tell the user of it."""
    folder = locate(folder, Path.cwd())
    file = config_file(config)
    settings = read_config(file, locate(out, Path.cwd()) if out else None)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ConfigError(f"{folder} exists, and a bundle replaces nothing. Name a new folder.")
    if folder.resolve().is_relative_to(settings.out.resolve()):
        raise ConfigError(f"{folder} is in the results folder. Name a folder outside it.")
    context = Context(file, settings, unmeasured=unmeasurable(settings), stored_only=True)
    context.require_cases()
    audited = {series: audit(series, context, {}, mark=False) for series in context.series.values() if series.cases}
    results = {series: stored for series, stored in audited.items() if stored.results}
    if not results:
        raise InputError(f"{settings.out}: has no current result of {file.name}. Run `pytest benchmarks` first.")

    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent, prefix=f".{folder.name}.") as staging:
            contents = Contents(Path(staging, "bundle"))
            tables = _scoring_settings(context) | metric_tables(context, results, contents)
            tables |= data_tables(context, results, contents) | method_tables(results, contents)
            for series, stored in audited.items():
                if stored.missing:
                    contents.lacks.append(f"{series.name} has no current result for {some(stored.missing, 3)}.")
            _write_config_and_readme(contents, tables)
            refuse_leaks(contents, context)
            init(contents.folder)
            contents.folder.rename(folder)
    except OSError as error:
        raise WriteError(folder, error) from error

    size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    videos = sum(len(stored.every_result()) for stored in results.values())
    return [
        f"{shown_path(folder)} holds {videos} videos and their inputs, in {decimal(size)}.",
        *contents.remarks,
        *(f"Not in it: {lack}" for lack in contents.lacks),
        "Next: run `pytest benchmarks` in a copy of it, to see every score again.",
    ]


def _scoring_settings(context: Context) -> dict[str, Any]:
    config = context.config
    settings = config.model_dump(include=_SCORING_SETTINGS, exclude_none=True) | {"metrics": context.scoring.names}
    if profile := config.profiles.get(config.profile):
        settings["profiles"] = {config.profile: profile.model_dump() | {"size": profile.size or "native"}}
    return settings


def _write_config_and_readme(contents: Contents, tables: dict[str, Any]) -> None:
    write_text(contents.folder / CONFIG_NAME, tomli_w.dumps(tables))
    readme = _README.format(version=__version__)
    if contents.lacks:
        readme += "\n## Not in this folder\n\n" + "".join(f"- {lack}\n" for lack in contents.lacks)
    write_text(contents.folder / "README.md", readme)
