"""Scoring videos against their ground truth, or against their own first frame. Each is decoded once."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import TypeVar

from memtax.core.cpus import thread_share
from memtax.core.errors import InputError, MemtaxError
from memtax.core.progress import Update
from memtax.core.protocol import pair_frames, pair_phases
from memtax.media.read import Source, Trimmed, count_frames, decoder_name, name_of
from memtax.metrics.checks.lengths import check_enough, check_length
from memtax.metrics.columns import CYCLE_PHASES
from memtax.metrics.engine.comparison import METRICS_ONLY, FramePairs, VideoOptions
from memtax.metrics.engine.pairs import PairScorer
from memtax.metrics.engine.pipeline import compare
from memtax.metrics.engine.truth import Truth
from memtax.metrics.engine.video import VideoScorer
from memtax.metrics.kernels.libraries import check_device, empty_gpu_cache
from memtax.metrics.profiles import OPENCV_FILTERS
from memtax.metrics.scores import Scores
from memtax.metrics.settings import Scoring

VIDEOS_AT_ONCE = 64
"""Each open video holds a decoder and a file, so a longer list takes one pass over the truth for each 64."""
_KEEPING_VIDEOS_AT_ONCE = 8
"""The same for videos whose frames are kept for a search, which takes up to 150 MB each."""
_FEWEST_FRAMES_WITH_PHASES = 5

Warn = Callable[[str], None]
T = TypeVar("T")


def warn_the_caller(message: str) -> None:
    warnings.warn(message, RuntimeWarning, stacklevel=2)


def score_videos(
    videos: Sequence[Source],
    truth: Source,
    scoring: Scoring,
    options: VideoOptions = METRICS_ONLY,
    *,
    phase_bounds: tuple[int, int] | None = None,
    cycle: bool = False,
    returns: bool = False,
    expected_frames: int | None = None,
    truth_folder: Path | None = None,
    progress: Update | None = None,
    warn: Warn = warn_the_caller,
) -> list[Scores | MemtaxError]:
    """Each video's scores against `truth`, in order, with a bad video's error in its place. A bad truth raises.

    `phase_bounds` are the truth frames at which the subject leaves the view and returns. A `cycle` is a truth that goes
    out and back, and any other that `returns` ends where it began.
    `truth_folder` keeps what is measured of the truth itself for later calls with the same settings.
    `warn` is told if the GPU fails, and everything is then scored on the CPU.
    """
    with ThreadPoolExecutor(scoring.threads or thread_share(), "memtax-count") as pool:
        counting, *counts = (pool.submit(count_frames, source) for source in (truth, *videos))
    length = counting.result()
    if phase_bounds and not 0 <= phase_bounds[0] <= phase_bounds[1] < length:
        raise InputError(
            f"{name_of(truth)}: the subject is said to leave at frame {phase_bounds[0]} and return at frame "
            f"{phase_bounds[1]}, which does not fit frames 0 to {length - 1}. Correct its row in the phase sheet."
        )

    def comparison(frames: int) -> FramePairs:
        whole, middle = list(enumerate(pair_frames(frames, length))), (frames - 1) // 2
        if cycle:
            halves = whole[: middle + 1], whole[middle:]
            return FramePairs(whole, dict(zip(CYCLE_PHASES, halves, strict=True)), closure_frame=frames - 1)
        if phase_bounds and frames >= _FEWEST_FRAMES_WITH_PHASES:
            return FramePairs(whole, pair_phases(frames, length, *phase_bounds))
        return FramePairs(whole, {}, closure_frame=frames - 1 if returns else None)

    def score(scoring: Scoring) -> list[Scores | MemtaxError]:
        shared, planned = Truth(truth, length, truth_folder), list[VideoScorer | MemtaxError]()
        for video, count in zip(videos, counts, strict=True):
            try:
                frames = count.result()
                check_length(video, frames, expected_frames)
                check_enough(video, frames, length)
                planned.append(VideoScorer(video, frames, shared, comparison(frames), scoring, options))
            except MemtaxError as error:
                planned.append(error)
        scorers = [plan for plan in planned if isinstance(plan, VideoScorer)]
        outcomes = iter(_score_all(scorers, shared, scoring, progress))
        return [next(outcomes) if isinstance(plan, VideoScorer) else plan for plan in planned]

    return _or_on_the_cpu(score, scoring, warn)


def score_closure(
    video: Source,
    image: Source | None,
    scoring: Scoring,
    options: VideoOptions = METRICS_ONLY,
    *,
    expected_frames: int | None = None,
    closure_frame: int | None = -1,
    warn: Warn = warn_the_caller,
) -> Scores:
    """The last frame, or `closure_frame`, against `image`, or without one against frame 0.

    Where `closure_frame` is None the path does not come back, and only what needs no reference is measured.
    """
    frames = count_frames(video)
    check_length(video, frames, expected_frames)
    if image is None and frames == 1:
        raise InputError(
            f"{name_of(video)}: has one frame, which closure would compare with itself. "
            "Give the whole video, or the input image as the reference."
        )
    back = None if closure_frame is None else range(frames)[closure_frame]
    comparison = FramePairs([] if back is None else [(back, 0)], {}, back, "frame0" if image is None else "input")

    def score(scoring: Scoring) -> Scores:
        truth = None if image is None else Truth(Trimmed(image, 1), 1)
        scorer = VideoScorer(video, frames, truth, comparison, scoring, options)
        [outcome] = _score_all([scorer], truth, scoring, None)
        if isinstance(outcome, MemtaxError):
            raise outcome
        return outcome

    return _or_on_the_cpu(score, scoring, warn)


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
    if scoring.uses_gpu:
        import torch

        check_device(scoring.device)
        device = f"{scoring.device} ({torch.cuda.get_device_name(scoring.device)})"
    return facts | {"decoder": decoder_name(), "device": device, "kernels": scoring.kernels}


def _pair_scorer(scoring: Scoring) -> PairScorer:
    if scoring.uses_gpu and scoring.kernels == "fast":
        from memtax.metrics.engine.gpu.pairs import GpuPairScorer

        return GpuPairScorer(scoring)
    return PairScorer(scoring)


def _score_all(
    videos: list[VideoScorer], truth: Truth | None, scoring: Scoring, progress: Update | None
) -> list[Scores | MemtaxError]:
    outcomes: list[Scores | MemtaxError] = []
    before, total = 0, sum(len(video.reads.pairs) for video in videos)

    def advance(done: int) -> None:
        if progress:
            progress(before + done, total)

    at_once = _KEEPING_VIDEOS_AT_ONCE if any(video.keeps_frames for video in videos) else VIDEOS_AT_ONCE
    for start in range(0, len(videos), at_once):
        group = videos[start : start + at_once]
        scorer, source = _pair_scorer(scoring), (truth.source, truth.frames) if truth else None
        with scorer.pool() as pool:
            compare([video.reads for video in group], source, scorer, pool, advance)
            outcomes += [video.scores(scorer, pool) for video in group]
        before += sum(len(video.reads.pairs) for video in group)
        if truth:
            truth.end_pass()
    return outcomes


def _or_on_the_cpu(score: Callable[[Scoring], T], scoring: Scoring, warn: Warn) -> T:
    """Start again on the CPU if the GPU fails, so that a video's scores all come from one device."""
    if not scoring.uses_gpu:
        return score(scoring)
    # A full GPU shows as torch's own subclass of this, or as any error of CUDA, cuDNN or cuBLAS.
    try:
        return score(scoring)
    except RuntimeError as error:
        cause = str(error).strip().partition("\n")[0].partition(". ")[0]
    # The error's frames held a batch, and whoever shares the GPU needs the room.
    empty_gpu_cache(scoring.device)
    warn(f"scoring on the CPU, which is slower, because {scoring.device} failed: {cause}")
    return score(replace(scoring, device="cpu"))
