"""Scoring released videos again, by the path that `pytest benchmarks` takes, and holding them to their scores."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

from memtax.core.errors import MemtaxError
from memtax.core.progress import progress
from memtax.metrics.engine.scoring import score_closure, score_videos
from memtax.metrics.scores import Scores
from memtax.metrics.settings import Scoring
from memtax.release.candidates import Settings
from memtax.release.contents import Video
from memtax.release.search import Outcome


@dataclass(frozen=True)
class Disagreement:
    suite: str
    method: str
    sample: str
    metric: str
    released: float
    measured: float


@dataclass(frozen=True)
class Residual:
    """How one metric's scores stand to the released ones."""

    videos: int
    agreeing: int
    mean: float
    """The mean size of the difference."""
    worst: float
    worst_video: str


@dataclass(frozen=True)
class Reproduction:
    """The settings for some of the tasks, and how well they do."""

    scopes: list[str]
    match: bool
    """False where no candidate reproduces the release, and `settings` are only the nearest."""
    settings: Settings
    alike: list[Settings]
    """Other settings that the videos of the search cannot tell from these."""
    residuals: dict[str, Residual] = field(default_factory=dict)
    disagreements: list[Disagreement] = field(default_factory=list)
    """Empty unless it is a match: under the nearest settings, any score may be off."""
    faults: list[str] = field(default_factory=list)
    """Why a video could not be scored."""


def check(outcome: Outcome, videos: Sequence[Video], scoring: Scoring) -> Reproduction:
    settings, *alike = outcome.settings
    finding = Reproduction(outcome.scopes, outcome.match, settings, alike)
    measured = defaultdict[str, dict[Video, float]](dict)
    with progress(f"Checking {', '.join(outcome.scopes)}") as update:
        for done, (video, scores) in enumerate(_rescored(videos, settings, scoring), 1):
            update(done, len(videos))
            if isinstance(scores, MemtaxError):
                finding.faults.append(f"{video.name}: {scores}")
                continue
            for metric in scoring.names:
                if metric in video.scores and (value := scores.get(metric)) is not None:
                    measured[metric][video] = value
    for metric, values in measured.items():
        gaps = {video: abs(value - video.scores[metric]) for video, value in values.items()}
        off = [video for video, value in values.items() if video.excess(metric, value) > 1]
        worst = max(gaps, key=gaps.__getitem__)
        finding.residuals[metric] = Residual(
            len(gaps), len(gaps) - len(off), fmean(gaps.values()), gaps[worst], worst.name
        )
        if outcome.match:
            finding.disagreements.extend(
                Disagreement(video.task.suite, video.method, video.sample, metric, video.scores[metric], values[video])
                for video in off
            )
    return finding


def _rescored(
    videos: Sequence[Video], settings: Settings, scoring: Scoring
) -> Iterator[tuple[Video, Scores | MemtaxError]]:
    """The videos of one sample go together, so that its ground truth is read once."""
    scoring, groups = replace(scoring, profile=settings.profile()), defaultdict(list)
    for video in videos:
        groups[video if video.task.closure else video.truth].append(video)
    for group in groups.values():
        first, scores = group[0], list[Scores | MemtaxError]()
        try:
            if first.task.closure:
                image = first.truth if settings.closure_reference == "input" else None
                scores += [score_closure(first.path, image, scoring, expected_frames=first.expected_frames)]
            else:
                assert first.truth
                paths = [video.path for video in group]
                scores += score_videos(paths, first.truth, scoring, expected_frames=first.expected_frames)
        except MemtaxError as error:
            scores = [error] * len(group)
        yield from zip(group, scores, strict=True)
