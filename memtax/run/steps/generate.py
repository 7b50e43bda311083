"""Generating a case's video."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress

from memtax.core.errors import InputError
from memtax.media.read import count_frames
from memtax.run.context import Context
from memtax.run.keys import given_pixels
from memtax.run.reuse.guard import Guard
from memtax.run.spec.case_spec import CaseSpec
from memtax.run.steps.gpu import Gpu
from memtax.run.steps.writer import VideoJob
from memtax.store.layout import PROBLEM
from memtax.store.schema import Generation, Problem
from memtax.store.videos import CaseVideos


def last_problem(case: CaseSpec) -> str:
    """Why the case failed in an earlier run, if it did."""
    with suppress(InputError):
        return Problem.read(case.folder / PROBLEM).reason
    return ""


def generate(
    case: CaseSpec, context: Context, inputs: dict[str, str], gpu: Gpu, problem: str, progress_every_s: float
) -> Generation:
    """Generate the case's video, make it the current one, and return its record. `problem` is `last_problem`.

    A video that turns out to be of another version of the model than the run's is stored, and its case fails.
    """
    if not case.sample.task.closure:
        # A rollout that could not be scored would be wasted.
        count_frames(case.sample.ground_truth())
    request = case.request()
    if doubt := case.sample.lens_warning():
        context.say(f"WARNING: {case.name}: {doubt}")
    progress = _progress(case, context, request.num_frames, progress_every_s)
    context_frames = case.sample.given_frames() if case.sample.task.context > 1 else None
    job = VideoJob(case, context, request, context_frames, inputs, given_pixels(case), progress)

    videos, guard = CaseVideos(case.folder, context.digests), Guard(case.method, context)
    videos.set_aside(videos.incoming)
    record = gpu.render(job, guard, problem)
    videos.make_current(videos.incoming, record)
    if guard.question:
        raise guard.question
    return record


def _progress(case: CaseSpec, context: Context, frames: int, every_s: float) -> Callable[[int], None]:
    shown_at = time.monotonic()

    def progress(count: int) -> None:
        nonlocal shown_at
        if not count:
            shown_at = time.monotonic()
            if case.method.gpus:
                context.show_activity(f"{case.name}: generating {frames} frames")
        elif time.monotonic() - shown_at >= every_s:
            shown_at = time.monotonic()
            context.show_activity(f"{case.name}: generated {count}/{frames} frames")

    return progress
