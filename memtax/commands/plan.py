"""What a run would generate, score and reuse, and what that would cost. No model loads, and no result changes."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from memtax.commands.pytest_selection import PytestSelection
from memtax.core.errors import quantity
from memtax.core.progress import progress
from memtax.models import needs
from memtax.models.catalog import built_in_class
from memtax.run.context import Context, not_measured, unmeasurable
from memtax.run.regenerate import resuming, suppose_regeneration
from memtax.run.remarks import unlike_references
from memtax.run.spec.case_spec import CaseId, series_names
from memtax.run.spec.method import Method
from memtax.run.status import status
from memtax.store.videos import CaseVideos

Action = Literal["generate", "score", "reuse", "fail"]

BYTES_A_FRAME = {False: 100_000, True: 700_000}
"""Generous figures for one 832×480 frame, by whether it is lossless."""


@dataclass(frozen=True)
class Step:
    case: str
    """`suite/method/sample`, as --memtax-list has it."""
    action: Action
    why: str | None


@dataclass(frozen=True)
class Cost:
    """One method's share of the run."""

    method: str
    generate: int
    score: int
    reuse: int
    fail: int
    disk_bytes: int
    gpu_hours: float | None
    """None where it is unknown. Loading is left out."""
    basis: str
    """Where the hours come from."""


@dataclass(frozen=True)
class Forecast:
    steps: list[Step]
    costs: list[Cost]
    warnings: list[str]


def plan(pytest_arguments: Sequence[str] = ()) -> Forecast:
    """What `pytest benchmarks` would do with these arguments, from the working folder."""
    selection = PytestSelection(pytest_arguments, "nothing can be planned")
    names, config, own = list(dict.fromkeys(selection.cases())), selection.config, selection.options
    context = Context(
        selection.file,
        config,
        unmeasured=unmeasurable(config),
        expected=series_names(names),
        stored_only=own.memtax_stored_only,
    )
    cases = [context.cases[name] for name in names if name in context.cases]
    if not own.memtax_regenerate:
        return forecast(context, names)
    started, again = own.memtax_started or time.time(), own.memtax_regenerate == "again"
    suppose_regeneration(cases, context, started, again=again)
    planned = forecast(context, names)
    if not again and (resumes := resuming(cases, started)):
        planned.warnings.append(resumes)
    return planned


def forecast(context: Context, names: Sequence[str]) -> Forecast:
    steps = []
    with progress("Checking what is stored") as update:
        for name in names:
            steps.append(_step(name, context))
            update(len(steps), len(names))
    costs = []
    for method in context.methods.values():
        own_steps = [step for step in steps if CaseId.parse(step.case).method == method.name]
        if own_steps:
            costs.append(_cost(context, method, own_steps))
    return Forecast(steps, costs, [*not_measured(context.unmeasured), *unlike_references(context)])


def _step(name: str, context: Context) -> Step:
    if name not in context.cases:
        return Step(name, "fail", "it is not on disk")
    to_do = status(context.cases[name], context)
    return Step(name, "score" if to_do.action == "restore" else to_do.action, to_do.reason or None)


def _cost(context: Context, method: Method, steps: list[Step]) -> Cost:
    frames = [context.cases[step.case].sample.frames for step in steps if step.action == "generate"]
    earlier = _earlier_rollouts(context, method) if frames else []
    size = fmean(size for size, _ in earlier) if earlier else BYTES_A_FRAME[context.config.lossless]
    seconds, basis = _seconds(method, frames, [pace for _, pace in earlier if pace])
    counts = Counter(step.action for step in steps)
    hours = None if seconds is None else seconds * method.gpus / 3600
    return Cost(
        method.name,
        counts["generate"],
        counts["score"],
        counts["reuse"],
        counts["fail"],
        round(size * sum(frames)),
        hours,
        basis,
    )


def _earlier_rollouts(context: Context, method: Method) -> list[tuple[float, float | None]]:
    """The bytes and the seconds a frame of each stored video, current or not."""
    rollouts = []
    for case in context.cases.values():
        if case.method is method and (record := CaseVideos(case.folder, context.digests).current.generation()):
            frames, seconds = case.sample.frames, record.timings.generate_s
            rollouts.append((record.video_bytes / frames, seconds and seconds / frames))
    return rollouts


def _seconds(method: Method, frames: list[int], paces: list[float]) -> tuple[float | None, str]:
    if not frames or not method.gpus:
        return 0.0, "it runs on the CPU" if frames else "nothing to generate"
    if paces:
        return fmean(paces) * sum(frames), f"from {quantity(len(paces), 'stored timing')}"
    if method.built_in:
        estimates = [needs.seconds(built_in_class(method.built_in), method.options, count) for count in frames]
        known = [estimate for estimate in estimates if estimate]
        if len(known) == len(frames):
            return sum(seconds for seconds, _ in known), f"{known[0][1]}, not on this machine"
    return None, "unknown until one sample has run: try --memtax-limit=1"
