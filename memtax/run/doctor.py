"""Every check that can be made before a job is queued."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from memtax.config import find_config, project_root, read_config
from memtax.config.schema import locate
from memtax.core.errors import ConfigError, InputError, MemtaxError, some, suggest
from memtax.core.progress import progress
from memtax.datasets.checks import data_faults
from memtax.media.read import count_frames
from memtax.metrics.lengths import FEWEST_FRAMES, check_enough, check_length
from memtax.run import model_checks
from memtax.run.fingerprint import commit_warning
from memtax.run.forecast import BYTES_A_FRAME
from memtax.run.gates import Gates
from memtax.run.method import Method
from memtax.run.plan import Plan, unmeasurable
from memtax.run.remarks import unlike_references
from memtax.run.series import Series
from memtax.runtime.devices import allotted_gpus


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
        file = locate(config, Path.cwd()) if config else find_config(project_root())
        plan = Plan(file, read_config(file), lambda text: print(text, file=sys.stderr))
        for name in (name for name in names if not any(one.goes_by(name) for one in plan.methods.values())):
            raise ConfigError(f"{file} has no method '{name}'. {suggest(name, plan.methods)}")
    except MemtaxError as error:
        yield Finding("fault", "config", str(error))
        return
    yield Finding("ok", "config", str(file))
    methods = [method for method in plan.methods.values() if not names or any(map(method.goes_by, names))]

    try:
        plan = Plan(file, plan.config, plan.say, unmeasured=unmeasurable(plan.config))
    except MemtaxError as error:
        yield Finding("fault", "LPIPS", str(error))
    else:
        yield from (Finding("warning", name.upper(), f"not measured: {why}") for name, why in plan.unmeasured.items())
        checks = (_check(metric.title, metric.check) for metric in plan.scoring.metrics)
        yield from (finding for finding in checks if finding.text)
    yield Finding("ok", "GPUs", ", ".join(allotted_gpus()) or "none")

    try:
        plan.require_cases()
        chosen = [series for series in plan.series if series.method.name in {method.name for method in methods}]
    except MemtaxError as error:
        yield Finding("fault", "data", str(error))
        chosen = []
    if chosen:
        yield from _data(plan, chosen)
        yield from (Finding("warning", "closure", text) for text in unlike_references(plan))
        yield _check("gates", partial(_gates, plan))
    yield _disk(plan, chosen)
    for method in methods:
        if method.table.videos:
            yield from (
                _check(series.name, partial(_videos, series)) for series in chosen if series.method.name == method.name
            )
        else:
            yield from _model(plan, method)


def _check(topic: str, step: Callable[[], str | None]) -> Finding:
    try:
        return Finding("ok", topic, step() or "")
    except MemtaxError as error:
        return Finding("fault", topic, str(error))


def _data(plan: Plan, chosen: list[Series]) -> Iterator[Finding]:
    for suite, listing in plan.listings.items():
        generating = any(not series.imported for series in chosen if series.suite.name == suite)
        with progress(f"Checking {suite}") as update:
            faults = data_faults(listing, generating=generating, progress=update)
        faults += plan.suites[suite].faults(listing) if generating else []
        yield from (Finding("fault", suite, fault) for fault in faults)
        yield from (Finding("warning", suite, note) for note in listing.notes)
        if listing.absent:
            yield Finding("warning", suite, f"{len(listing.absent)} samples are not downloaded: {some(listing.absent)}")
        if not faults:
            yield Finding("ok", suite, f"{len(listing.samples)} samples")


def _gates(plan: Plan) -> str:
    notes = Gates(plan, plan.config.baseline).notes
    return " ".join([f"{len(plan.config.threshold)} thresholds, baseline {plan.config.baseline or 'not set'}.", *notes])


def _disk(plan: Plan, chosen: list[Series]) -> Finding:
    out = plan.config.out
    existing = next(path for path in (out, *out.parents) if os.path.exists(path))  # noqa: PTH110 (never raises)
    if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
        return Finding("fault", "disk", f"{existing} is not a folder that you can write to. Set `out` to one that is.")
    specs = [spec for series in chosen if not series.imported for spec in series.cases]
    frames = sum(spec.sample.task.frames for spec in specs if not spec.video().exists())
    needed = frames * BYTES_A_FRAME[plan.config.lossless]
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
                frames = count_frames(video)
                check_length(video, frames, None if task.any_length else task.frames)
                if frames < FEWEST_FRAMES:
                    check_enough(video, frames, count_frames(spec.sample.ground_truth()))
            except MemtaxError as error:
                faults.append(str(error))
            update(done, len(series.listing.samples))
    if faults:
        raise InputError("\n".join([f"{len(faults)} of {done} videos cannot be scored:", *faults[:5]]))
    return f"{done} videos in {series.method.table.videos}"


def _model(plan: Plan, method: Method) -> Iterator[Finding]:
    results = [_check(method.name, partial(step, plan, method)) for step in model_checks.ALL]
    if warning := commit_warning(method):
        yield Finding("warning", method.name, warning)
    faults = [finding for finding in dict.fromkeys(results) if finding.level == "fault"]
    yield from faults or [Finding("ok", method.name, "; ".join(one.text for one in results if one.text))]
