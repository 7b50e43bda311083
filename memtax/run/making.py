"""Getting a case its generated video: the current one, an earlier one, or a new one."""

from __future__ import annotations

import time
from contextlib import suppress

from memtax.core.errors import InputError
from memtax.media.read import count_frames
from memtax.run.footage import Order
from memtax.run.gpu import Gpu
from memtax.run.records import as_of_today
from memtax.run.work import Work
from memtax.runtime.supervised import Rollout
from memtax.store.layout import PROBLEM, write_record
from memtax.store.schema import FORMAT_VERSION, Generation, Problem, Timings
from memtax.store.takes import Take, Takes


class Maker:
    def __init__(self, work: Work) -> None:
        self._work = work
        self._spec = work.spec
        self._takes = Takes(work.spec.folder, work.spec.series.plan.digests)

    def take(self, gpu: Gpu) -> Generation:
        """Make a video that fits the current one, and return its record."""
        work, spec, takes = self._work, self._spec, self._takes
        key = spec.generation_key
        if work.policy.stored_only:
            record = takes.current.generation() or self._record_in_result()
            if record and self._fits(takes.current, record) and takes.whole(takes.current, record):
                return record
        else:
            if not takes.current.generation() and (record := self._record_in_result()):
                write_record(takes.current.record, record)
                work.notes.append(f"{takes.current.record} was missing or corrupt, and has been rebuilt")
            if found := takes.find(self._fits) or self._borrowed():
                take, record = found
                if take not in (takes.current, takes.incoming):
                    work.notes.append(f"restored {take.video.name}, which was generated with these settings")
                today = {"generation_key": key, "method": as_of_today(spec, record.method)}
                record = record.model_copy(update={**today, "format_version": FORMAT_VERSION})
                takes.promote(take, record)
                return record
        last_problem = self._last_problem()
        work.begin("generated", self.why_not_current())
        takes.set_aside(takes.incoming)
        record = self._render(gpu, last_problem)
        work.generated = True
        takes.promote(takes.incoming, record)
        return record

    def stored_take(self) -> Take | None:
        """The take that `take` would reuse, if any. This changes nothing."""
        for takes in (self._takes, *self._of_other_seeds()):
            if found := takes.find(self._fits):
                return found[0]
        current, record = self._takes.current, None if self._takes.current.generation() else self._record_in_result()
        return current if record and self._fits(current, record) and self._takes.whole(current, record) else None

    def why_not_current(self) -> str | None:
        """None where there never was a video."""
        takes = self._takes
        video, record = takes.current.video, takes.current.generation()
        if record is None:
            return f"{takes.current.record} is missing or corrupt" if video.exists() else None
        if changed := self._unlike(takes.current, record):
            return f"{', '.join(changed)} changed"
        if not video.exists():
            return f"{video} is missing"
        if not takes.whole(takes.current, record):
            return f"{video} is truncated or altered: it has {video.stat().st_size} of {record.video_bytes} bytes"
        return "--memtax-regenerate was given"

    def _unlike(self, take: Take, record: Generation) -> list[str]:
        return self._spec.unlike(take, record.method, record.generation_key, record.loaded)

    def _fits(self, take: Take, record: Generation) -> bool:
        return record.created >= self._work.policy.made_after and not self._unlike(take, record)

    def _of_other_seeds(self) -> list[Takes]:
        """A seed's folder depends on its place in `seeds`, which may have changed."""
        spec = self._spec
        home = spec.series.folder / spec.sample.id
        other = home / f"seed_{spec.seed}" if spec.folder == home else home
        return [Takes(other, spec.series.plan.digests)]

    def _borrowed(self) -> tuple[Take, Generation] | None:
        for other in self._of_other_seeds():
            if (found := other.find(self._fits)) and (take := self._takes.borrow(*found)):
                return take, found[1]
        return None

    def _record_in_result(self) -> Generation | None:
        """A result names its video and its key too, so a lost generation record need not cost a rollout."""
        video = self._takes.current.video
        if not video.exists() or not (result := self._work.stored(report=False)):
            return None
        made, status = result.provenance, video.stat()
        if not made.generation_key or "video" not in made.scored_inputs:
            return None
        return Generation(
            generation_key=made.generation_key,
            inputs=self._spec.inputs,
            method=made.method,
            video_digest=made.scored_inputs["video"],
            video_bytes=status.st_size,
            created=status.st_mtime,
            timings=result.timings.model_copy(update={"score_s": None}),
            environment={name: value for name, value in made.environment.items() if name.startswith("model ")},
            loaded=made.loaded,
            trimmed_frames=result.trimmed_frames,
        )

    def _render(self, gpu: Gpu, last_problem: str) -> Generation:
        spec, plan, method = self._spec, self._spec.series.plan, self._spec.series.method
        if not spec.sample.task.closure:
            # A rollout that could not be scored would be wasted.
            count_frames(spec.sample.ground_truth())
        request, said, kept = spec.request(), time.monotonic(), list[Generation]()

        def progress(count: int) -> None:
            nonlocal said
            if not count:
                said = time.monotonic()
                if method.gpus:
                    plan.say(f"{spec.name}: generating {request.num_frames} frames")
            elif time.monotonic() - said >= self._work.policy.progress_every_s:
                said = time.monotonic()
                plan.say(f"{spec.name}: generated {count}/{request.num_frames} frames")

        def keep(rollout: Rollout, loaded: dict[str, str], trimmed_frames: int) -> None:
            video = self._takes.incoming.video
            kept.append(
                Generation(
                    generation_key=str(spec.generation_key),
                    inputs=spec.inputs,
                    method=spec.method_info,
                    video_digest=plan.digests.of(video),
                    video_bytes=video.stat().st_size,
                    created=time.time(),
                    timings=Timings(
                        load_s=rollout.load_s, generate_s=rollout.generate_s, peak_gpu_bytes=rollout.peak_gpu_bytes
                    ),
                    environment={f"model {name}": value for name, value in rollout.environment.items()},
                    loaded=loaded,
                    trimmed_frames=trimmed_frames,
                )
            )
            self._takes.keep(kept[0])

        fps, trim_tail = method.description.fps, method.table.trim_tail
        order = Order(self._takes, request.num_frames, fps, plan.config.lossless, trim_tail, progress, keep)
        try:
            gpu.render(spec.series, request, order, last_problem)
        finally:
            self._work.notes += gpu.notes()
        return kept[0]

    def _last_problem(self) -> str:
        with suppress(InputError):
            return Problem.read(self._spec.folder / PROBLEM).reason
        return ""
