"""What a clip's files say about its frames, without their pixels."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from memtax.datasets.disk import cached
from memtax.datasets.pose_files.track import Numbers
from memtax.media.folders import VIDEO_SUFFIXES, are_time_stamps, numbered_frames
from memtax.media.read import count_frames
from memtax.media.video import frame_times


@dataclass(frozen=True, eq=False)
class Clip:
    path: Path
    length: int
    names: Numbers | None = None
    """For a folder, the number in each frame's name."""

    @property
    def has_time_stamps(self) -> bool:
        return self.names is not None and are_time_stamps(self.names.tolist())

    def seconds(self) -> Numbers | None:
        """For a video, each frame's time since the first."""
        if self.names is not None or self.path.suffix.lower() not in VIDEO_SUFFIXES:
            return None
        return _seconds(self.path)


@cached
def read_clip(path: Path) -> Clip:
    if not path.is_dir():
        return Clip(path, count_frames(path))
    names = np.array(list(numbered_frames(path)), np.float64)
    return Clip(path, len(names), names)


@cached
def _seconds(video: Path) -> Numbers | None:
    times = frame_times(video)
    return None if times is None else np.array(times)
