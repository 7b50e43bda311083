"""Which way a release's A and OV videos turn first."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from memtax.core.errors import InputError
from memtax.core.progress import progress
from memtax.core.protocol import CASM_HFOV, CASM_YAW, TASKS, Side
from memtax.media.read import Trimmed
from memtax.metrics.camera.check import check_camera
from memtax.store.released.folder import ReleasedFolder

_VIDEOS_PER_TASK = 12
_CLEAR_TURN_DEG = 10.0
_MAJORITY = 2 / 3


def measure_turns(folders: Sequence[ReleasedFolder]) -> tuple[dict[str, Side], list[str]]:
    """The side of each task whose videos tell, and a line on what was measured, if anything was."""
    turns: dict[str, Side] = {}
    findings = []
    for mode in CASM_YAW:
        videos = _few_videos(folders, mode)
        if not videos:
            continue
        votes = _votes(videos, mode)
        counts = f"{votes['left']} left, {votes['right']} right, {len(videos) - votes.total()} unclear"
        if side := _majority(votes):
            turns[mode] = side
            findings.append(f"{mode} turns {side} first ({counts})")
        else:
            findings.append(f"cannot tell which way {mode} turns ({counts}), so it keeps the default, right")
    return turns, [f"Tracked videos for `casm_turns`: {'; '.join(findings)}."] if findings else []


def _few_videos(folders: Sequence[ReleasedFolder], mode: str) -> list[Path]:
    """An equal share for each method, since a method may always go the wrong way."""
    by_method = [
        [sample.video for sample in folder.samples if sample.mode == mode and sample.video] for folder in folders
    ]
    by_method = [videos for videos in by_method if videos]
    chosen = []
    for place, videos in enumerate(by_method):
        share = max(_VIDEOS_PER_TASK // len(by_method), 1)
        # Each method starts at another sample, since some pictures cannot be tracked in any video.
        start = place * share % len(videos)
        chosen += [*videos[start:], *videos[:start]][:share]
    return chosen


def _votes(videos: Sequence[Path], mode: str) -> Counter[Side]:
    votes = Counter[Side]()
    with progress(f"Tracking {mode}") as update:
        for done, video in enumerate(videos, 1):
            if side := _clear_turn(video, mode):
                votes[side] += 1
            update(done, len(videos))
    return votes


def _clear_turn(video: Path, mode: str) -> Side | None:
    """Only the way out is tracked: on the way back, a model may overshoot to the other side."""
    try:
        camera = check_camera(Trimmed(video, TASKS[mode].frames // 2), hfov=CASM_HFOV)
    except InputError:
        return None  # Scoring reports a damaged video.
    if camera.axis != "yaw" or camera.peak_turn_deg is None or abs(camera.peak_turn_deg) < _CLEAR_TURN_DEG:
        return None
    return "right" if camera.peak_turn_deg > 0 else "left"


def _majority(votes: Counter[Side]) -> Side | None:
    for side, count in votes.items():
        if count / votes.total() >= _MAJORITY:
            return side
    return None
