"""How to score. Every pytest worker imports this module, so it loads no numerical library."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from memtax.core.errors import ConfigError, suggest
from memtax.metrics.catalog import BUILT_IN
from memtax.metrics.metric import Metric
from memtax.metrics.profiles import PROFILES, Profile
from memtax.metrics.scores import METRICS

METRIC_VERSION = 1
"""Raise it when a change moves any score by more than rounding, so that stored scores are measured again."""

T = TypeVar("T")


@dataclass(frozen=True, init=False)
class Scoring:
    """`profile` and `metrics` say what is measured. The rest says how, and moves a score by rounding at most."""

    profile: Profile
    metrics: tuple[Metric, ...]
    kernels: str
    device: str
    """cpu, cuda or cuda:N. A GPU is used only with a metric that uses torch."""
    threads: int | None
    """None takes every CPU that this process may use."""

    def __init__(
        self,
        profile: Profile | str = "memtax",
        metrics: Sequence[Metric | str] = METRICS,
        kernels: str = "fast",
        device: str = "cpu",
        threads: int | None = None,
    ) -> None:
        """A built-in profile or metric may be given by name."""
        if isinstance(metrics, str) or not metrics:
            raise ConfigError(f"metrics must be a list of one or more of {', '.join(BUILT_IN)}, not {metrics!r}.")
        if not re.fullmatch(r"cpu|cuda(:(0|[1-9][0-9]{0,2}))?", str(device)):
            raise ConfigError(f"Unknown device '{device}'. Use cpu, cuda, or cuda:N for the Nth visible GPU.")
        if threads is not None and (type(threads) is not int or threads < 1):
            raise ConfigError(f"threads must be a whole number of at least 1, not {threads!r}.")
        chosen = [metric if hasattr(metric, "kernel") else _named("metric", metric, BUILT_IN) for metric in metrics]
        by_name = {metric.name: metric for metric in chosen}  # type: ignore[union-attr]
        vars(self).update(
            profile=profile if isinstance(profile, Profile) else _named("profile", profile, PROFILES),
            metrics=tuple(by_name[name] for name in in_order(list(by_name))),
            kernels=_named("kernels", kernels, {name: name for name in ("fast", "reference")}),
            device=device,
            threads=threads,
        )

    @property
    def names(self) -> list[str]:
        return [metric.name for metric in self.metrics]

    @property
    def pairwise(self) -> list[Metric]:
        """The metrics that score pairs of frames."""
        return [metric for metric in self.metrics if metric.scope == "frame"]

    @property
    def uses_torch(self) -> bool:
        return any(metric.uses_torch for metric in self.metrics)

    @property
    def uses_gpu(self) -> bool:
        return self.uses_torch and self.device != "cpu"

    @property
    def smallest_side(self) -> int:
        """In pixels, of a picture that all of these metrics can score."""
        ssim_window = 1
        if "ssim" in self.names:
            ssim_window = {"uniform": 7, "gaussian": 11}.get(self.profile.ssim.rpartition("-")[2], 1)
        return max(ssim_window, *(metric.smallest_side for metric in self.metrics))

    def check(self) -> None:
        """Load each metric's weights or code, so that a fault stops a run before it generates anything."""
        for metric in self.metrics:
            metric.check()


def in_order(names: Sequence[str]) -> list[str]:
    """One order, so that the same choice always gives the same key: the built-in metrics, then the rest by name."""
    return [name for name in BUILT_IN if name in names] + sorted(set(names) - set(BUILT_IN))


def definition(scoring: Scoring) -> dict[str, str]:
    """Each choice that shapes a score. This finds the metrics' weights, and may raise MissingWeights."""
    choices = {"metric_version": str(METRIC_VERSION), **scoring.profile.definition()}
    for metric in scoring.metrics:
        choices |= metric.definition(scoring.profile)
    return choices


def _named(what: str, name: object, known: Mapping[str, T]) -> T:
    if not isinstance(name, str) or name not in known:
        raise ConfigError(f"Unknown {what} '{name}'. {suggest(str(name), known)}")
    return known[name]
