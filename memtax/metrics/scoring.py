"""Scoring videos against their ground truth, or against their own first frame."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import closing
from importlib.metadata import version
from statistics import fmean
from typing import Any

from memtax.core.errors import InputError, MemtaxError
from memtax.core.progress import Update
from memtax.core.protocol import pair_frames, pair_phases
from memtax.media.oddities import oddities
from memtax.media.read import Source, count_frames, decoder_name, first_frame, frame_size, lazy_frames, name_of
from memtax.metrics.lengths import check_enough, check_length
from memtax.metrics.libraries import check_device
from memtax.metrics.meter import Meter
from memtax.metrics.pipeline import Indices, Job, compare
from memtax.metrics.profiles import OPENCV_FILTERS, Size
from memtax.metrics.scores import PerFrame, Phase, Scores
from memtax.metrics.settings import Scoring

VIDEOS_AT_ONCE = 64
"""Each open video holds a decoder and a file, so a longer list takes one pass over the truth for each 64."""

_FEWEST_FRAMES_WITH_PHASES = 5


def score_videos(
    videos: Sequence[Source],
    truth: Source,
    scoring: Scoring,
    *,
    phase_bounds: tuple[int, int] | None = None,
    expected_frames: int | None = None,
    progress: Update | None = None,
) -> list[Scores | MemtaxError]:
    """Each video's scores against `truth`, in order, with a bad video's error in its place.

    A bad truth raises. `phase_bounds` are the truth frames at which the subject leaves the view and returns.
    """
    length = count_frames(truth)
    if phase_bounds and not 0 <= phase_bounds[0] <= phase_bounds[1] < length:
        raise InputError(
            f"{name_of(truth)}: the subject is said to leave at frame {phase_bounds[0]} and return at frame "
            f"{phase_bounds[1]}, which does not fit frames 0 to {length - 1}. Correct its row in the phase sheet."
        )
    planned: list[Job | MemtaxError] = []
    for video in videos:
        try:
            frames = count_frames(video)
            check_length(video, frames, expected_frames)
            check_enough(video, frames, length)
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
        compare(jobs[start : start + VIDEOS_AT_ONCE], truth, length, Meter(scoring), advance)

    def outcome(job: Job) -> Scores | MemtaxError:
        if error := job.error or _unmeasured(job, scoring):
            return error
        scores = _collect(job, scoring, *_pairings(job.frames, length, phase_bounds))
        return scores.model_copy(update={"reference_frames": length, "warnings": oddities(job.video, truth)})

    return [outcome(job) if isinstance(job, Job) else job for job in planned]


def score_closure(
    video: Source,
    image: Source | None,
    scoring: Scoring,
    *,
    expected_frames: int | None = None,
    closure_frame: int = -1,
) -> Scores:
    """The last frame, or `closure_frame`, against `image`, or without one against frame 0."""
    with closing(lazy_frames(video)) as loaders:
        first = last = next(loaders)
        frames, compared = 1, 0
        for index, load in enumerate(loaders, 1):
            frames += 1
            if closure_frame in (-1, index):
                last, compared = load, index
    check_length(video, frames, expected_frames)
    if image is None and frames == 1:
        raise InputError(
            f"{name_of(video)}: has one frame, which closure would compare with itself. "
            "Give the whole video, or the input image as the reference."
        )
    end, start = last(), first() if image is None else first_frame(image)
    indices = (compared, 0)
    job = Job(video, frames, _scoring_size(video, (end.shape[1], end.shape[0]), scoring), [indices])
    meter = Meter(scoring)
    with meter.pool() as pool:
        a, b = pool.map(meter.prepare, (end, start), (job.size, job.size))
        [job.readings[indices]] = pool.submit(meter.measure, [(a, b)]).result()
    if error := _unmeasured(job, scoring):
        raise error
    closure = {"comparison": "closure", "closure_reference": "frame0" if image is None else "input"}
    return _collect(job, scoring, [indices], {}).model_copy(update={**closure, "warnings": oddities(video, image)})


def environment(scoring: Scoring) -> dict[str, str]:
    """The libraries and the device behind a score."""
    packages = ["numpy", "numba" if scoring.kernels == "fast" else "scikit-image"]
    packages += [package for metric in scoring.metrics for package in metric.packages]
    facts = {package: version(package) for package in packages}
    if scoring.profile.filter in OPENCV_FILTERS:
        # OpenCV is installed under one of four names.
        import cv2

        facts["opencv"] = cv2.__version__
    device = "cpu"
    if scoring.uses_torch and scoring.device != "cpu":
        import torch

        check_device(scoring.device)
        device = f"{scoring.device} ({torch.cuda.get_device_name(scoring.device)})"
    return facts | {"decoder": decoder_name(), "device": device, "kernels": scoring.kernels}


def _scoring_size(video: Source, own_size: Size, scoring: Scoring) -> Size:
    width, height = scoring.profile.size_for(*own_size)
    window = {"uniform": 7, "gaussian": 11}.get(scoring.profile.ssim.rpartition("-")[2], 1) * ("ssim" in scoring.names)
    if min(width, height) < (smallest := max(window, *(metric.smallest_side for metric in scoring.metrics))):
        raise InputError(
            f"{name_of(video)}: profile {scoring.profile.name} would compare it at {width}×{height}, but these metrics "
            f"need at least {smallest} pixels a side. Use the memtax profile, or larger frames."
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


def _unmeasured(job: Job, scoring: Scoring) -> MemtaxError | None:
    for (frame, _), reading in job.readings.items():
        for metric in scoring.metrics:
            value, start = reading[metric.name], f"{name_of(job.video)}: {metric.title}"
            if isinstance(value, MemtaxError):
                return MemtaxError(f"{start} failed at frame {frame}, so the video has no score: {value}.")
            if not math.isfinite(value):
                fix = "its weights and the device, and try the reference kernels" if metric.uses_torch else "its code"
                return MemtaxError(f"{start} is {value} at frame {frame}, so the video has no score. Check {fix}.")
    return None


def _collect(job: Job, scoring: Scoring, whole: list[Indices], phases: dict[str, list[Indices]]) -> Scores:
    def columns(pairs: list[Indices]) -> dict[str, Any]:
        return {name: [job.readings[pair][name] for pair in pairs] for name in scoring.names}

    def means(pairs: list[Indices]) -> dict[str, Any]:
        return {name: fmean(column) for name, column in columns(pairs).items()}

    per_frame = PerFrame(frame=[i for i, _ in whole], reference_frame=[j for _, j in whole], **columns(whole))
    return Scores(
        **means(whole),
        frames=job.frames,
        comparison="all",
        per_frame=per_frame,
        capped_frames=(per_frame.psnr or []).count(scoring.profile.psnr_cap),
        size=job.size,
        phases={name: Phase(first=pairs[0][0], last=pairs[-1][0], **means(pairs)) for name, pairs in phases.items()},
    )
