"""One line of a list of clips, as a sample."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from memtax.core.camera import Lens, Poses, relative_to
from memtax.core.errors import InputError, MissingInput
from memtax.core.files import user_path
from memtax.core.protocol import Frame
from memtax.datasets.clips.lines import ClipLine
from memtax.datasets.disk import cached
from memtax.datasets.pose_files import PoseOptions, Track, files_of_track, read_track
from memtax.datasets.poses import FOV_RANGE_DEG, check_steps, poses_at
from memtax.datasets.sample import Sample
from memtax.media.read import Picked, Source, count_frames, first_frame, frame_size

FRAMES_A_LATENT = 4
MAX_CONTEXT_BYTES = 2 * 2**30

_clip_length = cached(count_frames)


@dataclass(frozen=True)
class ClipSample(Sample):
    line: ClipLine
    clip_list: Path
    options: PoseOptions

    def prompt(self) -> str:
        if self.line.prompt is None:
            raise self._lacks('"prompt"')
        return self.line.prompt

    def first_frame(self) -> Path:
        return self.ground_truth() if self.line.video and not self.line.image else self._path(self.line.image, "image")

    def input_frame(self) -> Frame:
        return first_frame(Picked(self.first_frame(), (self._start(),)))

    def trajectory(self) -> Poses:
        poses, start = self._poses_from_input()
        steps, last = np.arange(self.task.frames), self.task.frames - 1
        if self.task.cycle:
            steps = 2 * np.minimum(steps, last - steps)
        path = poses_at(poses, start + steps * (len(poses) - 1 - start) / last)
        return check_steps(path, self._pose_file(), self.options.units_fix)

    def context_poses(self) -> Poses | None:
        if not self.task.context:
            return None
        poses, start = self._poses_from_input()
        return poses_at(poses, np.linspace(0, start, self.task.context))

    def lens(self) -> Lens:
        """The line's angles count before the pose file's. Pixels are square unless one of them says otherwise."""
        hfov, vfov = self.line.hfov, self.line.vfov
        if hfov and vfov:
            return Lens(hfov, vfov)
        stated = self._stated_lens()
        if hfov is None:
            if stated is None:
                raise self._lacks('"hfov", or a pose file with a lens,')
            return Lens(stated.hfov, vfov or stated.vfov)
        square = Lens.square_pixels(hfov, *self._picture_size())
        # Files round their intrinsics.
        if stated is None or math.isclose(stated.aspect, square.aspect, rel_tol=0.002):
            return square
        return Lens.square_pixels(hfov, stated.aspect, 1)

    @property
    def has_vfov(self) -> bool:
        if self._has_picture or self.line.vfov:
            return True
        return not self.line.hfov and read_track(self._pose_file()).vfov is not None

    def ground_truth(self) -> Path:
        return self._path(self.line.video, "video")

    def truth(self) -> Source:
        clip = self.ground_truth()
        if not (self.task.cycle or self.task.context):
            return clip
        out = tuple(range(self._start(), _clip_length(clip)))
        return Picked(clip, out + out[-2::-1] if self.task.cycle else out)

    def check(self) -> None:
        if self.task.context:
            self._check_context()
        try:
            track = read_track(self._pose_file())
        except InputError:
            return  # Generating says what is wrong with the file, and scoring can do without it.
        length = _clip_length(self.ground_truth())
        self._check_count(track, length)
        self._check_motion(track, length)

    def checked_files(self) -> list[Path]:
        if not self.line.video:
            return []
        with suppress(InputError):
            return [self.ground_truth(), *files_of_track(self._pose_file())]
        return [self.ground_truth()] if self.task.context else []

    def _check_context(self) -> None:
        width, height = frame_size(self.ground_truth())
        if (size := 3 * width * height * (self._start() + 1)) > MAX_CONTEXT_BYTES:
            raise InputError(
                f"{self.ground_truth()}: its {self.task.context} frames of context take {size / 2**30:.1f} GiB, past "
                f"the limit of {MAX_CONTEXT_BYTES // 2**30}. Scale the clip down, or lower `context`."
            )

    def _check_count(self, track: Track, length: int) -> None:
        count, path = len(track.matrices), self._pose_file()
        if count == length:
            return
        if track.gap:
            raise InputError(f"{path}: has {count} poses for {length} frames, and none {track.gap}. Add what it lacks.")
        for_each_latent = (count - 1) * FRAMES_A_LATENT + 1 == length
        resampled = count == self.task.frames and not (self.task.cycle or self.task.context)
        if abs(count - length) > 1 and not for_each_latent and not resampled:
            raise InputError(
                f"{path}: has {count} poses for {length} frames. Give one for each frame of "
                f"{self.ground_truth().name}, or for every fourth."
            )

    def _check_motion(self, track: Track, length: int) -> None:
        from memtax.datasets.clips.motion import misfit

        try:
            lens = self.lens()
        except InputError:
            return
        convention = track.convention(self.options.convention)
        if not (found := misfit(self.ground_truth(), length, lens, track, convention)):
            return
        settable = [one for one in found.fitting if track.convention(one) == one]
        if settable:
            fix = f'Set pose_convention = "{settable[0]}" under [{self.options.table}], which fits.'
        elif found.fitting:
            fix = (
                f"Its format says {convention}, but {found.fitting[0]} fits. Write the file again, or save its "
                f'matrices with numpy.save and set pose_convention = "{found.fitting[0]}".'
            )
        else:
            fix = "No pose_convention fits. Check that these are the poses of this clip, and of no more than it."
        raise InputError(
            f"{self._pose_file()}: read as {convention}, the poses contradict {self.ground_truth().name}: its picture "
            f"moves by {found.flow_deg:.0f}°, and they miss that by {found.error_deg:.0f}°. {fix}"
        )

    def _start(self) -> int:
        """The clip's frame that is the model's first."""
        if self.task.context and self.task.context >= (length := _clip_length(self.ground_truth())):
            raise InputError(
                f"{self.ground_truth()}: has {length} frames, so a context of {self.task.context} leaves none to "
                f"generate. Lower `context` under [{self.options.table}], or leave this clip out."
            )
        return max(self.task.context - 1, 0)

    def _poses_from_input(self) -> tuple[Poses, float]:
        """The file's poses relative to the model's first frame, and where that frame lies among them."""
        poses = read_track(self._pose_file()).poses(self.options)
        if not (frame := self._start()):
            return relative_to(poses, poses[0]), 0
        start = frame * (len(poses) - 1) / (_clip_length(self.ground_truth()) - 1)
        return relative_to(poses, poses_at(poses, np.array([start]))[0]), start

    def _stated_lens(self) -> Lens | None:
        """The pose file's. Where the line has `hfov`, a file that gives no usable lens is not a fault."""
        narrowest, widest = FOV_RANGE_DEG
        try:
            track = read_track(self._pose_file())
            if track.hfov is None:
                return None
            if not all(narrowest <= angle <= widest for angle in (track.hfov, track.vfov) if angle is not None):
                raise InputError(
                    f"{self._pose_file()}: its intrinsics give no field of view from {narrowest:g}° to {widest:g}°. "
                    'Mend them, or give "hfov" in the list of clips.'
                )
        except InputError:
            if self.line.hfov:
                return None
            raise
        if track.vfov is None:
            return Lens.square_pixels(track.hfov, *self._picture_size())
        return Lens(track.hfov, track.vfov)

    @property
    def _has_picture(self) -> bool:
        return bool(self.line.video or self.line.image)

    def _picture_size(self) -> tuple[int, int]:
        return frame_size(self.first_frame()) if self._has_picture else (16, 9)

    def _pose_file(self) -> Path:
        return self._path(self.line.poses, "poses")

    def _path(self, written: str | None, key: str) -> Path:
        if written is None:
            raise self._lacks(f'"{key}"')
        return self.clip_list.parent / user_path(written)

    def _lacks(self, what: str) -> MissingInput:
        return MissingInput(f"{self.clip_list}: {self.id} needs {what} to be generated. Complete its line.")
