"""Measuring a subject's video. Imported videos of one sample are scored together, to read its ground truth once."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from memtax.core.cpus import thread_share
from memtax.core.errors import InputError, MemtaxError
from memtax.core.files import Lock, WriteError
from memtax.core.progress import every_so_often
from memtax.metrics.camera.check import check_camera
from memtax.metrics.scores import Scores
from memtax.metrics.settings import Scoring
from memtax.run.plan import Plan
from memtax.run.spec import Subject
from memtax.runtime.devices import allotted_gpus
from memtax.store.digests import key_of
from memtax.store.layout import work_folder, write_record
from memtax.store.schema import Stored


class Measured(Stored):
    scores: Scores
    seconds: float
    environment: dict[str, str]


class Scorer:
    """One worker's scoring, for the subjects that its run selected."""

    def __init__(self, plan: Plan, selected: Sequence[Subject], worker: int, workers: int) -> None:
        self._plan = plan
        self._worker = worker
        self._workers = workers
        self._models_on_gpus = any(subject.track.method.gpus for subject in selected)
        self._imported = defaultdict(list)
        for subject in selected:
            if subject.track.imported:
                self._imported[subject.track.suite, subject.sample.id].append(subject)

    @cached_property
    def _placed(self) -> Scoring:
        """LPIPS takes a GPU only in a run that loads no model on one."""
        scoring = self._plan.scoring
        wanted = self._plan.config.score_device == "auto" and "lpips" in scoring.metrics
        if wanted and not self._models_on_gpus and allotted_gpus():
            import torch

            if torch.cuda.is_available():
                return replace(scoring, device=f"cuda:{self._worker % torch.cuda.device_count()}")
        return scoring

    def measure(self, subject: Subject, video: Path, key: str, *, just_generated: bool) -> Measured:
        # While a method is generating, one worker waits on each GPU slot, and the others can have its CPUs.
        gpus = subject.track.method.gpus
        waiting = len(allotted_gpus()) // gpus if just_generated and gpus else 0
        scoring = replace(self._placed, threads=thread_share(self._workers - waiting))
        if subject.sample.task.closure:
            from memtax.metrics.scoring import environment, score_closure

            started = time.perf_counter()
            scores = score_closure(video, subject.input_image(), scoring, expected_frames=subject.sample.task.frames)
            measured = Measured(scores=scores, seconds=time.perf_counter() - started, environment=environment(scoring))
        else:
            measured = self._against_ground_truth(subject, video, key, scoring)
        return self._with_camera(subject, video, measured) if self._plan.config.camera_check else measured

    def _against_ground_truth(self, subject: Subject, video: Path, key: str, scoring: Scoring) -> Measured:
        from memtax.metrics.scoring import environment, score_videos

        sample, suite = subject.sample, subject.track.suite
        group = self._imported[suite, sample.id] if subject.track.imported else [subject]
        with Lock(self._waiting(key_of([subject.name for subject in group])).with_suffix(".lock")):
            with suppress(InputError):
                measured = Measured.read(self._waiting(key))
                self._waiting(key).unlink()
                return measured
            peers = self._unscored([peer for peer in group if peer is not subject])
            started = time.perf_counter()
            outcomes = score_videos(
                [video, *peers.values()],
                sample.ground_truth(),
                scoring,
                phase_bounds=subject.extras.phase_bounds,
                expected_frames=sample.task.frames if suite == "casm" else None,
                progress=every_so_often(lambda count: self._plan.say(f"{subject.name}: scored {count} pairs")),
            )
            seconds, facts = (time.perf_counter() - started) / len(outcomes), environment(scoring)
            for peer_key, outcome in zip(peers, outcomes[1:], strict=True):
                # A peer that is not stored here is scored, or fails, in its own case.
                if isinstance(outcome, Scores):
                    with suppress(WriteError):
                        write_record(
                            self._waiting(peer_key), Measured(scores=outcome, seconds=seconds, environment=facts)
                        )
        if isinstance(outcomes[0], MemtaxError):
            raise outcomes[0]
        return Measured(scores=outcomes[0], seconds=seconds, environment=facts)

    def _unscored(self, peers: Sequence[Subject]) -> dict[str, Path]:
        """By scoring key, the videos of the peers that will need scoring."""
        found = {}
        for peer in peers:
            with suppress(MemtaxError):
                video = peer.video()
                key = peer.scoring_key(peer.scored_inputs(video))
                stored = peer.stored()
                if not (stored and stored.provenance.scoring_key == key) and not self._waiting(key).exists():
                    found[key] = video
        return found

    def _waiting(self, key: str) -> Path:
        """Where scores wait for their case to collect them."""
        return work_folder(self._plan.config.out) / "scores" / f"{key.rpartition(':')[2]}.json"

    def _with_camera(self, subject: Subject, video: Path, measured: Measured) -> Measured:
        started, lens = time.perf_counter(), subject.extras.lens
        camera = check_camera(
            video,
            hfov=lens.hfov if lens else None,
            vfov=lens.vfov if lens else None,
            commanded=subject.extras.poses,
            closure=subject.sample.task.closure,
        )
        seconds = measured.seconds + time.perf_counter() - started
        return measured.model_copy(update={"scores": replace(measured.scores, camera=camera), "seconds": seconds})
