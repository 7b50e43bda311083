"""What a run would generate, score and reuse, and what that would cost. No model loads, and no result changes."""

from __future__ import annotations

import sys
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from memtax.core.errors import InputError, MemtaxError
from memtax.core.progress import progress
from memtax.models import needs
from memtax.models.catalog import built_in_class
from memtax.run.making import Maker
from memtax.run.method import Method
from memtax.run.plan import Plan, not_measured, unmeasurable
from memtax.run.remarks import unlike_references
from memtax.run.scorer import lacks_gain
from memtax.run.selection import Selection, series_name
from memtax.run.spec import CaseSpec
from memtax.run.work import Policy, Work
from memtax.store.takes import GENERATION, VIDEO, Take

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
    selection = Selection(pytest_arguments, "nothing can be planned")
    names, config, own = list(dict.fromkeys(selection.cases())), selection.config, selection.options
    run = Plan(selection.file, config, _say, unmeasured=unmeasurable(config), expected=set(map(series_name, names)))
    policy = Policy(made_after=(own.memtax_started or time.time()) if own.memtax_regenerate else 0)
    specs, steps = {spec.name: spec for series in run.series for spec in series.cases}, []
    with progress("Checking what is stored") as update:
        for name in names:
            steps.append(_step(Work(specs[name], policy)) if name in specs else Step(name, "fail", "it is not on disk"))
            update(len(steps), len(names))
    costs = [
        _cost(run, method, own_steps, specs)
        for method in run.methods.values()
        if (own_steps := [step for step in steps if step.case.split("/")[1] == method.name])
    ]
    return Forecast(steps, costs, [*not_measured(run.unmeasured), *unlike_references(run)])


def _say(text: str) -> None:
    print(text, file=sys.stderr)


def _step(work: Work) -> Step:
    spec = work.spec
    try:
        if spec.series.imported:
            spec.video()
        else:
            # Reading the key refuses a bad sample or a missing checkpoint, as the run would.
            _ = spec.generation_key
            maker = Maker(work)
            if not (take := maker.stored_take()):
                return Step(spec.name, "generate", maker.why_not_current() or "it has no video yet")
            if take.video != spec.video():
                return Step(spec.name, "score", "an earlier video with these settings is restored")
        stored = work.stored(report=False)
        why = spec.outdated(stored) if stored else "it has no scores yet"
        if stored and not why and lacks_gain(spec, stored):
            why = "it has no revisit gain yet"
    except MemtaxError as error:
        return Step(spec.name, "fail", str(error))
    return Step(spec.name, "score" if why else "reuse", why)


def _cost(run: Plan, method: Method, steps: list[Step], specs: dict[str, CaseSpec]) -> Cost:
    frames = [specs[step.case].sample.task.frames for step in steps if step.action == "generate"]
    earlier = _earlier_rollouts(run, method) if frames else []
    size = fmean(size for size, _ in earlier) if earlier else BYTES_A_FRAME[run.config.lossless]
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


def _earlier_rollouts(run: Plan, method: Method) -> list[tuple[float, float | None]]:
    """The bytes and the seconds a frame of each stored video, current or not."""
    found = []
    for spec in (spec for series in run.series if series.method is method for spec in series.cases):
        with suppress(InputError):
            if record := Take(spec.folder / VIDEO, spec.folder / GENERATION).generation():
                frames, seconds = spec.sample.task.frames, record.timings.generate_s
                found.append((record.video_bytes / frames, seconds and seconds / frames))
    return found


def _seconds(method: Method, frames: list[int], paces: list[float]) -> tuple[float | None, str]:
    if not frames or not method.gpus:
        return 0.0, "it runs on the CPU" if frames else "nothing to generate"
    if paces:
        return fmean(paces) * sum(frames), f"from {len(paces)} stored timing{'s' * (len(paces) != 1)}"
    model = method.built_in and built_in_class(method.built_in)
    known = [found for count in frames if model and (found := needs.seconds(model, method.options, count))]
    if len(known) == len(frames):
        return sum(seconds for seconds, _ in known), f"{known[0][1]}, not on this machine"
    return None, "unknown until one sample has run: try --memtax-limit=1"
