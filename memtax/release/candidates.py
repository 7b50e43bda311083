"""The ways in which a release may have been scored."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Literal

from memtax.metrics.profiles import FILTERS, MEMOBENCH, PROFILES, SSIM_VARIANTS, STRETCHED_SIZE, Profile, Size

Reference = Literal["input", "frame0"]

USUAL_SIZES = (STRETCHED_SIZE, (640, 360), (832, 480), (256, 256), (512, 512))


@dataclass(frozen=True)
class Settings:
    """The fields of a `[profiles.NAME]` table, and the config's `closure_reference`."""

    size: Size | int | Literal["native"]
    filter: str
    ssim: str
    closure_reference: Reference | None = None

    def profile(self, name: str = "candidate") -> Profile:
        """A built-in profile, if these are its settings."""
        own = (self.size, self.filter, self.ssim)
        return next((one for one in PROFILES.values() if (one.size, one.filter, one.ssim) == own), Profile(name, *own))

    def described(self) -> dict[str, str]:
        size = "{}×{}".format(*self.size) if isinstance(self.size, tuple) else self.size
        fields = {"size": f"at most {size} on the long side" if isinstance(size, int) else size}
        fields |= {"filter": self.filter, "SSIM": self.ssim}
        return fields | ({"closure against": self.closure_reference} if self.closure_reference else {})

    def table(self, name: str) -> list[str]:
        """The lines that define the profile. A built-in one needs none."""
        if self.profile(name).name != name:
            return []
        return ["", f"[profiles.{name}]", *(f"{key} = {json.dumps(vars(self)[key])}" for key in _PROFILE_KEYS)]


_PROFILE_KEYS = ("size", "filter", "ssim")


def candidates(sizes: Iterable[Size], references: Sequence[Reference | None]) -> list[Settings]:
    """Of those that score alike, the first is chosen. So a fixed size, at which any new method is comparable, leads."""
    built_in = [(one.size, one.filter, one.ssim) for one in PROFILES.values()]
    every_size: list[Size | int | Literal["native"]] = [*USUAL_SIZES, *sizes, "native", MEMOBENCH.size]
    profiles = dict.fromkeys([*built_in, *product(every_size, FILTERS, SSIM_VARIANTS)])
    return [Settings(size, name, ssim, reference) for size, name, ssim in profiles for reference in references]
