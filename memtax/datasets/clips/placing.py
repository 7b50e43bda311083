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
from memtax.datasets.pose_files.track import Numbers, is_a_plain_count

FRAMES_A_LATENT = 4
LONGEST_GAP = 30
"""The most frames in a row whose poses are interpolated, unless the file's poses are all about that far apart."""

_TICKS_A_SECOND = (1e9, 1e6, 1e3, 1)
"""The last is for a file whose times are in the names' own unit."""
_ROUNDING = 0.1
"""By this share of a frame, a time stamp may miss its frame."""


def pose_rows(track: Track, file: Path, clip: Clip, chosen: range, resampled: int | None) -> Numbers:
    """The row of each chosen frame, by the first rule that fits. It raises if the poses do not reach one of them.

    `resampled` is a number of poses that may also be spread over the chosen frames. docs/poses.md lists the rules.
    """
    rows = _rows_by_first_rule(track, file, clip, chosen, resampled)
    if rows is None:
        count = len(track.matrices)
        raise InputError(f"{file}: has {count} poses for {clip.length} frames. {_how_to_place(track, clip)}")
    _require_poses(rows, file, clip, chosen)
    return rows[chosen]


def _rows_by_first_rule(track: Track, file: Path, clip: Clip, chosen: range, resampled: int | None) -> Numbers | None:
    """Each rule gives a row for every frame of the clip (NaN where no pose reaches), or None if it does not fit."""
    if (rows := _rows_by_name(track, clip)) is not None:
        return rows
    if len(track.matrices) == clip.length:
        return np.arange(clip.length, dtype=np.float64)
    if (rows := _rows_by_number(track, clip, chosen)) is not None:
        return rows
    return _rows_by_time_or_count(track, file, clip, chosen, resampled)


def _rows_by_name(track: Track, clip: Clip) -> Numbers | None:
    """For a folder whose frames bear the poses' numbers or time stamps."""
    if clip.names is None:
        return None
    if track.names is not None:
        return _rows_among(track.names, clip.names) if _share_their_numbers(track.names, clip.names) else None
    if track.seconds is not None and clip.has_time_stamps:
        for ticks in _TICKS_A_SECOND:
            rows = _rows_among(track.seconds, clip.names / ticks)
            if _span_a_pose(rows):
                return rows
    return None


def _share_their_numbers(poses: Numbers, frames: Numbers) -> bool:
    """Whether a pose and a frame of one number belong together. They do not if either were numbered anew."""
    if (poses[0], frames[0]) == (0, 1):
        return False
    if np.ptp(poses) == np.ptp(frames):
        return bool(poses[0] == frames[0])
    if not is_a_plain_count(poses) and not is_a_plain_count(frames):
        return bool(np.isin(poses, frames).any())
    # A frame may lack its pose, or a pose its frame. Both at once are the sign of two numberings.
    return bool(np.isin(poses, frames).all() or np.isin(frames, poses).all())


def _rows_by_number(track: Track, clip: Clip, chosen: range) -> Numbers | None:
    """For poses that give their frames' numbers, or times that go up frame by frame."""
    frames = np.arange(clip.length, dtype=np.float64)
    numbers = _pose_numbers(track)
    # A clip that was cut from a longer video may keep that video's numbers.
    if numbers is not None and numbers[-1] - numbers[0] + 1 == clip.length:
        return _rows_among(numbers - numbers[0], frames)
    # Numbers past the clip's end are of another cut of it.
    if track.frames is not None and track.frames[-1] <= clip.length:
        return _rows_among(track.frames, frames)
    if track.names is None or is_a_plain_count(track.names):
        return None
    # Where names could count from 0 or from 1, the line's range can tell.
    readings = _frames_named(track.names, clip)
    if len(readings) > 1:
        ends = (chosen[-1], chosen.stop - 1)
        readings = [named for named in readings if named[0] == chosen[0] and named[-1] in ends]
    return _rows_among(readings[0], frames) if readings else None


def _frames_named(names: Numbers, clip: Clip) -> list[Numbers]:
    """The frames that these names mean if they count from 1, and if they count from 0, where the clip has them."""
    return [named for named in (names - 1, names) if named[0] >= 0 and named[-1] < clip.length]


def _rows_by_time_or_count(
    track: Track, file: Path, clip: Clip, chosen: range, resampled: int | None
) -> Numbers | None:
    """Where both fit, the times win, unless they look made up. Rules that fit and disagree are an error."""
    by_time = _rows_by_time(track, clip)
    candidates = _even_spreads(track, clip, chosen, resampled)
    if not candidates:
        return by_time
    if by_time is not None:
        # An even spread that the times confirm is free of their rounding.
        half_a_frame = np.nanmedian(np.diff(by_time)) / 2
        for rows in candidates:
            if np.allclose(rows[chosen], by_time[chosen], rtol=0, atol=half_a_frame):
                return rows
        if _times_look_real(track, clip):
            return by_time
        # Doubtful times may still be right, if they reach every chosen frame.
        if not np.isnan(by_time[chosen]).any():
            candidates.append(by_time)
    if not all(np.allclose(rows[chosen], candidates[0][chosen]) for rows in candidates):
        raise InputError(
            f"{file}: its {len(track.matrices)} poses could be of frames {chosen[0]} to {chosen[-1]} of "
            f"{clip.path.name}, or of more of it. Save them in an .npz file, with their frames' numbers as `inds`."
        )
    return candidates[0]


def _even_spreads(track: Track, clip: Clip, chosen: range, resampled: int | None) -> list[Numbers]:
    """Each way in which so many poses can be spread evenly: over the chosen frames, and over the whole clip."""
    if track.names is not None and not is_a_plain_count(track.names) and _frames_named(track.names, clip):
        return []  # They name some of the clip's frames, so they are not to be spread.
    count, frames = len(track.matrices), np.arange(clip.length, dtype=np.float64)
    over_chosen = np.interp(frames, (chosen[0], chosen[-1]), (0, count - 1), left=np.nan, right=np.nan)
    over_clip = frames * (count - 1) / (clip.length - 1)
    one_for_each_latent = (count - 1) * FRAMES_A_LATENT + 1 == clip.length
    spreads = []
    if count == len(chosen):
        spreads.append(over_chosen)
    elif count == chosen.stop - chosen.start:  # The poses include those of the frames that the stride skips.
        spreads.append(_rows_among(frames[chosen.start : chosen.stop], frames))
    if one_for_each_latent:
        spreads.append(over_clip)
    if spreads:
        return spreads
    if abs(count - clip.length) == 1 and track.names is None:
        return [over_clip]
    return [over_chosen] if count == resampled else []


def _times_look_real(track: Track, clip: Clip) -> bool:
    """Whether the poses' times reach the clip's end, or fall on its frames. Even steps from 0 may be made up."""
    if track.seconds is None:
        return True
    times, steps = clip.seconds(), np.diff(track.seconds)
    assert times is not None
    rounding = _ROUNDING * times[-1] / (clip.length - 1)
    if track.seconds[-1] + steps.max() > times[-1] + rounding:
        return True
    following = times[np.searchsorted(times, track.seconds - rounding).clip(max=len(times) - 1)]
    fall_on_frames = bool((np.abs(following - track.seconds) < rounding).all())
    return fall_on_frames and (track.seconds[0] > 0 or np.ptp(steps) > rounding)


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


def _pose_numbers(track: Track) -> Numbers | None:
    """Each pose's frame, else the number in its name, else its time since the first pose, counted in median steps."""
    if track.frames is not None:
        return track.frames
    if track.names is not None:
        return track.names
    if track.seconds is None:
        return None
    step = np.median(np.diff(track.seconds))
    return ((track.seconds - track.seconds[0]) / step).round() if step else None


def _rows_among(poses: Numbers, frames: Numbers) -> Numbers:
    """Each frame's row, from the numbers or the times of both. A frame outside the poses' range gets NaN."""
    rounding = _ROUNDING * np.median(np.diff(frames))
    rows = np.interp(frames, poses, np.arange(len(poses)))
    nearest = rows.round()
    rows = np.where(np.abs(poses[nearest.astype(int)] - frames) < rounding / 100, nearest, rows)
    return np.where((frames < poses[0] - rounding) | (frames > poses[-1] + rounding), np.nan, rows)


def _span_a_pose(rows: Numbers) -> bool:
    """Whether these frames move along the poses, as they do not if the two go by different clocks."""
    known = rows[~np.isnan(rows)]
    return len(known) > 1 and known[-1] - known[0] >= 1


def _how_to_place(track: Track, clip: Clip) -> str:
    names = track.names
    if names is None or not _frames_named(names, clip):
        return f"Give one for each frame of {clip.path.name}, or set `start_frame`, `end_frame` and `stride` to theirs."
    ranges = ", or to ".join(
        f"{named[0]:.0f} and {named[-1]:.0f} if their names count from {names[0] - named[0]:.0f}"
        for named in _frames_named(names, clip)
    )
    return (
        f"Set `start_frame` and `end_frame` to {ranges}. If their images were numbered anew, give the range and the "
        f"`stride` at which they were taken from {clip.path.name}."
    )


def _require_poses(rows: Numbers, file: Path, clip: Clip, chosen: range) -> None:
    reached = np.flatnonzero(~np.isnan(rows))
    if len(reached) < 2:
        raise InputError(f"{file}: its poses are of no frames of {clip.path.name}. Check that they are this clip's.")
    if chosen[0] < reached[0] or chosen[-1] > reached[-1]:
        raise InputError(
            f"{file}: its poses reach from frame {reached[0]} to frame {reached[-1]} of {clip.path.name} (counted from "
            f'0), but the sample has frames {chosen[0]} to {chosen[-1]}. Set "start_frame": {reached[0]} and '
            f'"end_frame": {reached[-1]} in its line, or a range within those. If they are of the whole clip, '
            "give them their frames' true numbers."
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
