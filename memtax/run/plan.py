"""What a config asks for: each method on each suite that has data."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from memtax.analysis.summary import write_summaries
from memtax.config.schema import Config, Data
from memtax.core.errors import ConfigError, InputError
from memtax.core.files import Lock
from memtax.datasets.casm.suite import list_casm
from memtax.datasets.demo import ensure_demo
from memtax.datasets.imported import ImportedVideos
from memtax.datasets.memobench.suite import PoseSettings, list_memobench
from memtax.datasets.sample import Listing
from memtax.metrics.camera.check import CAMERA_CHECK_VERSION
from memtax.metrics.lpips.weights import MissingWeights, alexnet_file
from memtax.metrics.settings import Scoring, definition
from memtax.run.fingerprint import describe_method
from memtax.run.method import Method, resolve_method
from memtax.store.digests import Digests, key_of
from memtax.store.layout import MANIFEST, method_folder, work_folder, write_record
from memtax.store.schema import Manifest, ManifestEntry, MethodInfo, ScoringInfo


class Plan:
    """Making one reads no checkpoint, image or pose. Every process of a run makes the same one.

    `pinned` is a folder in which the processes of a run agree on each method's fingerprint, so that an edit in the
    middle of the run cannot give them different ones.
    """

    def __init__(self, file: Path, config: Config, say: Callable[[str], None], pinned: Path | None = None) -> None:
        self.file = file
        self.config = config
        self.say = say
        self.digests = Digests(config.out, say)
        self.scoring = Scoring(config.profile, tuple(config.metrics), config.kernels)
        self.methods = {name: resolve_method(name, config.methods[name], file) for name in sorted(config.methods)}
        self._pinned = pinned

    @cached_property
    def listings(self) -> dict[str, Listing]:
        data: Data = self.config.data
        if data.demo:
            data = data.model_copy(update=vars(ensure_demo(work_folder(self.config.out) / "demo-data")))
        listings = {}
        if data.casm_samples:
            listings["casm"] = list_casm(data.casm, data.casm_samples)
        if data.memobench:
            poses = PoseSettings(data.memobench_units, data.memobench_axes)
            listings["memobench"] = list_memobench(data.memobench, poses)
        return listings

    @cached_property
    def tracks(self) -> list[Track]:
        """By method and then by suite. A folder of imported videos takes part in the suites that it has videos for."""
        tracks = []
        for method in self.methods.values():
            own = [Track(self, suite, method, listing) for suite, listing in self.listings.items() if listing.samples]
            found = [t for t in own if not t.imported or t.imported.has_any(t.suite, t.listing.samples)]
            # With no video at all, the cases fail and say where they looked.
            tracks += found or own
        return tracks

    @cached_property
    def scoring_info(self) -> ScoringInfo:
        choices = definition(self.scoring)
        if self.config.camera_check:
            choices["camera_check_version"] = str(CAMERA_CHECK_VERSION)
        return ScoringInfo(
            profile=self.config.profile,
            metrics=self.config.metrics,
            camera_check=self.config.camera_check,
            definition=choices,
        )

    def method_info(self, method: Method) -> MethodInfo:
        if self._pinned is None:
            return describe_method(method, self.config, self.digests)
        file = self._pinned / f"{method.name}.json"
        with Lock(self._pinned / f"{method.name}.lock"):
            if not file.exists():
                write_record(file, describe_method(method, self.config, self.digests))
            return MethodInfo.model_validate_json(file.read_bytes())

    def has_read(self, method: Method) -> bool:
        """Whether any process of the run has taken the method's fingerprint."""
        return self._pinned is not None and (self._pinned / f"{method.name}.json").exists()

    def require_cases(self) -> None:
        if not self.methods:
            raise ConfigError(f'{self.file} names no method. Add one, such as [methods.mine] with videos = "outputs".')
        if not self.listings:
            raise ConfigError(f"{self.file} names no data. Under [data], set memobench, or casm and casm_samples.")
        if not self.tracks:
            absent = sum(len(listing.absent) for listing in self.listings.values())
            raise ConfigError(
                f"{self.file}: none of the {absent} listed samples is on disk. Check the paths in [data]."
            )


@dataclass(frozen=True, eq=False)
class Track:
    """One method on one suite: a folder of results."""

    plan: Plan
    suite: str
    method: Method
    listing: Listing

    @property
    def name(self) -> str:
        return f"{self.suite}/{self.method.name}"

    @cached_property
    def folder(self) -> Path:
        return method_folder(self.plan.config.out, self.suite, self.method.name)

    @cached_property
    def imported(self) -> ImportedVideos | None:
        videos = self.method.table.videos
        return ImportedVideos(videos, self.method.name) if videos else None

    @cached_property
    def manifest(self) -> Manifest:
        """What the folder should stand for. This reads the method's code and checkpoints."""
        method, scoring = self.plan.method_info(self.method), self.plan.scoring_info
        demo = self.plan.config.data.demo
        return Manifest(
            suite=self.suite,
            method=self.method.name,
            settings_key=key_of([method.kind, method.fingerprint, scoring.model_dump(), demo]),
            method_info=method,
            scoring=scoring,
            demo=demo,
            samples=[ManifestEntry(sample=sample.id, mode=sample.mode) for sample in self.listing.samples],
            absent=self.listing.absent,
        )

    def publish(self) -> None:
        """Make the folder stand for this run's settings, so that a run that is cut short can still be summarised."""
        path = self.folder / MANIFEST
        try:
            current = Manifest.read(path) == self.manifest
        except InputError:
            current = False
        if not current:
            if not path.exists() and (self.folder / "summary.csv").exists() and not self._has_own_results():
                raise ConfigError(
                    f"{self.folder} holds results that memtax did not write. Set `out` to another folder. "
                    "To score those videos, name their folder as a method's `videos`."
                )
            write_record(path, self.manifest)
            if (self.folder / "summary.csv").exists():
                write_summaries(self.folder)

    def _has_own_results(self) -> bool:
        return (self.folder / "summary.csv").read_bytes().startswith(b"group,scored,expected,")


def without_missing_lpips(config: Config) -> tuple[Config, str | None]:
    """Find the AlexNet weights. Only the demo may go on without them, and then this returns a warning."""
    try:
        if "lpips" in config.metrics:
            alexnet_file()
    except MissingWeights:
        adapters = {method.adapter or name for name, method in config.methods.items()}
        others = [metric for metric in config.metrics if metric != "lpips"]
        if not (config.data.demo and adapters <= {"freeze", "forget", "recall"} and others):
            raise
        warning = "LPIPS is not measured: AlexNet's weights could not be downloaded. Set MEMTAX_ALEXNET to a copy."
        return config.model_copy(update={"metrics": others}), warning
    return config, None
