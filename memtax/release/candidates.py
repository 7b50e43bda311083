"""The settings with which a release may have been scored."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Literal

from memtax.metrics.profiles import FILTERS, MEMOBENCH, PROFILES, SSIM_VARIANTS, STRETCHED_SIZE, Profile, Size

Reference = Literal["input", "frame0"]

USUAL_SIZES = (STRETCHED_SIZE, (640, 360), (832, 480), (256, 256), (512, 512))

_PROFILE_KEYS = ("size", "filter", "ssim")
_BUILT_IN = {(profile.size, profile.filter, profile.ssim): profile for profile in PROFILES.values()}


@dataclass(frozen=True)
class Settings:
    """The fields of a `[profiles.NAME]` table, and the config's `closure_reference`."""

    size: Size | int | Literal["native"]
    filter: str
    ssim: str
    closure_reference: Reference | None = None

    def profile(self, name: str = "candidate") -> Profile:
        """The built-in profile that has these settings, or else a new one of this name."""
        fields = (self.size, self.filter, self.ssim)
        return _BUILT_IN.get(fields) or Profile(name, *fields)

    def described(self) -> dict[str, str]:
        if isinstance(self.size, tuple):
            size = "{}×{}".format(*self.size)
        elif isinstance(self.size, int):
            size = f"at most {self.size} on the long side"
        else:
            size = self.size
        fields = {"size": size, "filter": self.filter, "SSIM": self.ssim}
        if self.closure_reference:
            fields["closure against"] = self.closure_reference
        return fields

    def table(self, name: str) -> list[str]:
        """The lines that define the profile. A built-in one needs none."""
        if self.profile(name).name != name:
            return []
        return ["", f"[profiles.{name}]", *(f"{key} = {json.dumps(vars(self)[key])}" for key in _PROFILE_KEYS)]


def candidate_settings(sizes: Iterable[Size], references: Sequence[Reference | None]) -> list[Settings]:
    """Of those that score alike, the first is chosen. So a fixed size, at which any new method is comparable, leads."""
    every_size: list[Size | int | Literal["native"]] = [*USUAL_SIZES, *sizes, "native", MEMOBENCH.size]
    profiles = dict.fromkeys([*_BUILT_IN, *product(every_size, FILTERS, SSIM_VARIANTS)])
    return [Settings(size, name, ssim, reference) for size, name, ssim in profiles for reference in references]
