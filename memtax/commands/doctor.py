"""Every check that can be made before a job is queued."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from memtax.commands import model_checks
from memtax.commands.plan import BYTES_A_FRAME
from memtax.config import config_file, read_config
from memtax.core.errors import ConfigError, InputError, MemtaxError, quantity, some, suggest
from memtax.core.progress import progress
from memtax.datasets.checks import data_faults
from memtax.datasets.exported import check_export
from memtax.machine.devices import allotted_gpus
from memtax.media.read import count_frames
from memtax.metrics.checks.lengths import FEWEST_FRAMES, check_enough, check_length
from memtax.run.context import Context, unmeasurable
from memtax.run.dependencies.fingerprinting import commit_warning
from memtax.run.finish.gates import Gates
from memtax.run.remarks import unlike_references
from memtax.run.spec.case_spec import Series
from memtax.run.spec.method import Method
from memtax.run.spec.shaping import commanded_path


@dataclass(frozen=True)
class Finding:
    level: Literal["ok", "warning", "fault"]
    topic: str
    text: str
    """For a fault, its cause and its fix."""


def doctor(config: str | Path | None = None, methods: Collection[str] = ()) -> list[Finding]:
    """Check a config and all that it names, or only some of its methods. Nothing is generated, and no model loads."""
    return list(findings(config, methods))


def findings(config: str | Path | None, names: Collection[str]) -> Iterator[Finding]:
    try:
        file = config_file(config)
        context = Context(file, read_config(file))
        for name in names:
            if not any(method.goes_by(name) for method in context.methods.values()):
                raise ConfigError(f"{file} has no method '{name}'. {suggest(name, context.methods)}")
    except MemtaxError as error:
        yield Finding("fault", "config", str(error))
        return
    yield Finding("ok", "config", str(file))
    methods = [method for method in context.methods.values() if not names or any(map(method.goes_by, names))]

    try:
        context = Context(file, context.config, unmeasured=unmeasurable(context.config))
    except MemtaxError as error:
        yield Finding("fault", "LPIPS", str(error))
    else:
        for name, why in context.unmeasured.items():
            yield Finding("warning", name.upper(), f"not measured: {why}")
        for metric in context.scoring.metrics:
            finding = _check(metric.title, metric.check)
            if finding.text:
                yield finding
    yield Finding("ok", "GPUs", ", ".join(allotted_gpus()) or "none")

    try:
        context.require_cases()
        wanted = {method.name for method in methods}
        chosen = [series for series in context.series.values() if series.method.name in wanted]
    except MemtaxError as error:
        yield Finding("fault", "data", str(error))
        chosen = []
    if chosen:
        yield from _data(context, chosen)
        yield from (Finding("warning", "closure", text) for text in unlike_references(context))
        yield _check("gates", partial(_gates, context))
    yield _disk(context, chosen)
    for method in methods:
        if not method.table.videos:
            yield from _model(context, method)
            continue
        for series in chosen:
            if series.method.name == method.name:
                yield _check(series.name, partial(_videos, series))
    for series in chosen:
        if series.method.table.keys:
            yield _check(series.name, partial(_keys, series))


def _check(topic: str, step: Callable[[], str | None]) -> Finding:
    try:
        return Finding("ok", topic, step() or "")
    except MemtaxError as error:
        return Finding("fault", topic, str(error))


def _data(context: Context, chosen: list[Series]) -> Iterator[Finding]:
    for suite, listing in context.listings.items():
        generating = any(not series.method.imported for series in chosen if series.suite.name == suite)
        with progress(f"Checking {suite}") as update:
            faults = data_faults(listing, generating=generating, progress=update)
        if generating:
            faults += context.suites[suite].faults(listing.samples)
        yield from (Finding("fault", suite, fault) for fault in faults)
        yield from (Finding("warning", suite, note) for note in listing.notes)
        if doubts := {sample.id: doubt for sample in listing.samples if (doubt := sample.lens_warning())}:
            yield Finding("warning", suite, f"{next(iter(doubts.values()))} ({some(doubts)})")
        if listing.absent:
            yield Finding("warning", suite, f"{len(listing.absent)} samples are not downloaded: {some(listing.absent)}")
        if not faults:
            yield Finding("ok", suite, quantity(len(listing.samples), "sample"))


def _gates(context: Context) -> str:
    notes = Gates(context, context.config.baseline).notes
    thresholds = quantity(len(context.config.threshold), "threshold")
    return " ".join([f"{thresholds}, baseline {context.config.baseline or 'not set'}.", *notes])


def _disk(context: Context, chosen: list[Series]) -> Finding:
    out = context.config.out
    existing = next(path for path in (out, *out.parents) if os.path.exists(path))  # noqa: PTH110 (never raises)
    if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
        return Finding("fault", "disk", f"{existing} is not a folder that you can write to. Set `out` to one that is.")
    specs = [spec for series in chosen if not series.method.imported for spec in series.cases]
    frames = sum(spec.sample.frames for spec in specs if not spec.video().exists())
    needed = frames * BYTES_A_FRAME[context.config.lossless]
    free = shutil.disk_usage(existing).free
    text = f"{free / 1e9:.1f} GB free in {existing}; the videos still to generate may take {needed / 1e9:.1f} GB."
    if free > needed:
        return Finding("ok", "disk", text)
    return Finding("fault", "disk", f"{text} Free some space, run `memtax clean`, or set `out` to a larger disk.")


def _videos(series: Series) -> str:
    faults, done = [], 0
    with progress(f"Checking {series.name}") as update:
        for done, spec in enumerate(series.cases, 1):
            try:
                video, task = spec.frames(spec.video()), spec.sample.task
                if spec.method.imported and (exported := spec.method.imported.export_folder(spec.sample)):
                    check_export(exported, spec.sample)
                frames = count_frames(video)
                check_length(video, frames, None if task.any_length else spec.sample.frames)
                if frames < FEWEST_FRAMES and not task.closure:
                    check_enough(video, frames, count_frames(spec.sample.truth()))
            except MemtaxError as error:
                faults.append(str(error))
            update(done, len(series.listing.samples))
    if faults:
        raise InputError("\n".join([f"{len(faults)} of {done} videos cannot be scored:", *faults[:5]]))
    return f"{done} videos in {series.method.table.videos}"


def _keys(series: Series) -> str:
    faults, samples = [], series.listing.samples
    for sample in samples:
        try:
            commanded_path(series.method, sample)
        except ConfigError as error:
            faults.append(str(error))
        except InputError:
            continue  # The check of the data has named it.
    if faults:
        raise ConfigError("\n".join([f"the keys cannot follow {len(faults)} of {len(samples)} paths:", *faults[:3]]))
    return "the keys can follow every path"


def _model(context: Context, method: Method) -> Iterator[Finding]:
    results = [_check(method.name, partial(step, context, method)) for step in model_checks.ALL]
    if warning := commit_warning(method):
        yield Finding("warning", method.name, warning)
    faults = [finding for finding in dict.fromkeys(results) if finding.level == "fault"]
    yield from faults or [Finding("ok", method.name, "; ".join(finding.text for finding in results if finding.text))]
