"""Giving a case its generated video: a stored one, or a new one."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress

from memtax.core.errors import InputError
from memtax.core.secrets import hide
from memtax.machine.supervised import Rollout
from memtax.media.read import count_frames
from memtax.run.context import Context
from memtax.run.keys import generation_key, given_pixels
from memtax.run.spec.case_spec import CaseSpec
from memtax.run.steps.gpu import Gpu
from memtax.run.steps.logs import secrets_of
from memtax.run.steps.writer import VideoRequest
from memtax.store.layout import PROBLEM
from memtax.store.schema import Generation, Problem, Timings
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
    videos, request, method = CaseVideos(case.folder, context.digests), case.request(), case.method
    if doubt := case.sample.doubt_of_the_lens():
        context.say(f"WARNING: {case.name}: {doubt}")
    made_by, pixels = context.fingerprint(method).at_seed(case.seed), given_pixels(case)

    def record(rollout: Rollout, loaded: dict[str, str], trimmed_frames: int) -> Generation:
        video = videos.incoming.path
        environment = {f"model {name}": value for name, value in rollout.environment.items()}
        return Generation(
            generation_key=generation_key(case, made_by, inputs),
            inputs=inputs,
            given_pixels=pixels,
            method=made_by,
            video_digest=context.digests.of(video),
            video_bytes=video.stat().st_size,
            created=time.time(),
            timings=Timings(
                load_s=rollout.load_s, generate_s=rollout.generate_s, peak_gpu_bytes=rollout.peak_gpu_bytes
            ),
            environment=hide(environment, secrets_of(method)),
            loaded=loaded,
            trimmed_frames=trimmed_frames,
        )

    videos.set_aside(videos.incoming)
    progress = _progress(case, context, request.num_frames, progress_every_s)
    wanted = VideoRequest(
        videos=videos,
        frames=request.num_frames,
        stored_frames=case.sample.frames,
        context=case.sample.given_frames() if case.sample.task.context > 1 else None,
        fps=method.description.fps,
        lossless=context.config.lossless,
        trim_tail=method.table.trim_tail,
        output=method.table.output,
        progress=progress,
        record=record,
    )
    question = gpu.render(case, context, request, wanted, problem)
    made = Generation.read(videos.incoming.record)
    videos.make_current(videos.incoming, made)
    if question:
        raise question
    return made


def _progress(case: CaseSpec, context: Context, frames: int, every_s: float) -> Callable[[int], None]:
    said = time.monotonic()

    def progress(count: int) -> None:
        nonlocal said
        if not count:
            said = time.monotonic()
            if case.method.gpus:
                context.show_activity(f"{case.name}: generating {frames} frames")
        elif time.monotonic() - said >= every_s:
            said = time.monotonic()
            context.show_activity(f"{case.name}: generated {count}/{frames} frames")

    return progress
