"""Measuring a case's video. Imported videos of one sample are scored together, to read its ground truth once."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from memtax.core.cpus import thread_share
from memtax.core.errors import InputError, MemtaxError
from memtax.core.files import Lock, WriteError
from memtax.core.progress import every_so_often
from memtax.media.folders import INPUT_IMAGE
from memtax.media.images import write_image
from memtax.media.read import Source, count_frames, first_frame
from memtax.metrics.camera.check import Commanded
from memtax.metrics.gain import GAIN_VERSION, pairings_of, pairs_in
from memtax.metrics.scores import Scores
from memtax.metrics.settings import Scoring
from memtax.run.plan import Plan
from memtax.run.records import Measured, new_result, reused_result
from memtax.run.spec import CaseSpec
from memtax.run.work import Work
from memtax.runtime.devices import allotted_gpus
from memtax.store.digests import key_of
from memtax.store.layout import work_folder, write_record
from memtax.store.schema import Generation, Result


def lacks_gain(spec: CaseSpec, stored: Result) -> bool:
    """Whether a run would decode the video of this result, though it is current, to add its revisit gain."""
    return _gain_is_due(spec, stored) and bool(pairs_in(pairings_of(_commanded(spec), stored.frames)))


def _gain_is_due(spec: CaseSpec, stored: Result) -> bool:
    return spec.series.plan.config.revisit_gain and not (stored.revisits and stored.revisits.version == GAIN_VERSION)


def _commanded(spec: CaseSpec) -> Commanded:
    poses, lens = spec.extras.poses, spec.extras.lens
    return Commanded(poses, lens.hfov, lens.vfov) if lens else Commanded(poses)


def _beside_the_scores(spec: CaseSpec) -> dict[str, Any]:
    config = spec.series.plan.config
    return {"camera": config.camera_check, "gain": config.revisit_gain, "commanded": _commanded(spec)}


class Scorer:
    """One worker's scoring, for the cases that its run selected."""

    def __init__(self, plan: Plan, selected: Sequence[CaseSpec], worker: int, workers: int) -> None:
        self._plan = plan
        self._worker = worker
        self._workers = workers
        self._models_on_gpus = any(spec.series.method.gpus for spec in selected)
        self._imported = defaultdict(list)
        for spec in selected:
            if spec.series.imported:
                self._imported[spec.series.suite.name, spec.sample.id].append(spec)

    @cached_property
    def _placed(self) -> Scoring:
        """LPIPS takes a GPU only in a run that loads no model on one."""
        scoring = self._plan.scoring
        wanted = self._plan.config.score_device == "auto" and scoring.uses_torch
        if wanted and not self._models_on_gpus and allotted_gpus():
            import torch

            if torch.cuda.is_available():
                return replace(scoring, device=f"cuda:{self._worker % torch.cuda.device_count()}")
        return scoring

    def result(self, work: Work, video: Path, generation: Generation | None) -> Result:
        """Reused, or measured now."""
        spec, stored = work.spec, work.stored(report=True)
        why = spec.outdated(stored) if stored else None
        if stored and not why:
            work.notes += spec.extras.faults
            return self._with_gain(work, video, reused_result(spec, video, stored))
        work.begin("scored", why)
        if generation and spec.sample.task.closure:
            write_image(spec.folder / INPUT_IMAGE, first_frame(spec.sample.first_frame()))
        work.notes += spec.extras.faults
        inputs = spec.scored_inputs(video, afresh=True)
        measured = self._measure(spec, video, spec.scoring_key(inputs), just_generated=work.generated)
        work.scored = True
        return new_result(work, video, inputs, measured, generation)

    def _with_gain(self, work: Work, video: Path, result: Result) -> Result:
        """The gain is no part of any key, so a result that lacks it gets it here, and keeps every other number."""
        spec = work.spec
        if work.policy.stored_only or not _gain_is_due(spec, result):
            return result
        from memtax.metrics.scoring import score_gain

        scoring = self._plan.scoring
        if lacks_gain(spec, result):
            scoring, work.scored = replace(self._placed, threads=thread_share(self._workers)), True
            work.notes.append("measured the revisit gain, which the stored result lacked")
        gain = score_gain(spec.frames(video), result.frames, result.size, scoring, _commanded(spec))
        return result.model_copy(update=gain)

    def _measure(self, spec: CaseSpec, video: Path, key: str, *, just_generated: bool) -> Measured:
        # While a method is generating, one worker waits on each GPU slot, and the others can have its CPUs.
        gpus = spec.series.method.gpus
        waiting = len(allotted_gpus()) // gpus if just_generated and gpus else 0
        scoring = replace(self._placed, threads=thread_share(self._workers - waiting))
        if spec.sample.task.closure:
            from memtax.metrics.scoring import environment, score_closure

            started = time.perf_counter()
            task = spec.sample.task
            scores = score_closure(
                spec.frames(video),
                spec.input_image(),
                scoring,
                expected_frames=task.frames,
                closure_frame=task.closure_frame,
                **_beside_the_scores(spec),
            )
            measured = Measured(scores=scores, seconds=time.perf_counter() - started, environment=environment(scoring))
        else:
            measured = self._against_ground_truth(spec, video, key, scoring)
        if spec.frames(video) is not video:
            surplus = {"trimmed_frames": count_frames(video) - measured.scores.frames}
            measured = measured.model_copy(update={"scores": measured.scores.model_copy(update=surplus)})
        return measured

    def _against_ground_truth(self, spec: CaseSpec, video: Path, key: str, scoring: Scoring) -> Measured:
        from memtax.metrics.scoring import environment, score_videos

        sample, suite = spec.sample, spec.series.suite.name
        group = self._imported[suite, sample.id] if spec.series.imported else [spec]
        with Lock(self._waiting(key_of([spec.name for spec in group])).with_suffix(".lock")):
            with suppress(InputError):
                measured = Measured.read(self._waiting(key))
                self._waiting(key).unlink()
                return measured
            peers = self._unscored([peer for peer in group if peer is not spec])
            started = time.perf_counter()
            outcomes = score_videos(
                [spec.frames(video), *peers.values()],
                sample.ground_truth(),
                scoring,
                phase_bounds=spec.extras.phase_bounds,
                expected_frames=None if sample.task.any_length else sample.task.frames,
                progress=every_so_often(lambda count: self._plan.say(f"{spec.name}: scored {count} pairs")),
                **_beside_the_scores(spec),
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

    def _unscored(self, peers: Sequence[CaseSpec]) -> dict[str, Source]:
        """By scoring key, the videos of the peers that will need scoring."""
        found = {}
        for peer in peers:
            with suppress(MemtaxError):
                video = peer.video()
                key = peer.scoring_key(peer.scored_inputs(video))
                stored = peer.stored()
                if (not stored or peer.outdated(stored)) and not self._waiting(key).exists():
                    found[key] = peer.frames(video)
        return found

    def _waiting(self, key: str) -> Path:
        """Where scores wait for their case to collect them."""
        return work_folder(self._plan.config.out) / "scores" / f"{key.rpartition(':')[2]}.json"
