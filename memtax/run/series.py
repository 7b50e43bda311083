"""One method on one suite: a folder of results."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from memtax.analysis.summary import write_summaries
from memtax.core.errors import ConfigError, InputError
from memtax.core.protocol import Task
from memtax.datasets.imported import ImportedVideos
from memtax.datasets.sample import Listing
from memtax.datasets.suite import Suite
from memtax.run.identity import Identity
from memtax.run.method import Method
from memtax.run.spec import CaseSpec
from memtax.store.digests import changes, key_of
from memtax.store.layout import MANIFEST, NOTICE, method_folder, write_record
from memtax.store.schema import Manifest, ManifestEntry, ScoringInfo, TaskInfo

if TYPE_CHECKING:
    from memtax.run.plan import Plan

_PATH_POINTS = 49


@dataclass(eq=False)
class Series:
    plan: Plan
    suite: Suite
    method: Method
    listing: Listing
    _published: bool = False

    @property
    def name(self) -> str:
        return f"{self.suite.name}/{self.method.name}"

    @cached_property
    def folder(self) -> Path:
        return method_folder(self.plan.config.out, self.suite.name, self.method.name)

    @cached_property
    def imported(self) -> ImportedVideos | None:
        videos = self.method.table.videos
        return ImportedVideos(videos, self.method.name) if videos else None

    def has_videos(self) -> bool:
        """Whether there is any to generate or to score."""
        samples = self.listing.samples
        return self.imported.has_any(self.suite.name, samples) if self.imported else bool(samples)

    @cached_property
    def seeds(self) -> list[int | None]:
        return [None] if self.imported else list(self.plan.config.seeds_of(self.method.table))

    @cached_property
    def cases(self) -> list[CaseSpec]:
        """Seed by seed, so that a run that is cut short has whole seeds."""
        return [CaseSpec(self, sample, seed) for seed in self.seeds for sample in self.listing.samples]

    @property
    def identity(self) -> Identity:
        return self.plan.identity(self.method)

    @cached_property
    def manifest(self) -> Manifest:
        """What the folder should stand for. This reads the method's code and checkpoints."""
        method, scoring, demo = self.identity.info, self.plan.scoring_info, self.plan.config.data.demo
        key = key_of([method.kind, method.fingerprint, _scoring_parts(scoring), scoring.choices, demo])
        stored = self.stored_manifest()
        same = stored and not self.changes_since(stored, stored.method_info.seed)
        return Manifest(
            suite=self.suite.name,
            method=self.method.name,
            settings_key=key,
            method_info=self.identity.at_seed(self.seeds[0]),
            scoring=scoring,
            demo=demo,
            samples=[ManifestEntry(sample=sample.id, mode=sample.mode) for sample in self.listing.samples],
            absent=self.listing.absent,
            earlier_keys=sorted({stored.settings_key, *stored.earlier_keys} - {key}) if stored and same else [],
            seeds=[seed for seed in self.seeds if seed is not None and len(self.seeds) > 1],
            tasks={task.mode: _task_info(task) for task in self.suite.tasks},
            config=self.plan.file.name,
        )

    def stored_manifest(self) -> Manifest | None:
        with suppress(InputError):
            return Manifest.read(self.folder / MANIFEST)
        return None

    def changes_since(self, stored: Manifest, seed: int | None) -> list[str]:
        """How today's settings, at this seed, differ from those of a manifest."""
        found = self.identity.changes_since(stored.method_info, seed, lambda: None) + self.rescored_for(stored.scoring)
        return found + ["data"] * (stored.demo != self.plan.config.data.demo)

    def rescored_for(self, stored: ScoringInfo) -> list[str]:
        """How today's scoring differs from a stored one."""
        now = self.plan.scoring_info
        return changes(_scoring_parts(stored), _scoring_parts(now)) or changes(stored.choices, now.choices)

    def publish(self, *, again: bool = False) -> None:
        """Make the folder stand for this run's settings, so that a run that is cut short can still be summarised."""
        if self._published and not again:
            return
        path, summary = self.folder / MANIFEST, self.folder / "summary.csv"
        if self.manifest != self.stored_manifest():
            if (
                not path.exists()
                and summary.exists()
                and not summary.read_bytes().startswith(b"group,scored,expected,")
            ):
                raise ConfigError(
                    f"{self.folder} holds results that memtax did not write. Set `out` to another folder. "
                    "To score those videos, name their folder as a method's `videos`."
                )
            write_record(path, self.manifest)
            if summary.exists():
                write_summaries(self.folder)
        (self.folder / NOTICE).unlink(missing_ok=True)
        self._published = True


def _scoring_parts(scoring: ScoringInfo) -> dict[str, str]:
    return {"profile": scoring.profile, "metrics": ",".join(scoring.metrics)}


def _task_info(task: Task) -> TaskInfo:
    if task.poses is None:
        return TaskInfo(frames=task.frames)
    yaw = np.degrees(np.unwrap(np.arctan2(task.poses[:, 0, 2], task.poses[:, 2, 2])))
    points = yaw[np.linspace(0, task.frames - 1, _PATH_POINTS).round().astype(int)]
    return TaskInfo(
        frames=task.frames, closure_frame=task.closure_frame % task.frames, yaw=(points.round(1) + 0).tolist()
    )
