"""How to score. Every pytest worker imports this module, so it loads no numerical library."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from memtax.core.errors import ConfigError, suggest
from memtax.metrics.lpips.weights import alexnet_digest
from memtax.metrics.profiles import PROFILES
from memtax.metrics.scores import METRICS

__all__ = ["METRIC_VERSION", "PROFILES", "Kernels", "Scoring", "definition"]

METRIC_VERSION = 1
"""Raise it when a change moves any score by more than rounding, so that stored scores are measured again."""

Kernels = Literal["fast", "reference"]


@dataclass(frozen=True)
class Scoring:
    """`profile` and `metrics` say what is measured. The rest says how, and moves a score by rounding at most."""

    profile: str = "memtax"
    metrics: tuple[str, ...] = METRICS
    kernels: Kernels = "fast"
    device: str = "cpu"
    """Where LPIPS runs: cpu, cuda or cuda:N."""
    threads: int | None = None
    """None takes every CPU that this process may use."""

    def __post_init__(self) -> None:
        _choose("profile", self.profile, PROFILES)
        _choose("kernels", self.kernels, ("fast", "reference"))
        if isinstance(self.metrics, str) or not self.metrics:
            raise ConfigError(f"metrics must be a list of one or more of {', '.join(METRICS)}, not {self.metrics!r}.")
        for name in self.metrics:
            _choose("metric", name, METRICS)
        # One order, so that the same choice always gives the same key.
        object.__setattr__(self, "metrics", tuple(name for name in METRICS if name in self.metrics))
        if not re.fullmatch(r"cpu|cuda(:(0|[1-9][0-9]{0,2}))?", str(self.device)):
            raise ConfigError(f"Unknown device '{self.device}'. Use cpu, cuda, or cuda:N for the Nth visible GPU.")
        if self.threads is not None and (type(self.threads) is not int or self.threads < 1):
            raise ConfigError(f"threads must be a whole number of at least 1, not {self.threads!r}.")


def definition(scoring: Scoring) -> dict[str, str]:
    """Each choice that shapes a score. With LPIPS this finds the AlexNet weights, and may raise MissingWeights."""
    profile = PROFILES[scoring.profile]
    choices = {
        "metric_version": str(METRIC_VERSION),
        "resize": profile.resize,
        "ssim": profile.ssim,
        "psnr_cap": profile.psnr,
    }
    if "lpips" in scoring.metrics:
        choices |= {"lpips": "AlexNet, version 0.1", "alexnet_sha256": alexnet_digest()}
    return choices


def _choose(what: str, name: str, known: Collection[str]) -> None:
    if not isinstance(name, str) or name not in known:
        raise ConfigError(f"Unknown {what} '{name}'. {suggest(str(name), known)}")
