"""The two steps of a benchmark case. Each reuses what is stored if its key still holds, and says why if not."""

from __future__ import annotations

import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from memtax.core.errors import InputError, MemtaxError
from memtax.core.protocol import Request, sample_seed
from memtax.media.folders import INPUT_IMAGE
from memtax.media.images import write_image
from memtax.media.read import count_frames, first_frame
from memtax.run.gpu import Gpu
from memtax.run.records import new_result, reused_result
from memtax.run.scorer import Scorer
from memtax.run.spec import Subject
from memtax.store.digests import changes
from memtax.store.layout import current_result, sample_lock, write_problem, write_record
from memtax.store.schema import Generation, Result, Timings
from memtax.store.takes import Takes


@dataclass(frozen=True)
class Policy:
    made_after: float = 0
    """Older videos are generated again. A time and not a switch, so that a requeued job keeps what it has redone."""
    stored_only: bool = False
    progress_every_s: float = 2


class Case:
    """What the `case` fixture gives. From `generate` until `close`, no other run works on this sample."""

    def __init__(self, subject: Subject, scorer: Scorer, policy: Policy) -> None:
        self.subject = subject
        self.generated = False
        self.scored = False
        self.notes: list[str] = []
        """Why work was redone, and what the result lacks."""
        self._scorer = scorer
        self._policy = policy
        self._lock = sample_lock(subject.folder)
        self._locked = False
        self._generation: Generation | None = None

    def generate(self, gpu: Gpu) -> Path:
        """The sample's video: imported, reused or generated now."""
        subject = self.subject
        subject.track.publish()
        if not self._lock.acquire(wait=False):
            subject.track.plan.say(f"{subject.name}: waiting for another run that is working on it")
            self._lock.acquire()
        self._locked = True
        if subject.generation_key:
            self._generation = self._take(subject.generation_key, gpu)
        gpu.released()
        return subject.video()

    def score(self, video: Path) -> Result:
        """The video's result: reused or measured now."""
        subject = self.subject
        stored = self._stored(report=True)
        if stored and stored.provenance.scoring_key == subject.scoring_key(subject.scored_inputs(video)):
            self.notes += subject.extras.faults
            return reused_result(subject, video, stored)
        self._begin("scored", subject.outdated(stored) if stored else None)
        if self._generation and subject.sample.task.closure:
            write_image(subject.folder / INPUT_IMAGE, first_frame(subject.sample.first_frame()))
        self.notes += subject.extras.faults
        inputs = subject.scored_inputs(video)
        measured = self._scorer.measure(subject, video, subject.scoring_key(inputs), just_generated=self.generated)
        self.scored = True
        return new_result(subject, video, inputs, measured, self._generation, self.notes)

    def fail(self, reason: str) -> None:
        """Keep any stored result out of summaries and gates, until a run gets through this case."""
        if self._locked and not self._policy.stored_only:
            with suppress(MemtaxError):
                stored = self._stored(report=False)
                write_problem(self.subject.folder, reason, stored.provenance.scoring_key if stored else None)

    def close(self) -> None:
        self._lock.release()

    def _take(self, key: str, gpu: Gpu) -> Generation:
        takes = Takes(self.subject.folder, self.subject.track.plan.digests)
        if takes.current.video.exists() and not takes.current.generation():
            self._rebuild_record(takes, key)
        if found := takes.find(key, self._policy.made_after):
            take, record = found
            if take not in (takes.current, takes.incoming):
                self.notes.append(f"restored {take.video.name}, which was generated with these settings")
        else:
            self._begin("generated", self._why_not_reused(takes))
            takes.set_aside(takes.incoming)
            take, record = takes.incoming, self._render(key, takes, gpu)
            self.generated = True
        takes.promote(take, record)
        return record

    def _rebuild_record(self, takes: Takes, key: str) -> None:
        """A result names its video and its key too, so a lost generation record need not cost a rollout."""
        result, status = self._stored(report=False), takes.current.video.stat()
        if result and result.provenance.generation_key == key:
            environment = result.provenance.environment
            record = Generation(
                generation_key=key,
                inputs=self.subject.inputs,
                method=result.provenance.method,
                video_digest=result.provenance.scored_inputs["video"],
                video_bytes=status.st_size,
                created=status.st_mtime,
                timings=result.timings.model_copy(update={"score_s": None}),
                environment={name: value for name, value in environment.items() if name.startswith("model ")},
            )
            write_record(takes.current.record, record)
            self.notes.append(f"{takes.current.record} was missing or corrupt, and has been rebuilt")

    def _why_not_reused(self, takes: Takes) -> str | None:
        video, record = takes.current.video, takes.current.generation()
        if record is None:
            return f"{takes.current.record} is missing or corrupt" if video.exists() else None
        if record.generation_key != self.subject.generation_key:
            now = self.subject.track.manifest.method_info.fingerprint | self.subject.inputs
            return f"{', '.join(changes(record.method.fingerprint | record.inputs, now)) or 'its id'} changed"
        if not video.exists():
            return f"{video} is missing"
        if not takes.whole(takes.current, record):
            return f"{video} is truncated or altered: it has {video.stat().st_size} of {record.video_bytes} bytes"
        return "--memtax-regenerate was given"

    def _begin(self, done: str, why: str | None) -> None:
        """Start to generate or score."""
        if self._policy.stored_only:
            found = current_result(self.subject.folder, self.subject.track.manifest)
            cause = found if isinstance(found, str) else why
            raise MemtaxError(f"{self.subject.folder} has no current result: {cause}")
        if why:
            self.notes.append(f"{done} again: {why}")
            if done == "generated":
                self.subject.track.plan.say(f"{self.subject.name}: generating again: {why}")
            self.fail(f"stale: {why}")

    def _render(self, key: str, takes: Takes, gpu: Gpu) -> Generation:
        subject, sample, plan = self.subject, self.subject.sample, self.subject.track.plan
        if not sample.task.closure:
            # A rollout that could not be scored would be wasted.
            count_frames(sample.ground_truth())
        seed = sample_seed(plan.config.seed, sample.id)
        request = Request(first_frame(sample.first_frame()), sample.prompt(), sample.trajectory(), sample.lens(), seed)
        said = time.monotonic()

        def progress(count: int) -> None:
            nonlocal said
            if not count:
                said = time.monotonic()
                if subject.track.method.gpus:
                    plan.say(f"{subject.name}: generating {request.num_frames} frames")
            elif time.monotonic() - said >= self._policy.progress_every_s:
                said = time.monotonic()
                plan.say(f"{subject.name}: generated {count}/{request.num_frames} frames")

        video = takes.incoming.video
        rollout = gpu.render(subject.track, request, video, progress)
        record = Generation(
            generation_key=key,
            inputs=subject.inputs,
            method=subject.track.manifest.method_info,
            video_digest=plan.digests.of(video),
            video_bytes=video.stat().st_size,
            created=time.time(),
            timings=Timings(
                load_s=rollout.load_s, generate_s=rollout.generate_s, peak_gpu_bytes=rollout.peak_gpu_bytes
            ),
            environment={f"model {name}": value for name, value in rollout.environment.items()},
        )
        takes.keep(record)
        return record

    def _stored(self, *, report: bool) -> Result | None:
        try:
            return self.subject.stored()
        except InputError as error:
            if report:
                self.notes.append(f"scored again: {error}")
            return None
