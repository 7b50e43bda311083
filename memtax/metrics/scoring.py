"""Scoring videos against their ground truth, or against their own first frame."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from statistics import fmean

from memtax.core.errors import InputError, MemtaxError
from memtax.core.progress import Update
from memtax.core.protocol import pair_frames, pair_phases
from memtax.media.read import Source, count_frames, decoder_name, first_frame, frame_size, lazy_frames
from memtax.metrics.meter import Meter
from memtax.metrics.perceptual import SMALLEST_SIDE, check_device
from memtax.metrics.pipeline import Indices, Job, compare, name_of
from memtax.metrics.profiles import MEMOBENCH, PROFILES, Size
from memtax.metrics.scores import METRICS, PerFrame, Phase, Scores
from memtax.metrics.settings import Scoring

VIDEOS_AT_ONCE = 64
"""Each open video holds a decoder and a file, so a longer list takes one pass over the reference for each 64."""

_FEWEST_FRAMES_WITH_PHASES = 5


def score_videos(
    videos: Sequence[Source],
    reference: Source,
    scoring: Scoring,
    *,
    phase_bounds: tuple[int, int] | None = None,
    expected_frames: int | None = None,
    progress: Update | None = None,
) -> list[Scores | MemtaxError]:
    """Each video's scores against `reference`, in order, with a bad video's error in its place.

    A bad reference raises. `phase_bounds` are the reference frames at which the subject leaves the view and returns.
    """
    length = count_frames(reference)
    if phase_bounds and not 0 <= phase_bounds[0] <= phase_bounds[1] < length:
        raise InputError(
            f"{name_of(reference)}: the subject is said to leave at frame {phase_bounds[0]} and return at frame "
            f"{phase_bounds[1]}, which does not fit frames 0 to {length - 1}. Correct its row in the phase sheet."
        )
    planned: list[Job | MemtaxError] = []
    for video in videos:
        try:
            frames = count_frames(video)
            _check_length(video, frames, expected_frames)
            whole, phases = _pairings(frames, length, phase_bounds)
            size = _scoring_size(video, frame_size(video), scoring)
            planned.append(Job(video, frames, size, set(whole).union(*phases.values())))
        except MemtaxError as error:
            planned.append(error)

    jobs = [job for job in planned if isinstance(job, Job)]
    done, total = 0, sum(len(job.pairs) for job in jobs)

    def advance(pairs: int) -> None:
        nonlocal done
        done += pairs
        if progress:
            progress(done, total)

    for start in range(0, len(jobs), VIDEOS_AT_ONCE):
        compare(jobs[start : start + VIDEOS_AT_ONCE], reference, length, Meter(scoring), advance)

    def outcome(job: Job) -> Scores | MemtaxError:
        if error := job.error or _not_finite(job):
            return error
        return replace(_collect(job, scoring, *_pairings(job.frames, length, phase_bounds)), reference_frames=length)

    return [outcome(job) if isinstance(job, Job) else job for job in planned]


def score_closure(
    video: Source, reference: Path | None, scoring: Scoring, *, expected_frames: int | None = None
) -> Scores:
    """The last frame against the image `reference`, or without one against frame 0."""
    with closing(lazy_frames(video)) as loaders:
        first = last = next(loaders)
        frames = 1
        for last in loaders:  # noqa: B007 (the last one is the one that is wanted)
            frames += 1
    _check_length(video, frames, expected_frames)
    if reference is None and frames == 1:
        raise InputError(
            f"{name_of(video)}: has one frame, which closure would compare with itself. "
            "Give the whole video, or the input image as the reference."
        )
    end, start = last(), first() if reference is None else first_frame(reference)
    indices = (frames - 1, 0)
    job = Job(video, frames, _scoring_size(video, (end.shape[1], end.shape[0]), scoring), [indices])
    meter = Meter(scoring)
    with meter.pool() as pool:
        a, b = pool.map(meter.prepare, (end, start), (job.size, job.size))
        [job.readings[indices]] = pool.submit(meter.measure, [(a, b)]).result()
    if error := _not_finite(job):
        raise error
    scores = _collect(job, scoring, [indices], {})
    return replace(scores, comparison="closure", closure_reference="frame0" if reference is None else "input")


def environment(scoring: Scoring) -> dict[str, str]:
    """The libraries and the device behind a score."""
    packages = ["numpy", "numba" if scoring.kernels == "fast" else "scikit-image"]
    if "lpips" in scoring.metrics:
        packages += ["torch", "lpips"]
    facts = {package: version(package) for package in packages}
    if PROFILES[scoring.profile] is MEMOBENCH:
        # OpenCV is installed under one of four names.
        import cv2

        facts["opencv"] = cv2.__version__
    device = "cpu"
    if "lpips" in scoring.metrics and scoring.device != "cpu":
        import torch

        check_device(scoring.device)
        device = f"{scoring.device} ({torch.cuda.get_device_name(scoring.device)})"
    return facts | {"decoder": decoder_name(), "device": device, "kernels": scoring.kernels}


def _check_length(video: Source, frames: int, expected: int | None) -> None:
    if expected is not None and frames != expected:
        raise InputError(
            f"{name_of(video)}: has {frames} frames, but this task needs {expected}. "
            "memtax never trims or pads a video: generate it again at full length."
        )


def _scoring_size(video: Source, own_size: Size, scoring: Scoring) -> Size:
    width, height = PROFILES[scoring.profile].size(*own_size)
    if min(width, height) < (smallest := SMALLEST_SIDE if "lpips" in scoring.metrics else 1):
        raise InputError(
            f"{name_of(video)}: profile {scoring.profile} would compare it at {width}×{height}, but these metrics need "
            f"at least {smallest} pixels a side. Use the memtax profile, or larger frames."
        )
    return width, height


def _pairings(
    frames: int, reference_frames: int, bounds: tuple[int, int] | None
) -> tuple[list[Indices], dict[str, list[Indices]]]:
    """The pairs of the whole video, and those of each phase."""
    whole = list(enumerate(pair_frames(frames, reference_frames)))
    if bounds is None or frames < _FEWEST_FRAMES_WITH_PHASES:
        return whole, {}
    return whole, pair_phases(frames, reference_frames, *bounds)


def _not_finite(job: Job) -> MemtaxError | None:
    for (frame, _), reading in job.readings.items():
        for metric, value in reading.items():
            if not math.isfinite(value):
                return MemtaxError(
                    f"{name_of(job.video)}: {metric.upper()} is {value} at frame {frame}, so the video has no score. "
                    "Check the AlexNet weights and the device, and try the reference kernels."
                )
    return None


def _collect(job: Job, scoring: Scoring, whole: list[Indices], phases: dict[str, list[Indices]]) -> Scores:
    def columns(pairs: list[Indices]) -> list[list[float] | None]:
        return [[job.readings[pair][name] for pair in pairs] if name in scoring.metrics else None for name in METRICS]

    def means(pairs: list[Indices]) -> list[float | None]:
        return [fmean(column) if column else None for column in columns(pairs)]

    per_frame = PerFrame([frame for frame, _ in whole], [truth for _, truth in whole], *columns(whole))
    psnr, ssim, lpips = means(whole)
    return Scores(
        psnr=psnr,
        ssim=ssim,
        lpips=lpips,
        frames=job.frames,
        comparison="all",
        per_frame=per_frame,
        capped_frames=(per_frame.psnr or []).count(PROFILES[scoring.profile].psnr_cap),
        size=job.size,
        phases={name: Phase(pairs[0][0], pairs[-1][0], *means(pairs)) for name, pairs in phases.items()},
    )
