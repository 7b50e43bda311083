"""The manifest of a method's folder: the settings and the sample list that its summaries stand for."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path
from typing import Any

from memtax.analysis.summary import write_summaries
from memtax.core.errors import ConfigError
from memtax.run.context import Context, cached_in_context
from memtax.run.reuse.compare import comparison_of
from memtax.run.spec.case_spec import Series
from memtax.store.digests import changes, key_of
from memtax.store.layout import MANIFEST, NOTICE, stored_manifest, write_record
from memtax.store.schema import Manifest, ManifestEntry, ScoringInfo, TaskInfo


@cached_in_context
def manifest_of(series: Series, context: Context) -> Manifest:
    """Today's. This reads the method's code and checkpoints."""
    fingerprint, scoring, demo = context.fingerprint(series.method), context.scoring_info, context.config.data.demo
    settings = [fingerprint.info.kind, fingerprint.settings(), _scoring_parts(scoring), scoring.definition, demo]
    return Manifest(
        suite=series.suite.name,
        method=series.method.name,
        settings_key=key_of(settings),
        method_info=fingerprint.at_seed(series.seeds[0]),
        scoring=scoring,
        demo=demo,
        seeds=[seed for seed in series.seeds if seed is not None and len(series.seeds) > 1],
        tasks={task.mode: TaskInfo.of(task) for task in series.suite.tasks},
        config=context.file.name,
        **_sample_list(series),
    )


@cached_in_context
def publish_once(series: Series, context: Context) -> None:
    publish(series, context)


def publish(series: Series, context: Context, entries: Collection[str] | None = None) -> None:
    """Make the folder stand for this run's settings and model, so that a run that is cut short can be summarised.

    `entries` are those that its current results depend on. Until they are known, the stored manifest's stand in.
    """
    folder, stored = series.folder, stored_manifest(series.folder)
    manifest = _with_loaded(series, context, stored, entries)
    if manifest != stored:
        summary = folder / "summary.csv"
        is_foreign = summary.exists() and not summary.read_bytes().startswith(b"group,scored,expected,")
        if is_foreign and not (folder / MANIFEST).exists():
            raise ConfigError(
                f"{folder} holds results that memtax did not write. Set `out` to another folder. "
                "To score those videos, name their folder as a method's `videos`."
            )
        _write(folder, manifest)
    (folder / NOTICE).unlink(missing_ok=True)


def publish_entries(series: Series, context: Context, entries: Collection[str]) -> None:
    """Before a result is stored, so that no result of another version of the model is summarised with it."""
    published = _published_entries(series, context)
    if published.issuperset(entries):
        return
    stored = stored_manifest(series.folder)
    published.update(entries, stored.loaded if stored else ())
    manifest = _with_loaded(series, context, stored, published)
    if manifest != stored:
        write_record(series.folder / MANIFEST, manifest)


@cached_in_context
def _published_entries(series: Series, context: Context) -> set[str]:
    return set()


def _with_loaded(
    series: Series, context: Context, stored: Manifest | None, entries: Collection[str] | None
) -> Manifest:
    manifest = manifest_of(series, context)
    if series.method.imported:
        return manifest
    earlier = stored.loaded if stored else {}
    if entries is None:
        entries = earlier.keys()
    comparison = comparison_of(series.method, context)
    comparison.today.remember_syntax(earlier.values())
    return manifest.model_copy(update={"loaded": comparison.current(sorted(entries))})


def update_sample_list(series: Series, context: Context) -> None:
    """Hold a method that this run did not select to today's list, so that tables say how many samples it lacks."""
    stored = stored_manifest(series.folder)
    if stored and series.listing.samples and stored.demo == context.config.data.demo:
        updated = stored.model_copy(update=_sample_list(series))
        if updated != stored:
            _write(series.folder, updated)


def scoring_changes(stored: ScoringInfo, now: ScoringInfo) -> list[str]:
    if changed := changes(_scoring_parts(stored), _scoring_parts(now)):
        return changed
    versions = [name for name in stored.definition.keys() & now.definition.keys() if name.endswith("_version")]
    if any(stored.definition[name] != now.definition[name] for name in versions):
        return ["memtax's version"]
    return changes(stored.definition, now.definition)


def _write(folder: Path, manifest: Manifest) -> None:
    write_record(folder / MANIFEST, manifest)
    if (folder / "summary.csv").exists():
        write_summaries(folder)


def _sample_list(series: Series) -> dict[str, Any]:
    samples = [ManifestEntry(sample=sample.id, mode=sample.mode) for sample in series.listing.samples]
    return {"samples": samples, "absent": series.listing.absent}


def _scoring_parts(scoring: ScoringInfo) -> dict[str, str]:
    return {"profile": scoring.profile, "metrics": ",".join(scoring.metrics)}
