"""Scoring videos against their ground truth, or against their own first frame. Each is decoded once."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version

from memtax.core.cpus import thread_share
from memtax.core.errors import InputError, MemtaxError
from memtax.core.progress import Update
from memtax.core.protocol import pair_frames, pair_phases
from memtax.media.read import Source, Trimmed, count_frames, decoder_name, name_of
from memtax.metrics.camera.check import Commanded
from memtax.metrics.fallback import Warn, or_on_the_cpu, warn_the_caller
from memtax.metrics.lengths import check_enough, check_length
from memtax.metrics.libraries import check_device
from memtax.metrics.meter import Meter
from memtax.metrics.pipeline import compare
from memtax.metrics.profiles import OPENCV_FILTERS
from memtax.metrics.scores import Scores
from memtax.metrics.settings import Scoring
from memtax.metrics.sheet import Asked, Sheet, Truth

VIDEOS_AT_ONCE = 64
"""Each open video holds a decoder and a file, so a longer list takes one pass over the truth for each 64."""

_FEWEST_FRAMES_WITH_PHASES = 5
_UNKNOWN = Commanded()


def score_videos(
    videos: Sequence[Source],
    truth: Source,
    scoring: Scoring,
    *,
    phase_bounds: tuple[int, int] | None = None,
    expected_frames: int | None = None,
    progress: Update | None = None,
    camera: bool = False,
    gain: bool = False,
    commanded: Commanded = _UNKNOWN,
    warn: Warn = warn_the_caller,
) -> list[Scores | MemtaxError]:
    """Each video's scores against `truth`, in order, with a bad video's error in its place.

    A bad truth raises. `phase_bounds` are the truth frames at which the subject leaves the view and returns.
    `camera` adds the camera check and `gain` the revisit gain, both by what is `commanded`.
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

    def score(scoring: Scoring) -> list[Scores | MemtaxError]:
        asked, planned = Asked(scoring, camera, gain, commanded), list[Sheet | MemtaxError]()
        for video, count in zip(videos, counts, strict=True):
            try:
                frames = count.result()
                check_length(video, frames, expected_frames)
                check_enough(video, frames, length)
                bounds = phase_bounds if frames >= _FEWEST_FRAMES_WITH_PHASES else None
                phases = pair_phases(frames, length, *bounds) if bounds else {}
                planned.append(Sheet(video, frames, asked, list(enumerate(pair_frames(frames, length))), phases))
            except MemtaxError as error:
                planned.append(error)
        sheets = [one for one in planned if isinstance(one, Sheet)]
        outcomes = iter(_fill_in(sheets, Truth(truth, length), scoring, progress))
        return [next(outcomes) if isinstance(one, Sheet) else one for one in planned]

    return or_on_the_cpu(score, scoring, warn)


def score_closure(
    video: Source,
    image: Source | None,
    scoring: Scoring,
    *,
    expected_frames: int | None = None,
    closure_frame: int = -1,
    camera: bool = False,
    gain: bool = False,
    commanded: Commanded = _UNKNOWN,
    warn: Warn = warn_the_caller,
) -> Scores:
    """The last frame, or `closure_frame`, against `image`, or without one against frame 0."""
    frames = count_frames(video)
    check_length(video, frames, expected_frames)
    if image is None and frames == 1:
        raise InputError(
            f"{name_of(video)}: has one frame, which closure would compare with itself. "
            "Give the whole video, or the input image as the reference."
        )

    def score(scoring: Scoring) -> Scores:
        asked, pair = Asked(scoring, camera, gain, commanded), (range(frames)[closure_frame], 0)
        sheet = Sheet(video, frames, asked, [pair], {}, "frame0" if image is None else "input")
        [outcome] = _fill_in([sheet], None if image is None else Truth(Trimmed(image, 1), 1), scoring, None)
        if isinstance(outcome, MemtaxError):
            raise outcome
        return outcome

    return or_on_the_cpu(score, scoring, warn)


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


def _meter(scoring: Scoring) -> Meter:
    if scoring.uses_gpu and scoring.kernels == "fast":
        from memtax.metrics.card.meter import CardMeter

        return CardMeter(scoring)
    return Meter(scoring)


def _fill_in(
    sheets: list[Sheet], truth: Truth | None, scoring: Scoring, progress: Update | None
) -> list[Scores | MemtaxError]:
    done, total = 0, sum(len(sheet.job.pairs) + len(sheet.job.own_pairs) for sheet in sheets)

    def advance(pairs: int) -> None:
        nonlocal done
        done += pairs
        if progress:
            progress(done, total)

    outcomes: list[Scores | MemtaxError] = []
    by_job, source = {sheet.job: sheet for sheet in sheets}, (truth.source, truth.frames) if truth else None
    for start in range(0, len(sheets), VIDEOS_AT_ONCE):
        group, meter = sheets[start : start + VIDEOS_AT_ONCE], _meter(scoring)
        jobs = [sheet.job for sheet in group]
        compare(jobs, source, meter, lambda job, own, other: by_job[job].open(own, other, truth), advance)
        with meter.pool() as pool:
            outcomes += pool.map(Sheet.scores, group)
    return outcomes
