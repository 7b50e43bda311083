"""Every check that can be made before a job is queued."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from memtax.config import find_config, project_root, read_config
from memtax.config.schema import locate
from memtax.core.errors import ConfigError, InputError, MemtaxError, ModelError, some, suggest
from memtax.core.progress import progress
from memtax.datasets.checks import data_faults
from memtax.media.read import count_frames
from memtax.metrics.lpips.weights import alexnet_file, check_alexnet
from memtax.run.fingerprint import commit_warning
from memtax.run.gates import Gates
from memtax.run.method import Method
from memtax.run.plan import Plan, Track, without_missing_lpips
from memtax.run.spec import Subject
from memtax.runtime.devices import allotted_gpus, require_gpus

# Generous figures for one 832×480 frame.
_BYTES_A_FRAME = {"lossy": 100_000, "lossless": 700_000}
_PROBE_TIMEOUT_S = 600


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
        for name in set(names) - set(plan.methods):
            raise ConfigError(f"{file} has no method '{name}'. {suggest(name, plan.methods)}")
    except MemtaxError as error:
        yield Finding("fault", "config", str(error))
        return
    yield Finding("ok", "config", str(file))
    methods = [method for name, method in plan.methods.items() if not names or name in names]

    try:
        settings, warning = without_missing_lpips(plan.config)
        plan = Plan(file, settings, plan.say)
        yield Finding("warning", "LPIPS", warning) if warning else _check("LPIPS", partial(_weights, plan))
    except MemtaxError as error:
        yield Finding("fault", "LPIPS", str(error))
    yield Finding("ok", "GPUs", ", ".join(allotted_gpus()) or "none")

    try:
        plan.require_cases()
        tracks = [track for track in plan.tracks if track.method.name in {method.name for method in methods}]
    except MemtaxError as error:
        yield Finding("fault", "data", str(error))
        tracks = []
    if tracks:
        yield from _data(plan, tracks)
        yield _check("gates", partial(_gates, plan))
    yield _disk(plan, tracks)
    for method in methods:
        if method.table.videos:
            yield from (
                _check(track.name, partial(_videos, track)) for track in tracks if track.method.name == method.name
            )
        else:
            yield from _model(plan, method)


def _check(topic: str, step: Callable[[], str]) -> Finding:
    try:
        return Finding("ok", topic, step())
    except MemtaxError as error:
        return Finding("fault", topic, str(error))


def _weights(plan: Plan) -> str:
    if "lpips" not in plan.config.metrics:
        return "not among the config's metrics"
    check_alexnet()
    return f"AlexNet weights in {alexnet_file()}"


def _data(plan: Plan, tracks: list[Track]) -> Iterator[Finding]:
    for suite, listing in plan.listings.items():
        generating = any(not track.imported for track in tracks if track.suite == suite)
        with progress(f"Checking {suite}") as update:
            faults = data_faults(listing, generating=generating, progress=update)
        yield from (Finding("fault", suite, fault) for fault in faults)
        yield from (Finding("warning", suite, note) for note in listing.notes)
        if listing.absent:
            yield Finding("warning", suite, f"{len(listing.absent)} samples are not downloaded: {some(listing.absent)}")
        if not faults:
            yield Finding("ok", suite, f"{len(listing.samples)} samples")


def _gates(plan: Plan) -> str:
    notes = Gates(plan, plan.config.baseline).notes
    return " ".join([f"{len(plan.config.threshold)} thresholds, baseline {plan.config.baseline or 'not set'}.", *notes])


def _disk(plan: Plan, tracks: list[Track]) -> Finding:
    out = plan.config.out
    existing = next(path for path in (out, *out.parents) if os.path.exists(path))  # noqa: PTH110 (never raises)
    if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
        return Finding("fault", "disk", f"{existing} is not a folder that you can write to. Set `out` to one that is.")
    subjects = [Subject(track, sample) for track in tracks if not track.imported for sample in track.listing.samples]
    frames = sum(subject.sample.task.frames for subject in subjects if not subject.video().exists())
    needed = frames * _BYTES_A_FRAME["lossless" if plan.config.lossless else "lossy"]
    free = shutil.disk_usage(existing).free
    text = f"{free / 1e9:.1f} GB free in {existing}; the videos still to generate may take {needed / 1e9:.1f} GB."
    if free > needed:
        return Finding("ok", "disk", text)
    return Finding("fault", "disk", f"{text} Free some space, run `memtax clean`, or set `out` to a larger disk.")


def _videos(track: Track) -> str:
    faults = []
    with progress(f"Checking {track.name}") as update:
        for done, sample in enumerate(track.listing.samples, 1):
            try:
                video = Subject(track, sample).video()
                frames = count_frames(video)
                if track.suite == "casm" and frames != sample.task.frames:
                    faults.append(
                        f"{video}: has {frames} frames, not {sample.task.frames}. Generate it at full length."
                    )
            except MemtaxError as error:
                faults.append(str(error))
            update(done, len(track.listing.samples))
    if faults:
        raise InputError("\n".join([f"{len(faults)} of {done} videos cannot be scored:", *faults[:5]]))
    return f"{done} videos in {track.method.table.videos}"


def _model(plan: Plan, method: Method) -> Iterator[Finding]:
    def files() -> str:
        plan.method_info(method)
        return "its files are there"

    def gpus() -> str:
        require_gpus(method.name, method.gpus)
        return f"needs {method.gpus} of the {len(allotted_gpus())} GPUs" if method.gpus else "runs on the CPU"

    results = [_check(method.name, step) for step in (files, gpus, partial(_probe, method))]
    if warning := commit_warning(method):
        yield Finding("warning", method.name, warning)
    faults = [finding for finding in dict.fromkeys(results) if finding.level == "fault"]
    yield from faults or [Finding("ok", method.name, "; ".join(finding.text for finding in results))]


def _probe(method: Method) -> str:
    model = method.model()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model.launch.write(folder)
        try:
            ran = subprocess.run(
                model.command("probe", folder),
                cwd=model.cwd,
                env=model.environment(allotted_gpus()[: method.gpus]),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                timeout=_PROBE_TIMEOUT_S,
                check=False,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise ModelError(f"{model.python} does not run ({error}). Check `python` in the config.") from error
        if not (folder / "probe").exists():
            last = ran.stdout.decode(errors="replace").strip().rpartition("\n")[2]
            raise ModelError(f"{model.python} failed ({last}). It needs Python 3.10 or later, and NumPy.")
        if faults := json.loads((folder / "probe").read_text())["faults"]:
            raise ModelError("\n".join(faults))
    return f"{model.python} imports the adapter"
