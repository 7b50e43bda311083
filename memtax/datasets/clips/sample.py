"""One line of a list of clips, as a sample.

A sample is a list of its clip's frames. Its context, its ground truth and its poses all follow from that list.
Without a video, the poses in its file stand for the frames.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from memtax.core.camera import Lens, Poses, relative_to
from memtax.core.errors import InputError, MissingInput, quantity
from memtax.core.files import user_path
from memtax.core.played import PlayedFrames
from memtax.core.protocol import MOST_FRAMES, Frame
from memtax.datasets.clips.clip import read_clip
from memtax.datasets.clips.lens import possible_lenses, refuse_a_zoom, stated_angles
from memtax.datasets.clips.lines import ClipLine
from memtax.datasets.clips.placing import pose_rows
from memtax.datasets.disk import cached, remembered
from memtax.datasets.pose_files import PoseOptions, Track, files_of_track, read_path, read_track
from memtax.datasets.pose_files.track import Numbers
from memtax.datasets.poses import check_rollout, poses_at
from memtax.datasets.sample import LENS_IS_UNSURE, Sample
from memtax.media.read import Picked, Source, first_frame, frame_size

if TYPE_CHECKING:
    from memtax.datasets.clips.motion import ClipMotion

MAX_CONTEXT_BYTES = 2 * 2**30

_frame_size = cached(frame_size)


@dataclass(frozen=True)
class ClipOptions:
    """What holds for every line of a list."""

    poses: PoseOptions
    stride: int | None
    has_length: bool
    """Whether the config sets `frames`."""
    notes: Path
    """The folder that keeps what was measured of the clips."""


@dataclass(frozen=True)
class ClipSample(Sample):
    line: ClipLine
    clip_list: Path
    options: ClipOptions

    can_be_cut = True

    def prompt(self) -> str:
        if self.line.prompt is None:
            raise self._lacks('"prompt"')
        return self.line.prompt

    @property
    def cut(self) -> tuple[int, int | None, int] | None:
        if {self.line.start_frame, self.line.end_frame, self.line.stride, self.options.stride} == {None}:
            return None
        return self.line.start_frame or 0, self.line.end_frame, self._stride

    @property
    def frames(self) -> int:
        """A sample that is cut from its clip is generated frame for frame, unless the config sets a length."""
        if self.cut and not self.options.has_length:
            # Every step that needs the frames themselves says what is wrong with them.
            with suppress(InputError):
                return len(self._played().indices)
        return self.task.frames

    def first_frame(self) -> Path:
        return self.ground_truth() if self._starts_from_the_clip else self._path(self.line.image, "image")

    def given_frames(self) -> Source:
        if not self._starts_from_the_clip:
            return super().given_frames()
        return Picked(self.ground_truth(), tuple(self._chosen()[: self._input_place + 1]))

    def input_source(self) -> Source:
        return self.given_frames() if self.cut and not self.line.image else self.first_frame()

    def input_frame(self) -> Frame:
        if not self._starts_from_the_clip:
            return super().input_frame()
        return first_frame(Picked(self.ground_truth(), (self._played().first,)))

    def ground_truth(self) -> Path:
        return self._path(self.line.video, "video")

    def played(self) -> PlayedFrames | None:
        if not (self.cut or self.task.cycle or self.task.context):
            return None
        played = self._played()
        return None if played == PlayedFrames(first=0, last=self._length() - 1) else played

    def trajectory(self) -> Poses:
        poses, rows = self._poses_from_input()
        rows = rows[self._input_place :]
        steps, last = np.arange(self.frames), self.frames - 1
        recorded_rows = rows
        if self.task.cycle:
            steps = 2 * np.minimum(steps, last - steps)
            recorded_rows = np.r_[rows, rows[-2::-1]]
        path = poses_at(poses, np.interp(steps * (len(rows) - 1) / last, np.arange(len(rows)), rows))
        recorded = poses_at(poses, recorded_rows)
        options = self.options.poses
        return check_rollout(path, recorded, self._pose_file(), options.units_fix, options.table)

    def context_poses(self) -> Poses | None:
        if not self.task.context:
            return None
        poses, rows = self._poses_from_input()
        return poses_at(poses, rows[: self.task.context])

    def lens(self) -> Lens:
        lens, _ = self._lens_and_doubt(self._motion)
        return lens

    @property
    def has_vfov(self) -> bool:
        if self._has_picture or self.line.vfov:
            return True
        if self.line.hfov:
            return False
        angles = self._angles_of_the_file()
        return angles is not None and angles[1] is not None

    def lens_warning(self) -> str | None:
        with suppress(InputError):
            _, doubt = self._lens_and_doubt(self._motion)
            return doubt
        return None

    def warnings(self) -> list[str]:
        doubt = self.lens_warning()
        return [doubt] if doubt else []

    def check(self) -> None:
        self._chosen()
        if self.task.context:
            self._check_context()
        try:
            self._track()
        except InputError:
            return  # Generating says what is wrong with the file, and scoring can do without it.
        self._rows()
        # Choosing the lens may need the clip's motion too, and measuring that decodes the clip.
        motion = cache(self._motion)
        try:
            lens, _ = self._lens_and_doubt(motion)
        except InputError:
            return
        convention = self._convention()
        if misfit := motion().misfit(lens, convention):
            raise InputError(
                f"{self._pose_file()}: read as {convention}, the poses contradict {self.ground_truth().name}: "
                f"{misfit.evidence}. {misfit.fix(self._track(), convention, self.options.poses.table)}"
            )

    def checked_files(self) -> list[Path]:
        if not self.line.video:
            return []
        with suppress(InputError):
            return [self.ground_truth(), *files_of_track(self._pose_file())]
        return [self.ground_truth()] if self.task.context else []

    @property
    def _starts_from_the_clip(self) -> bool:
        return bool(self.line.video) and not self.line.image

    @property
    def _stride(self) -> int:
        return self.line.stride or self.options.stride or 1

    @property
    def _input_place(self) -> int:
        """Where the model's first frame is among the chosen ones."""
        return max(self.task.context - 1, 0)

    def _length(self) -> int:
        return read_clip(self.ground_truth()).length if self.line.video else len(self._track().matrices)

    def _chosen(self) -> range:
        """The clip's frames that the sample is made of: its context, and then its ground truth."""
        file = self.ground_truth() if self.line.video else self._pose_file()
        length = self._length()
        first = self.line.start_frame or 0
        last = length - 1 if self.line.end_frame is None else self.line.end_frame
        if max(first, last) >= length:
            key, frame = ("start_frame", first) if first >= length else ("end_frame", last)
            raise InputError(
                f"{file}: has frames 0 to {length - 1}, but the {key} of {self.id} is {frame}. Frames count from 0, "
                f"and end_frame is included. Mend its line in {self.clip_list.name}."
            )
        chosen = range(first, last + 1, self._stride)
        has = f"{file}: has {quantity(len(chosen), 'frame')}"
        if self.cut:
            has += f" from {first} to {last} at a stride of {self._stride}"
        if self.task.context >= len(chosen):
            raise InputError(
                f"{has}, so a context of {self.task.context} leaves none to generate. "
                f"Lower `context` under [{self.options.poses.table}], or leave this clip out."
            )
        if len(chosen) < 2:
            raise InputError(f"{has}, which leaves none to generate. Give {self.id} more, or leave it out.")
        if self.cut and not self.options.has_length and len(chosen) > MOST_FRAMES:
            raise InputError(f"{has}, past the limit of {MOST_FRAMES:,}. Give {self.id} fewer, or set `frames`.")
        return chosen

    def _played(self) -> PlayedFrames:
        out = self._chosen()[self._input_place :]
        return PlayedFrames(first=out[0], last=out[-1], stride=out.step, cycle=self.task.cycle)

    def _rows(self) -> Numbers:
        """For each chosen frame, its place among the file's poses."""
        track, chosen = self._track(), self._chosen()
        if not self.line.video:
            return np.array(chosen, np.float64)
        resampled = None if self.cut or self.task.cycle or self.task.context else self.frames
        return pose_rows(track, self._pose_file(), read_clip(self.ground_truth()), chosen, resampled)

    def _poses_from_input(self) -> tuple[Poses, Numbers]:
        """The poses round the chosen frames, relative to the model's first, and each frame's place among them."""
        rows = self._rows()
        first = int(rows[0])
        poses = self._track().poses(self.options.poses)[first : int(rows[-1]) + 2]
        rows = rows - first
        row = rows[self._input_place]
        # Interpolating would add rounding noise, and a camera that only turns must stay at exactly zero.
        origin = poses[int(row)] if row % 1 == 0 else poses_at(poses, np.array([row]))[0]
        return relative_to(poses, origin), rows

    def _lens_and_doubt(self, motion: Callable[[], ClipMotion]) -> tuple[Lens, str | None]:
        """The line's angles count before the pose file's. Pixels are square unless the clip was stretched."""
        hfov, vfov = self.line.hfov, self.line.vfov
        if hfov and vfov:
            return Lens(hfov, vfov), None
        size, angles = self._picture_size(), self._angles_of_the_file()
        if angles is None:
            if hfov is None:
                raise self._lacks('"hfov", or a pose file with a lens,')
            return Lens.square_pixels(hfov, *size), None
        lens, if_cropped = possible_lenses(self.line, angles, size)
        if if_cropped is None:
            return lens, None
        reshaping = self._reshaping(lens, if_cropped, motion)
        if reshaping == "cropped":
            return if_cropped, None
        if reshaping == "stretched":
            return lens, None
        return lens, (
            f"{LENS_IS_UNSURE}: the pose file's {lens} is not the shape of {size[0]}×{size[1]}, so the picture "
            f"is taken to be stretched. A crop from the middle would have {if_cropped}. "
            'Give the true "hfov" and "vfov" in the list of clips.'
        )

    def _reshaping(self, if_stretched: Lens, if_cropped: Lens, motion: Callable[[], ClipMotion]) -> str:
        """`stretched` or `cropped`, by the clip's motion. Empty where that cannot tell."""
        if not self.line.video or _frame_size(self.ground_truth()) != self._picture_size():
            return ""

        def measure() -> str:
            lens = motion().likelier(if_stretched, if_cropped, self._convention())
            return {if_stretched: "stretched", if_cropped: "cropped", None: ""}[lens]

        settings = ["lens", repr(self._chosen()), self.frames, self._convention(), repr((if_stretched, if_cropped))]
        return remembered(self.options.notes, settings, self.checked_files(), measure)

    def _angles_of_the_file(self) -> tuple[float, float | None] | None:
        """Where the line has `hfov`, a file that gives no usable lens is not a fault."""
        try:
            lenses = self._track().lenses
            if lenses is None:
                return None
            lenses = lenses[self._rows().round().astype(int)]
            angles = stated_angles(lenses, self._pose_file())
        except InputError:
            if self.line.hfov:
                return None
            raise
        refuse_a_zoom(lenses, self._pose_file())
        return angles

    @property
    def _has_picture(self) -> bool:
        return bool(self.line.video or self.line.image)

    def _picture_size(self) -> tuple[int, int]:
        return _frame_size(self.first_frame()) if self._has_picture else (16, 9)

    def _check_context(self) -> None:
        width, height = self._picture_size()
        if (size := 3 * width * height * self.task.context) > MAX_CONTEXT_BYTES:
            raise InputError(
                f"{self.ground_truth()}: its {self.task.context} frames of context take {size / 2**30:.1f} GiB, past "
                f"the limit of {MAX_CONTEXT_BYTES // 2**30}. Scale the clip down, or lower `context`."
            )

    def _motion(self) -> ClipMotion:
        from memtax.datasets.clips.motion import ClipMotion

        return ClipMotion(self.ground_truth(), self._chosen(), self._track(), self._rows())

    def _convention(self) -> str:
        return self._track().convention(self.options.poses.convention)

    def _track(self) -> Track:
        try:
            return (read_track if self.line.video else read_path)(self._pose_file())
        except MissingInput as error:
            if self.line.poses is None:
                raise
            # The line names the file, so this is a slip, and no download that is yet to come.
            raise InputError(*error.args) from None

    def _pose_file(self) -> Path:
        return self._path(self.line.poses, "poses")

    def _path(self, written: str | None, key: str) -> Path:
        if written is None:
            raise self._lacks(f'"{key}"')
        return self.clip_list.parent / user_path(written)

    def _lacks(self, what: str) -> MissingInput:
        return MissingInput(f"{self.clip_list}: {self.id} needs {what} to be generated. Complete its line.")
