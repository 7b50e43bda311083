"""A static page about a results folder. It opens from disk and needs no network."""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from memtax.analysis.comparability import environment_of
from memtax.analysis.folders import Folders, own_name
from memtax.analysis.leaderboard import by_dataset, leaderboard
from memtax.core.errors import ConfigError, some
from memtax.core.files import user_path, write_text
from memtax.core.version import __version__
from memtax.reporting.cells import cells, headings
from memtax.reporting.chart_files import ChartFiles
from memtax.reporting.dataset_view import ChartRequest, Json, dataset_view
from memtax.reporting.media import Media
from memtax.reporting.methods import methods_text
from memtax.reporting.paths import without_paths
from memtax.reporting.samples import changed_notes, sample_views, unshown_videos
from memtax.reporting.selection import SelectedResults, select
from memtax.reporting.table import CAPTION, LABEL, PaperTable, table_of
from memtax.store.layout import MethodResults

_TITLE = b"<title>memtax report</title>"


def report(
    results: Folders,
    *,
    reference: str | None = None,
    published: bool = False,
    seed: int = 0,
    max_previews: int | None = None,
    out: str | Path | None = None,
    standalone: str | Path | None = None,
    methods: Sequence[str] = (),
    names: Mapping[str, str] | None = None,
    metrics: Sequence[str] = (),
    tasks: Sequence[str] = (),
    intervals: bool = False,
    shared: bool = False,
    caption: str = CAPTION,
    label: str = LABEL,
    all_charts: bool = False,
) -> Path:
    """Write the page, with charts, the paper's table and methods.md beside it, and return the page's path.

    They go to `report/` in the first results folder, or to `out`. `standalone` is an `out` that gets a copy of every
    video, and no absolute path.
    Without `reference`, benefit and tax are measured against i3dm, or another method that the page names.
    Videos that browsers cannot play are converted, worst sample first and at most `max_previews` in one call.
    Charts are written as files for the view that each suite opens on, for `metrics` and `tasks`, or with `all_charts`.
    The other options are those of `paper_table`.
    """
    if out is not None and standalone is not None:
        raise ConfigError("--out and --standalone both name the report's folder. Give one of them.")
    selection = select(results, methods=methods, names=names, metrics=metrics, published=published)
    if not selection.stored:
        raise ConfigError(f"{some(selection.folders)} has no results for these methods. Name one that was run.")
    if reference is not None:
        measured = [name for name, shown in selection.names.items() if shown in selection.styles]
        selection.check("reference", [reference], [*measured, *map(own_name, measured)])
    page = _place(selection, out or standalone) / "index.html"

    table = table_of(selection, published=published, tasks=tasks, shared=shared, seed=seed if intervals else None)
    table = replace(table, caption=caption, label=label)
    table.write(page.parent)
    write_text(page.parent / "methods.md", methods_text(table, seed))
    request = ChartRequest(all_charts, tasks, selection.asked, shared)
    with tempfile.TemporaryDirectory() as spare:
        # The digests' cache names the files by their paths, so it stays out of a folder that will be sent.
        digests = selection.digests(page.parent if standalone is None else Path(spare))
        media = Media(page.parent, selection.folders[0], digests, standalone=standalone is not None)
        charts, datasets = ChartFiles(page.parent), []
        for members in by_dataset(selection.stored).values():
            whole = leaderboard(members, selection.columns(members), seed=seed)
            view = dataset_view(selection, whole, reference, seed, charts, request)
            samples = sample_views(whole, media)
            datasets.append(view | {"samples": samples, "changed": changed_notes(samples)})

        # The rest can take long, so the page is written first: it is of use at once, and after an interruption.
        _write_page(page, selection, table, datasets, media)
        charts.write()
        if media.make(max_previews, f"Converting for the browser ({page} is ready to open)"):
            _write_page(page, selection, table, datasets, media)
    # Previews take long to make, so those of the methods that were left out stay for the next whole report.
    if standalone is not None or not methods:
        media.prune()
    for remark in (selection.left_out, unshown_videos(datasets, media.problems)):
        if remark:
            print(remark, file=sys.stderr)
    return page


def _place(selection: SelectedResults, asked: str | Path | None) -> Path:
    usual = Path("report") if selection.starts_with_release else selection.folders[0] / "report"
    folder = selection.writable(usual if asked is None else user_path(asked))
    page = folder / "index.html"
    if asked is not None and page.is_file():
        with page.open("rb") as file:
            if _TITLE not in file.read(1000):
                raise ConfigError(f"{page} is not a memtax report, and would be replaced. Name another folder.")
    return Path(os.path.normpath(folder))


def _write_page(page: Path, selection: SelectedResults, table: PaperTable, datasets: list[Json], media: Media) -> None:
    data = {
        "datasets": datasets,
        "methods": {
            name: {"memory": selection.memory[name], **asdict(style)} for name, style in selection.styles.items()
        },
        "tableIsShared": table.shared,
        "problems": media.problems,
        "unshown": unshown_videos(datasets, media.problems),
    }
    settings = [_settings(stored) for stored in selection.stored if stored.results or stored.stated]
    if media.standalone:
        data, settings = without_paths(data), without_paths(settings)
    loader = PackageLoader("memtax.reporting", "page")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.globals |= {"cells": cells, "headings": headings, "version": __version__}
    write_text(page, environment.get_template("index.html").render(data=data, table=table, settings=settings))


def _settings(stored: MethodResults) -> tuple[str, dict[str, Any]]:
    """How one method's results were made."""
    info = stored.manifest.method_info
    facts = {
        "Videos": "as released" if stored.released else info.adapter or info.kind,
        "Camera control": info.labels.camera_control,
        "Field of view": "ignored" if info.labels.honours_fov is False else None,
        "Seeds": some(stored.seeds, 100) or info.seed,
        "Options": ", ".join(f"{name}={value}" for name, value in info.options.items()),
        "Upstream commit": info.upstream_commit,
        "Profile": stored.manifest.scoring.profile,
        "Environment": ", ".join(f"{name}={value}" for name, value in environment_of(stored.results.values()).items()),
    }
    return stored.manifest.name, {name: value for name, value in facts.items() if value not in (None, "")}
