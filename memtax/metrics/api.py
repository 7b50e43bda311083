"""`memtax.score`: scores for any videos, outside the benchmark suite."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar, overload

from memtax.core.errors import ConfigError, InputError, MemtaxError
from memtax.core.files import user_path
from memtax.core.progress import progress
from memtax.media.read import count_frames, first_frame
from memtax.metrics.camera.check import check_camera, check_fov
from memtax.metrics.libraries import check_device
from memtax.metrics.scores import METRICS, CameraCheck, Scores
from memtax.metrics.scoring import score_closure, score_videos
from memtax.metrics.settings import Scoring

PathLike = str | os.PathLike[str]
_Item = TypeVar("_Item")


@dataclass(frozen=True)
class VideoScore:
    """What was measured for one video. Whatever was not asked for is None."""

    video: Path
    frames: int
    psnr: float | None = None
    ssim: float | None = None
    lpips: float | None = None
    camera: CameraCheck | None = None
    details: Scores | None = None
    """The score of each frame, and how the frames were compared."""

    def get(self, metric: str) -> float | None:
        """The score of any metric."""
        return self.details.get(metric) if self.details else None


@overload
def score(  # type: ignore[overload-overlap]
    videos: PathLike,
    reference: PathLike | None = ...,
    *,
    closure: bool = ...,
    profile: str = ...,
    metrics: Sequence[str] = ...,
    camera: bool = ...,
    hfov: float | None = ...,
    device: str = ...,
    kernels: str = ...,
) -> VideoScore: ...


@overload
def score(
    videos: Iterable[PathLike],
    reference: PathLike | None = ...,
    *,
    closure: bool = ...,
    profile: str = ...,
    metrics: Sequence[str] = ...,
    camera: bool = ...,
    hfov: float | None = ...,
    device: str = ...,
    kernels: str = ...,
) -> list[VideoScore | MemtaxError]: ...


def score(
    videos: PathLike | Iterable[PathLike],
    reference: PathLike | None = None,
    *,
    closure: bool = False,
    profile: str = "memtax",
    metrics: Sequence[str] = METRICS,
    camera: bool = False,
    hfov: float | None = None,
    device: str = "cpu",
    kernels: str = "fast",
) -> VideoScore | list[VideoScore | MemtaxError]:
    """Score videos or frame folders against `reference`, frame by frame.

    With `closure`, the last frame is compared with the image `reference`, or without one with frame 0. `camera` also
    measures each video's own turn, given its horizontal field of view `hfov` in degrees, and needs no reference.

    One path gives one result, or raises. A list gives a list, with a bad video's error in its place; it is faster than
    a call for each, because the reference is read once. Bad settings, weights or a bad reference always raise.
    """
    scoring = Scoring(profile, metrics if isinstance(metrics, str) else tuple(metrics), kernels, device)
    if reference is None and not closure and not camera:
        raise ConfigError("Nothing to measure. Give a reference, or ask for closure or the camera check.")
    if hfov is not None and not camera:
        raise ConfigError("hfov is only used by the camera check. Ask for that too, or leave hfov out.")
    check_fov(hfov=hfov)

    paths = [user_path(videos)] if isinstance(videos, str | os.PathLike) else [user_path(video) for video in videos]
    truth = None if reference is None else user_path(reference)
    if closure:
        results = _closures(paths, truth, scoring)
    elif truth is not None:
        with progress("Scoring frames") as update:
            outcomes = score_videos(paths, truth, scoring, progress=update)
        results = [_summary(*pair) for pair in zip(paths, outcomes, strict=True)]
    else:
        results = _each("Counting frames", paths, lambda path: VideoScore(path, count_frames(path)))
    if camera:
        results = _each("Checking cameras", results, lambda result: _with_camera(result, hfov, closure))

    if not isinstance(videos, str | os.PathLike):
        return results
    if isinstance(results[0], MemtaxError):
        raise results[0]
    return results[0]


def _closures(paths: list[Path], image: Path | None, scoring: Scoring) -> list[VideoScore | MemtaxError]:
    # A fault that all the videos share is raised once, and not given as each one's own.
    if image is not None:
        if (frames := count_frames(image)) != 1:
            raise InputError(
                f"{image}: has {frames} frames, but closure compares the last frame with one image. "
                "Give the input image as the reference, or leave closure out to compare every frame."
            )
        first_frame(image)
    scoring.check()
    if scoring.uses_torch:
        check_device(scoring.device)
    return _each("Scoring videos", paths, lambda path: _summary(path, score_closure(path, image, scoring)))


def _summary(video: Path, scores: Scores | MemtaxError) -> VideoScore | MemtaxError:
    if isinstance(scores, MemtaxError):
        return scores
    return VideoScore(video, scores.frames, scores.psnr, scores.ssim, scores.lpips, details=scores)


def _with_camera(result: VideoScore | MemtaxError, hfov: float | None, closure: bool) -> VideoScore | MemtaxError:
    if isinstance(result, MemtaxError):
        return result
    check = check_camera(result.video, hfov=hfov, closure=closure)
    return replace(result, camera=check, details=result.details and result.details.model_copy(update={"camera": check}))


def _each(
    description: str, items: Sequence[_Item], work: Callable[[_Item], VideoScore | MemtaxError]
) -> list[VideoScore | MemtaxError]:
    results = []
    with progress(description) as update:
        for item in items:
            try:
                results.append(work(item))
            except MemtaxError as error:
                results.append(error)
            update(len(results), len(items))
    return results
