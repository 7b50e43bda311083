"""A static page about a results folder. It opens from disk and needs no network."""

from __future__ import annotations

from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from memtax import __version__
from memtax.analysis.compare import CAVEATS, check_reference
from memtax.analysis.footing import DEMO_NOTE, by_dataset, environment_of
from memtax.core.files import user_path, write_text
from memtax.core.progress import progress
from memtax.reporting.boards import METRIC_NAMES, dataset_board
from memtax.reporting.media import Media
from memtax.reporting.samples import sample_views
from memtax.reporting.table import build_table
from memtax.reporting.table_formats import LEGEND
from memtax.store.layout import method_folders, read_method


def report(
    results: str | Path,
    *,
    reference: str | None = None,
    published: bool = False,
    seed: int = 0,
    max_previews: int | None = None,
) -> Path:
    """Write `report/index.html` in a results folder, with the paper's table beside it, and return the page's path.

    Without `reference`, benefit and tax are measured against i3dm, or another method that the page names.
    Videos that browsers cannot play are converted, worst sample first and at most `max_previews` in one call.
    """
    out = user_path(results).absolute()
    folders, stored = method_folders(out), []
    with progress("Reading results") as update:
        for folder in folders:
            stored.append(read_method(folder))
            update(len(stored), len(folders))
    if reference is not None:
        check_reference(out, stored, reference)

    page = out / "report" / "index.html"
    table = build_table(stored, published=published)
    table.write(page.parent)
    media = Media(page.parent)
    datasets = [
        dataset_board(methods, reference, seed) | {"samples": sample_views(methods, media)}
        for methods in by_dataset(stored).values()
    ]
    data = {"datasets": datasets, "metrics": METRIC_NAMES, "methods": list(table.methods), "problems": media.problems}
    environment = Environment(
        loader=PackageLoader("memtax.reporting", "page"), autoescape=True, undefined=StrictUndefined
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    template = environment.get_template("index.html")
    texts = {"version": __version__, "caveats": CAVEATS, "legend": LEGEND, "demo_note": DEMO_NOTE}
    runs = [(one, environment_of(one.results.values())) for one in stored]

    # Converting can take long, so the page is written first: it is of use at once, and after an interruption.
    write_text(page, template.render(texts, data=data, table=table, runs=runs))
    if media.convert(max_previews, f"Converting for the browser ({page} is ready to open)"):
        write_text(page, template.render(texts, data=data, table=table, runs=runs))
    media.prune()
    return page
