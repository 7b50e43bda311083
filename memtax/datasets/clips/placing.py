"""Which pose belongs to which frame.

The answer is a row for each frame: its place among the file's poses, counted from 0. Row 2.5 lies half way between two
poses. Poses go to the frames that they name, and are spread evenly only where nothing says more.
"""

from __future__ import annotations

import math
from pathlib import Path

import numpy as np

from memtax.core.errors import InputError
from memtax.datasets.clips.clip import Clip
from memtax.datasets.pose_files import Track
from memtax.datasets.pose_files.track import Numbers, only_count

FRAMES_A_LATENT = 4
LONGEST_GAP = 30
"""The most frames in a row whose poses are interpolated, unless the file's poses are all about that far apart."""

_TICKS_A_SECOND = (1e9, 1e6, 1e3)
_ROUNDING = 0.1
"""By this share of a frame, a time stamp may miss its frame."""


def pose_rows(track: Track, file: Path, clip: Clip, chosen: range, resampled: int | None) -> Numbers:
    """The row of each chosen frame. It raises if the poses do not reach one.

    `resampled` is a number of poses that may also be spread over the chosen frames.
    """
    count = len(track.matrices)
    rows = _rows_by_name(track, clip)
    if rows is None and count == clip.length:
        rows = np.arange(count, dtype=np.float64)
    if rows is None:
        rows = _rows_by_number(track, clip)
    if rows is None:
        rows = _rows_by_count(track, file, clip, chosen, resampled)
    if rows is None:
        rows = _rows_by_time(track, clip)
    if rows is None:
        raise InputError(
            f"{file}: has {count} poses for {clip.length} frames, and no numbers or times that fit those frames. "
            f"Give one for each frame of {clip.path.name}, or set `start_frame`, `end_frame` and `stride` to theirs."
        )
    _require_poses(rows, file, clip, chosen)
    return rows[chosen]


def _rows_by_name(track: Track, clip: Clip) -> Numbers | None:
    """For a folder whose frames bear the poses' numbers or time stamps."""
    if clip.names is None:
        return None
    if track.names is not None:
        is_renumbered = np.array_equal(np.diff(track.names), np.diff(clip.names))
        if is_renumbered or not np.isin(track.names, clip.names).any():
            return None
        return _rows_among(track.names, clip.names)
    if track.seconds is not None and clip.has_time_stamps:
        for ticks in _TICKS_A_SECOND:
            rows = _rows_among(track.seconds, clip.names / ticks)
            if _span_a_pose(rows):
                return rows
    return None


def _rows_by_number(track: Track, clip: Clip) -> Numbers | None:
    """For poses that give their frames' numbers, or whose times do."""
    frames = np.arange(clip.length, dtype=np.float64)
    numbers = next((one for one in (track.frames, track.names, _steps_of_time(track)) if one is not None), None)
    # A clip that was cut from a longer video may keep that video's numbers.
    if numbers is not None and numbers[-1] - numbers[0] + 1 == clip.length:
        return _rows_among(numbers - numbers[0], frames)
    # Numbers past the clip's end are of another cut of it.
    if track.frames is not None and track.frames[-1] <= clip.length:
        return _rows_among(track.frames, frames)
    if track.names is not None and not only_count(track.names):
        # Names count from 0 or from 1, which only the first frame or the last can tell.
        if track.names[0] == 0 and track.names[-1] < clip.length:
            return _rows_among(track.names, frames)
        if track.names[-1] == clip.length:
            return _rows_among(track.names - 1, frames)
    # Times that start at 0 may be made up, so the count of their poses comes first.
    if track.seconds is not None and track.seconds[0] > 0:
        return _rows_by_time(track, clip)
    return None


def _rows_by_count(track: Track, file: Path, clip: Clip, chosen: range, resampled: int | None) -> Numbers | None:
    """Spread evenly, over the chosen frames or over the whole clip."""
    count, frames = len(track.matrices), np.arange(clip.length, dtype=np.float64)
    over_chosen = (frames - chosen[0]) * (count - 1) / (chosen[-1] - chosen[0])
    over_chosen[(frames < chosen[0]) | (frames > chosen[-1])] = np.nan
    over_clip = frames * (count - 1) / (clip.length - 1)
    for_each_latent = (count - 1) * FRAMES_A_LATENT + 1 == clip.length
    if track.names is not None and not only_count(track.names) and track.names[-1] <= clip.length:
        # They name some of the clip's frames, so they are not of all of it.
        return over_chosen if count == len(chosen) else None
    if count == len(chosen) and for_each_latent and not np.allclose(over_chosen, over_clip):
        raise InputError(
            f"{file}: its {count} poses could be of every fourth frame of {clip.path.name}, or of frames {chosen[0]} "
            f"to {chosen[-1]}. Save them in an .npz file, with their frames' numbers as `inds`."
        )
    if count == len(chosen):
        return over_chosen
    if for_each_latent or (abs(count - clip.length) == 1 and track.names is None):
        return over_clip
    return over_chosen if count == resampled else None


def _rows_by_time(track: Track, clip: Clip) -> Numbers | None:
    """For poses that go by the video's own clock."""
    if track.seconds is None and track.poses_a_second is None:
        return None
    times = clip.seconds()
    if times is None or not times[-1]:
        return None
    frame_s = times[-1] / (clip.length - 1)
    if track.seconds is not None:
        rows = _rows_among(track.seconds, times)
        return rows if track.seconds[-1] < times[-1] + frame_s and _span_a_pose(rows) else None
    assert track.poses_a_second
    step = max(int(round(1 / frame_s, 2) / track.poses_a_second), 1)
    if len(track.matrices) != math.ceil(clip.length / step):
        return None
    return _rows_among(step * np.arange(len(track.matrices), dtype=np.float64), np.arange(clip.length, dtype=float))


def _steps_of_time(track: Track) -> Numbers | None:
    """Each pose's time since the first, in usual steps."""
    if track.seconds is None or not (step := np.median(np.diff(track.seconds))):
        return None
    return ((track.seconds - track.seconds[0]) / step).round()


def _rows_among(poses: Numbers, frames: Numbers) -> Numbers:
    """Both are on one scale. A frame before the first pose or after the last gets NaN."""
    rounding = _ROUNDING * np.median(np.diff(frames))
    rows = np.interp(frames, poses, np.arange(len(poses)))
    nearest = rows.round()
    rows = np.where(np.abs(poses[nearest.astype(int)] - frames) < rounding / 100, nearest, rows)
    return np.where((frames < poses[0] - rounding) | (frames > poses[-1] + rounding), np.nan, rows)


def _span_a_pose(rows: Numbers) -> bool:
    """Whether these frames move along the poses, as they do not if the two go by different clocks."""
    known = rows[~np.isnan(rows)]
    return len(known) > 1 and known[-1] - known[0] >= 1


def _require_poses(rows: Numbers, file: Path, clip: Clip, chosen: range) -> None:
    reached = np.flatnonzero(~np.isnan(rows))
    if len(reached) < 2:
        raise InputError(f"{file}: its poses are of no frames of {clip.path.name}. Check that they are this clip's.")
    if chosen[0] < reached[0] or chosen[-1] > reached[-1]:
        raise InputError(
            f"{file}: its poses reach from frame {reached[0]} to frame {reached[-1]} of {clip.path.name} (counted from "
            f'0), but the sample has frames {chosen[0]} to {chosen[-1]}. Set "start_frame": {reached[0]} and '
            f'"end_frame": {reached[-1]} in its line, or a range within those.'
        )
    between = reached[rows[reached] % 1 != 0]
    earlier_pose = rows[between].astype(int)
    gaps = np.bincount(earlier_pose, minlength=int(rows[reached[-1]]))
    usual = np.median(gaps[int(rows[reached[0]]) :]) if len(between) else 0
    for pose in np.flatnonzero(gaps > max(LONGEST_GAP, 3 * usual)):
        gap = between[earlier_pose == pose]
        if np.isin(gap, chosen).any():
            raise InputError(
                f"{file}: has no pose for frames {gap[0]} to {gap[-1]} of {clip.path.name}, and at most {LONGEST_GAP} "
                "in a row are interpolated. Set `start_frame` and `end_frame` to a range on one side of them."
            )
