"""A user's own clips, scored frame by frame, or images with a camera path."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from memtax.core.errors import InputError
from memtax.core.protocol import Task
from memtax.datasets.clips.lines import ClipLine, read_clip_list
from memtax.datasets.clips.sample import ClipOptions, ClipSample
from memtax.datasets.sample import Listing
from memtax.datasets.suite import Suite


class Clips(Suite):
    def __init__(self, task: Task, clip_list: Path, options: ClipOptions) -> None:
        """`task` is as the config gives it. Only the list says whether there are videos."""
        self.name = task.suite
        self._task = task
        self._list = clip_list
        self._options = options

    @cached_property
    def tasks(self) -> Sequence[Task]:  # type: ignore[override]
        lines, _ = self._content
        if self._task.context and any(line.image or not line.video for line in lines.values()):
            raise InputError(
                f'{self._list}: has lines with an "image" or no "video", but with `context` the inputs are the '
                "first frames of a video. Remove one of them."
            )
        has_videos = any(line.video for line in lines.values())
        return [replace(self._task, any_length=has_videos or self._task.returns, image_only=not has_videos)]

    @cached_property
    def _content(self) -> tuple[dict[str, ClipLine], list[str]]:
        return read_clip_list(self._list, self._options.poses.table, ids_suffice=self._task.returns)

    def listing(self) -> Listing:
        lines, notes = self._content
        task = self.tasks[0]
        listing = Listing([], [], list(notes))
        for name, line in lines.items():
            start_frame = line.start_frame if line.video else None
            clip = ClipSample(name, task, line.scene, start_frame, line, self._list, self._options)
            if _is_present(clip):
                listing.samples.append(clip)
            else:
                listing.absent.append(name)
        return listing


def _is_present(clip: ClipSample) -> bool:
    if clip.line.video:
        return clip.ground_truth().exists()
    return not clip.line.image or clip.first_frame().exists()
