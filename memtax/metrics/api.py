"""`memtax.score`: scores for any videos, outside the benchmark suite."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict, Unpack, overload

import numpy as np
from PIL.Image import Image

from memtax.core.errors import ConfigError, InputError, MemtaxError
from memtax.core.files import PathLike, user_path
from memtax.core.progress import progress
from memtax.media.arrays import KEYWORD_FIX, as_frames
from memtax.media.read import InMemory, Source, count_frames, first_frame, name_of
from memtax.metrics.camera import Commanded
from memtax.metrics.camera.check import check_camera
from memtax.metrics.columns import GAIN
from memtax.metrics.engine.comparison import VideoOptions
from memtax.metrics.engine.scoring import score_closure, score_videos
from memtax.metrics.kernels.libraries import check_device
from memtax.metrics.metric import Metric
from memtax.metrics.profiles import Profile
from memtax.metrics.scores import METRICS, CameraCheck, Scores
from memtax.metrics.settings import Scoring

Frames = PathLike | Any
"""A path, or frames in memory: an array, a tensor, or a list of images."""


@dataclass(frozen=True)
class VideoScore:
    """What was measured for one video. Whatever was not asked for is None."""

    video: Path | None
    """None for frames in memory."""
    frames: int
    psnr: float | None = None
    ssim: float | None = None
    lpips: float | None = None
    camera: CameraCheck | None = None
    details: Scores | None = None
    """The score of each frame, and how the frames were compared."""

    @property
    def revisit_gain(self) -> float | None:
        return self.get(GAIN)

    def get(self, metric: str) -> float | None:
        """The score of any metric."""
        return self.details.get(metric) if self.details else None


class _Options(TypedDict, total=False):
    closure: bool
    profile: str | Profile
    metrics: Sequence[str | Metric]
    camera: bool
    hfov: float | None
    device: str
    kernels: str
    output_range: tuple[float, float] | None


@overload
def score(videos: PathLike | np.ndarray, reference: Frames = ..., **options: Unpack[_Options]) -> VideoScore: ...  # type: ignore[overload-overlap]


@overload
def score(
    videos: Iterable[PathLike], reference: Frames = ..., **options: Unpack[_Options]
) -> list[VideoScore | MemtaxError]: ...


@overload
def score(videos: Any, reference: Frames = ..., **options: Unpack[_Options]) -> Any: ...


def score(
    videos: Frames | Iterable[Frames],
    reference: Frames | None = None,
    *,
    closure: bool = False,
    profile: str | Profile = "memtax",
    metrics: Sequence[str | Metric] = METRICS,
    camera: bool = False,
    hfov: float | None = None,
    device: str = "cpu",
    kernels: str = "fast",
    output_range: tuple[float, float] | None = None,
) -> VideoScore | list[VideoScore | MemtaxError]:
    """Score videos against `reference`, frame by frame.

    Each side is a video file, a frame folder, an array, a tensor or a list of images. Floats need `output_range`.
    With `closure`, the last frame is compared with the image `reference`, or without one with frame 0, and the
    revisit gain is measured. `camera` also measures each video's own turn, given its horizontal field of view `hfov` in
    degrees, and needs no reference.

    One video gives one result, or raises. A list of videos gives a list, with a bad video's error in its place; it is
    faster than a call for each, because the reference is read once. Bad settings, weights or a bad reference always
    raise.
    """
    scoring = Scoring(profile, metrics if isinstance(metrics, str) else tuple(metrics), kernels, device)
    if reference is None and not closure and not camera:
        raise ConfigError("Nothing to measure. Give a reference, or ask for closure or the camera check.")
    if hfov is not None and not camera:
        raise ConfigError("hfov is only used by the camera check. Ask for that too, or leave hfov out.")
    commanded = Commanded(hfov=hfov)
    given, alone = _listed(videos)
    truth = None if reference is None else _source(reference, "the reference", output_range)
    sources: list[Source | MemtaxError] = []
    for number, video in enumerate(given):
        try:
            sources.append(_source(video, "the video" if alone else f"video {number}", output_range))
        except MemtaxError as error:
            sources.append(error)

    readable = [source for source in sources if not isinstance(source, MemtaxError)]
    measured = iter(_measure(readable, truth, scoring, closure, camera, commanded))
    results = [source if isinstance(source, MemtaxError) else next(measured) for source in sources]
    if not alone:
        return results
    if isinstance(results[0], MemtaxError):
        raise results[0]
    return results[0]


def _listed(videos: Any) -> tuple[list[Any], bool]:
    """The videos, and whether one was given by itself. A list of single pictures is one video."""
    if isinstance(videos, str | os.PathLike | Image) or hasattr(videos, "shape") or not isinstance(videos, Iterable):
        return [videos], True
    items = list(videos)
    pictures = items and all(isinstance(item, Image) or getattr(item, "ndim", 4) < 4 for item in items)
    return ([items], True) if pictures else (items, False)


def _source(frames: Frames, name: str, output_range: tuple[float, float] | None) -> Source:
    if isinstance(frames, str | os.PathLike):
        return user_path(frames)
    try:
        return InMemory(as_frames(frames, output_range, fix=KEYWORD_FIX), name)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def _measure(
    videos: list[Source], truth: Source | None, scoring: Scoring, closure: bool, camera: bool, commanded: Commanded
) -> list[VideoScore | MemtaxError]:
    options = VideoOptions(camera=camera, gain=closure, commanded=commanded)
    if closure:
        return _closures(videos, truth, scoring, options)
    if truth is None:
        return _each("Checking cameras", videos, lambda video: _camera_alone(video, commanded.hfov))
    with progress("Scoring frames") as update:
        outcomes = score_videos(videos, truth, scoring, options, progress=update)
    return [_summary(*pair) for pair in zip(videos, outcomes, strict=True)]


def _closures(
    videos: list[Source], image: Source | None, scoring: Scoring, options: VideoOptions
) -> list[VideoScore | MemtaxError]:
    # A fault that all the videos share is raised once, and not given as each one's own.
    if image is not None:
        if (frames := count_frames(image)) != 1:
            raise InputError(
                f"{name_of(image)}: has {frames} frames, but closure compares the last frame with one image. "
                "Give the input image as the reference, or leave closure out to compare every frame."
            )
        first_frame(image)
    scoring.check()
    if scoring.uses_torch:
        check_device(scoring.device)
    return _each("Scoring videos", videos, lambda video: _summary(video, score_closure(video, image, scoring, options)))


def _path(video: Source) -> Path | None:
    return video if isinstance(video, Path) else None


def _summary(video: Source, scores: Scores | MemtaxError) -> VideoScore | MemtaxError:
    if isinstance(scores, MemtaxError):
        return scores
    return VideoScore(_path(video), scores.frames, scores.psnr, scores.ssim, scores.lpips, scores.camera, scores)


def _camera_alone(video: Source, hfov: float | None) -> VideoScore:
    return VideoScore(_path(video), count_frames(video), camera=check_camera(video, hfov=hfov))


def _each(
    description: str, videos: Sequence[Source], work: Callable[[Source], VideoScore | MemtaxError]
) -> list[VideoScore | MemtaxError]:
    results = []
    with progress(description) as update:
        for video in videos:
            try:
                results.append(work(video))
            except MemtaxError as error:
                results.append(error)
            update(len(results), len(videos))
    return results
