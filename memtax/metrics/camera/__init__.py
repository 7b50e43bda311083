"""The camera check: whether a video moved as it was told to. This module is imported during collection."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from memtax.core.camera import Lens, Poses
from memtax.core.errors import ConfigError, InputError
from memtax.core.protocol import Frame

CAMERA_CHECK_VERSION = 4
"""Raise it with any change that can alter a measured turn or a flag."""

ASSUMED_HFOV = 60.0


@dataclass(frozen=True, eq=False)
class Commanded:
    """What is known of the camera that a video was asked for."""

    poses: Poses | None = None
    """They are spread evenly over the frames."""
    hfov: float | None = None
    vfov: float | None = None
    lens_is_a_guess: bool = False
    """Whether these angles are a default that neither the user chose nor the model was told of."""

    def __post_init__(self) -> None:
        for name, angle in (("hfov", self.hfov), ("vfov", self.vfov)):
            if angle is not None and not 1 <= angle <= 179:
                raise ConfigError(f"{name} is {angle}. Give the field of view in degrees, from 1 to 179.")
        poses = self.poses
        if poses is not None and (poses.shape[1:] != (4, 4) or not len(poses) or not np.isfinite(poses).all()):
            raise InputError(f"The commanded poses are shaped {poses.shape}. Give one or more finite 4×4 matrices.")

    @property
    def hfov_or_assumed(self) -> float:
        return ASSUMED_HFOV if self.hfov is None else float(self.hfov)

    @property
    def has_true_lens(self) -> bool:
        """Whether a measured turn can be held against the commanded one."""
        return self.hfov is not None and not self.lens_is_a_guess

    @property
    def may_walk(self) -> bool:
        """Whether to allow for travel: the lens is known, and the poses travel or are not known."""
        return self.hfov is not None and (self.poses is None or bool(np.ptp(self.poses[:, :3, 3], axis=0).any()))

    def lens_for(self, frame: Frame) -> Lens:
        return self.lens_at(frame.shape[1], frame.shape[0])

    def lens_at(self, width: int, height: int) -> Lens:
        """Without `vfov`, the pixels of a picture of this size are taken to be square."""
        if self.vfov is None:
            return Lens.square_pixels(self.hfov_or_assumed, width, height)
        return Lens(self.hfov_or_assumed, self.vfov)
