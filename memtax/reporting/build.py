"""A static page about a results folder. It opens from disk and needs no network."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from memtax.analysis.footing import by_dataset, environment_of
from memtax.core.errors import ConfigError
from memtax.core.files import user_path, write_text
from memtax.core.version import __version__
from memtax.reporting.boards import dataset_view
from memtax.reporting.chart_files import ChartFiles
from memtax.reporting.media import Media
from memtax.reporting.samples import changed_notes, sample_views
from memtax.reporting.study import Study, check_names, read_study
from memtax.reporting.table import CAPTION, LABEL, PaperTable, table_blocks

_TITLE = b"<title>memtax report</title>"


def report(
    results: str | Path,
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
) -> Path:
    """Write the page, with its charts and the paper's table beside it, and return the page's path.

    They go to `report/` in the results folder, or to `out`. `standalone` is an `out` that gets a copy of every video.
    Without `reference`, benefit and tax are measured against i3dm, or another method that the page names.
    Videos that browsers cannot play are converted, worst sample first and at most `max_previews` in one call.
    The other options are those of `paper_table`.
    """
    if out is not None and standalone is not None:
        raise ConfigError("--out and --standalone both name the report's folder. Give one of them.")
    study = read_study(results, methods=methods, names=names, metrics=metrics, published=published)
    if not study.stored:
        raise ConfigError(f"{study.folder} has no results for these methods. Name one that was run.")
    if reference is not None:
        check_names(
            study.folder, "reference", [reference], (n for n, shown in study.names.items() if shown in study.styles)
        )
    page = _place(study, out or standalone) / "index.html"

    blocks, notes = table_blocks(study, published=published, tasks=tasks, intervals=intervals, shared=shared, seed=seed)
    table = PaperTable(study.memory, blocks, notes, caption, label)
    table.write(page.parent)
    charts = ChartFiles(page.parent)
    media = Media(page.parent, study.folder, study.digests(page.parent), standalone=standalone is not None)
    datasets = []
    for dataset, members in by_dataset(study.stored).items():
        view = dataset_view(study, dataset, members, reference, seed, charts.add)
        samples = sample_views(members, study.columns(members), media)
        datasets.append(view | {"samples": samples, "changed": changed_notes(samples)})
    known = {name: {"memory": study.memory[name], **asdict(style)} for name, style in study.styles.items()}
    data = {"datasets": datasets, "methods": known, "problems": media.problems}

    # The rest can take long, so the page is written first: it is of use at once, and after an interruption.
    _write_page(page, study, table, data)
    charts.write()
    if media.make(max_previews, f"Converting for the browser ({page} is ready to open)"):
        _write_page(page, study, table, data)
    # Previews take long to make, so those of the methods that were left out stay for the next whole report.
    if standalone is not None or not methods:
        media.prune()
    return page


def _place(study: Study, asked: str | Path | None) -> Path:
    usual = Path("report") if study.released else study.folder / "report"
    folder = study.writable(usual if asked is None else user_path(asked))
    page = folder / "index.html"
    if asked is not None and page.is_file():
        with page.open("rb") as file:
            if _TITLE not in file.read(1000):
                raise ConfigError(f"{page} is not a memtax report, and would be replaced. Name another folder.")
    return Path(os.path.normpath(folder))


def _write_page(page: Path, study: Study, table: PaperTable, data: object) -> None:
    loader = PackageLoader("memtax.reporting", "page")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    runs = [(stored, environment_of(stored.results.values())) for stored in study.stored]
    write_text(
        page, environment.get_template("index.html").render(version=__version__, data=data, table=table, runs=runs)
    )
