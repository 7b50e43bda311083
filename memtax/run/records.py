"""Putting a subject's result together."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from memtax import __version__
from memtax.core.protocol import PROTOCOL_VERSION, sample_seed
from memtax.media.folders import INPUT_IMAGE
from memtax.media.read import first_frame
from memtax.run.scorer import Measured
from memtax.run.spec import Subject
from memtax.store.digests import pixels_key
from memtax.store.schema import Generation, Provenance, Result, Timings
from memtax.store.takes import VIDEO


def new_result(
    subject: Subject,
    video: Path,
    scored_inputs: dict[str, str],
    measured: Measured,
    generation: Generation | None,
    notes: list[str],
) -> Result:
    manifest = subject.track.manifest
    image = subject.input_image() if subject.sample.task.closure else None
    provenance = Provenance(
        protocol_version=PROTOCOL_VERSION,
        method=manifest.method_info,
        scoring=manifest.scoring,
        settings_key=manifest.settings_key,
        generation_key=subject.generation_key,
        scoring_key=subject.scoring_key(scored_inputs),
        scored_inputs=scored_inputs,
        input_pixels=pixels_key(first_frame(image)) if image else None,
        sample_seed=sample_seed(subject.track.plan.config.seed, subject.sample.id) if generation else None,
        environment={"memtax": __version__, **measured.environment, **(generation.environment if generation else {})},
    )
    timings = (generation.timings if generation else Timings()).model_copy(update={"score_s": measured.seconds})
    return Result(
        **vars(measured.scores), **_facts(subject, video), timings=timings, notes=notes, provenance=provenance
    )


def reused_result(subject: Subject, video: Path, stored: Result) -> Result:
    provenance = stored.provenance.model_copy(update={"method": subject.track.manifest.method_info})
    return stored.model_copy(update={**_facts(subject, video), "provenance": provenance})


def _facts(subject: Subject, video: Path) -> dict[str, Any]:
    """The fields that can change while the scores stay, as when the data moves or its prompts arrive."""
    sample, extras, imported = subject.sample, subject.extras, subject.track.imported
    if sample.task.closure:
        end = subject.input_image() if imported else INPUT_IMAGE
    else:
        truth = sample.ground_truth()
        end = truth if isinstance(truth, Path) else truth[-1]
    return {
        "suite": subject.track.suite,
        "method": subject.track.method.name,
        "sample": sample.id,
        "mode": sample.mode,
        "prompt": extras.prompt,
        "scene": sample.scene,
        "start_frame": sample.start_frame,
        "hfov": extras.lens.hfov if extras.lens else None,
        "video": str(video) if imported else VIDEO,
        "reference_end": str(end) if end else None,
    }
