"""What the cases of one run share."""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property, partial, wraps
from pathlib import Path
from typing import Any, TypeVar, TypeVarTuple, Unpack, cast

from memtax.config.schema import Config
from memtax.core.errors import ConfigError
from memtax.core.text import by_number
from memtax.datasets.sample import Listing
from memtax.datasets.suite import Suite
from memtax.metrics.camera import CAMERA_CHECK_VERSION
from memtax.metrics.columns import Column
from memtax.metrics.custom import CustomMetric
from memtax.metrics.lpips.weights import MissingWeights, alexnet_file
from memtax.metrics.memory import GAIN_VERSION
from memtax.metrics.settings import Scoring, definition
from memtax.models.catalog import TOYS
from memtax.run.cache import RunCache
from memtax.run.dependencies.custom_metrics import metrics_of
from memtax.run.dependencies.fingerprint import Fingerprint
from memtax.run.dependencies.fingerprinting import take_fingerprint
from memtax.run.dependencies.metric_files import MetricFiles
from memtax.run.spec.case_spec import CaseSpec, Series
from memtax.run.spec.method import Method, resolve_method
from memtax.run.spec.suites import suites_of
from memtax.store.digests import Digests
from memtax.store.layout import method_folder
from memtax.store.schema import ScoringInfo

Ts = TypeVarTuple("Ts")
T = TypeVar("T")


def print_to_stderr(text: str) -> None:
    print(text, file=sys.stderr)


class Context:
    """Making one reads no checkpoint or image. Every process of a run makes the same one.

    `cache` is the folder of the run's `RunCache`. `unmeasured` gives the metrics to leave out, with the reason, and
    `expected` names each `suite/method` that a saved run holds. A run that is `stored_only` may lack any of a model's
    files.
    """

    def __init__(
        self,
        file: Path,
        config: Config,
        say: Callable[[str], None] = print_to_stderr,
        cache: Path | None = None,
        *,
        show_activity: Callable[[str], None] | None = None,
        unmeasured: Mapping[str, str] | None = None,
        expected: Collection[str] = (),
        stored_only: bool = False,
    ) -> None:
        self.file = file
        self.config = config
        self.say = say
        self.show_activity = show_activity or say
        """For how far a piece of work has come, which the next such text replaces."""
        self.stored_only = stored_only
        self.digests = Digests(config.out, say)
        self.cache = RunCache(cache)
        self.unmeasured = dict(unmeasured or {})
        named = metrics_of(config, file, self.digests, self.cache)
        metrics = [metric for metric in named if metric.name not in self.unmeasured]
        custom = [metric for metric in metrics if isinstance(metric, CustomMetric)]
        self.suite_metrics = [metric for metric in custom if metric.scope == "suite"]
        self.video_metrics = [metric for metric in custom if metric.scope != "suite"]
        """The other custom metrics."""
        self.metric_files = MetricFiles(file.parent, config.out, self.digests)
        self.scoring = Scoring(config.scoring_profile(), metrics, config.kernels)
        names = sorted(config.methods, key=by_number)
        self.methods = {name: resolve_method(name, config.methods[name], file) for name in names}
        self._expected = expected

    @cached_property
    def suites(self) -> dict[str, Suite]:
        return suites_of(self.config, self.file)

    @cached_property
    def listings(self) -> dict[str, Listing]:
        return {name: suite.listing() for name, suite in self.suites.items()}

    @cached_property
    def series(self) -> dict[str, Series]:
        """By name, in order of method and then suite. Imported videos take part where they have some, or should."""
        by_folder: dict[Path, Series] = {}
        for method in self.methods.values():
            for series in self._series_of(method):
                other = by_folder.setdefault(series.folder, series)
                if other is not series:
                    raise ConfigError(f"{self.file}: {series.name} and {other.name} would share a folder. Rename one.")
        return {series.name: series for series in by_folder.values()}

    def _series_of(self, method: Method) -> list[Series]:
        every_series = [self.new_series(suite, method, self.listings[name]) for name, suite in self.suites.items()]
        listed = [series for series in every_series if series.listing.samples or series.listing.absent]
        wanted = [series for series in listed if series.has_videos()]
        if not wanted:
            # With no video at all, the cases fail and say where they looked.
            wanted = [series for series in listed if series.listing.samples]
        if not method.imported:
            wanted += [series for series in listed if not series.listing.samples]
        return [series for series in every_series if series in wanted or self._expects(series)]

    @cached_property
    def cases(self) -> dict[str, CaseSpec]:
        return {case.name: case for series in self.series.values() for case in series.cases}

    def new_series(self, suite: Suite, method: Method, listing: Listing) -> Series:
        seeds: list[int | None] = [None]
        if not method.made_elsewhere:
            seeds = list(self.config.seeds_of(method.table))
        return Series(suite, method, listing, seeds, method_folder(self.config.out, suite.name, method.name))

    def _expects(self, series: Series) -> bool:
        """What a gate expects comes from the config and the saved run, whatever is on disk."""
        rules = [rule for rule in self.config.threshold if rule.method and series.method.goes_by(rule.method)]
        modes = {sample.mode for sample in series.listing.samples}
        for rule in rules:
            if rule.mode in modes or (modes and rule.suite == series.suite.name):
                return True
        return series.name in self._expected

    def columns(self, *, phases: bool | Sequence[str]) -> dict[str, Column]:
        """What the run measures. Unlike `scoring_info`, this needs no weights."""
        return self._scoring_info({}).columns(phases=phases)

    @cached_property
    def scoring_info(self) -> ScoringInfo:
        return self.cache.get("scoring", ScoringInfo, lambda: self._scoring_info(self._definition()))

    def _definition(self) -> dict[str, str]:
        config, choices = self.config, definition(self.scoring)
        if config.camera_check:
            choices["camera_check_version"] = str(CAMERA_CHECK_VERSION)
        if config.revisit_gain:
            choices["gain_version"] = str(GAIN_VERSION)
        if config.closure_reference:
            choices["closure_reference"] = config.closure_reference
        return choices

    def _scoring_info(self, choices: dict[str, str]) -> ScoringInfo:
        return ScoringInfo(
            profile=self.config.profile,
            metrics=self.scoring.names,
            camera_check=self.config.camera_check,
            definition=choices,
            better={metric.name: metric.better for metric in self.scoring.metrics},
            scopes={metric.name: metric.scope for metric in self.scoring.metrics if metric.scope != "frame"},
            suite_metrics={metric.name: metric.code_key() for metric in self.suite_metrics if choices},
            revisit_gain=self.config.revisit_gain,
            unmeasured=self.unmeasured,
        )

    def fingerprint(self, method: Method) -> Fingerprint:
        """This reads the method's code and checkpoints, once in a run."""
        read = partial(take_fingerprint, method, self.config, self.digests, may_lack_files=self.stored_only)
        return self.cache.get(f"methods/{method.name}", Fingerprint, read)

    def has_read(self, method: Method) -> bool:
        return self.cache.has(f"methods/{method.name}")

    def require_cases(self) -> None:
        if not self.methods:
            raise ConfigError(f'{self.file} names no method. Add one, such as [methods.mine] with videos = "outputs".')
        if not self.listings:
            raise ConfigError(f"{self.file} names no data. Under [data], set memobench, or casm and casm_samples.")
        if not any(listing.samples for listing in self.listings.values()) and not self._expected:
            absent = sum(len(listing.absent) for listing in self.listings.values())
            raise ConfigError(
                f"{self.file}: none of the {absent} listed samples is on disk. Check the paths in [data]."
            )


def unmeasurable(config: Config) -> dict[str, str]:
    """Find the AlexNet weights. Only the demo may go on without them, and then this says so."""
    try:
        if "lpips" in config.metrics:
            alexnet_file()
    except MissingWeights:
        toys = all(not table.command and (table.adapter or name) in TOYS for name, table in config.methods.items())
        if not (config.data.demo and toys and len(config.metrics) > 1):
            raise
        return {"lpips": "AlexNet's weights could not be downloaded. Set MEMTAX_ALEXNET to a copy."}
    return {}


def not_measured(reasons: Mapping[str, str]) -> list[str]:
    return [f"{name.upper()} is not measured: {why}" for name, why in reasons.items()]


def cached_in_context(function: Callable[[Unpack[Ts]], T]) -> Callable[[Unpack[Ts]], T]:
    """Like `functools.cache`, for a function whose last argument is a Context. Its values go when that does.

    A function that returns an empty container gives its module a place for state that lasts through one run.
    """

    @wraps(function)
    def lookup(*arguments: Unpack[Ts]) -> T:
        *subjects, context = cast(tuple[Any, ...], arguments)
        return context.cache.in_this_process((function, *subjects), lambda: function(*arguments))

    return lookup
