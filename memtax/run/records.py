"""Putting a case's result together."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from memtax import __version__
from memtax.core.protocol import PROTOCOL_VERSION, sample_seed
from memtax.media.read import first_frame
from memtax.metrics.scores import Scores
from memtax.run.spec import CaseSpec
from memtax.run.work import Work
from memtax.store.digests import pixels_key
from memtax.store.schema import FORMAT_VERSION, Generation, MethodInfo, Provenance, Result, Stored, Timings
from memtax.store.takes import VIDEO


class Measured(Stored):
    """Scores, with what it took to measure them."""

    scores: Scores
    seconds: float
    environment: dict[str, str]


def new_result(
    work: Work, video: Path, scored_inputs: dict[str, str], measured: Measured, generation: Generation | None
) -> Result:
    spec = work.spec
    image = spec.input_image() if spec.sample.task.closure else None
    provenance = Provenance(
        protocol_version=PROTOCOL_VERSION,
        **_keys(spec, scored_inputs, generation.method if generation else spec.method_info),
        scored_inputs=scored_inputs,
        input_pixels=pixels_key(first_frame(image)) if image else None,
        sample_seed=None if spec.seed is None else sample_seed(spec.seed, spec.sample.id),
        loaded=generation.loaded if generation else {},
        environment={"memtax": __version__, **measured.environment, **(generation.environment if generation else {})},
    )
    timings = (generation.timings if generation else Timings()).model_copy(update={"score_s": measured.seconds})
    scores: dict[str, Any] = dict(measured.scores) | {"warnings": [*spec.sample.warnings(), *measured.scores.warnings]}
    if generation:
        scores["trimmed_frames"] = generation.trimmed_frames
    return Result(**scores, **_facts(spec, video), timings=timings, notes=work.notes, provenance=provenance)


def reused_result(spec: CaseSpec, video: Path, stored: Result) -> Result:
    made = stored.provenance
    provenance = made.model_copy(update=_keys(spec, made.scored_inputs, made.method))
    return stored.model_copy(update={**_facts(spec, video), "provenance": provenance, "format_version": FORMAT_VERSION})


def as_of_today(spec: CaseSpec, made_by: MethodInfo) -> MethodInfo:
    """The method under today's labels and key rule. The commit stays the one that made the video."""
    return spec.method_info.model_copy(update={"upstream_commit": made_by.upstream_commit})


def _keys(spec: CaseSpec, scored_inputs: dict[str, str], made_by: MethodInfo) -> dict[str, Any]:
    return {
        "method": as_of_today(spec, made_by),
        "scoring": spec.series.manifest.scoring,
        "settings_key": spec.series.manifest.settings_key,
        "generation_key": spec.generation_key,
        "scoring_key": spec.scoring_key(scored_inputs),
    }


def _facts(spec: CaseSpec, video: Path) -> dict[str, Any]:
    """The fields that can change while the scores stay, as when the data moves or its prompts arrive."""
    sample, extras, imported = spec.sample, spec.extras, spec.series.imported
    if sample.task.closure:
        image = spec.input_image()
        end: Path | str | None = image if imported or not image else image.name
    else:
        end = sample.last_truth()
    return {
        "suite": spec.series.suite.name,
        "method": spec.series.method.name,
        "sample": sample.id,
        "mode": sample.mode,
        "prompt": extras.prompt,
        "scene": sample.scene,
        "start_frame": sample.start_frame,
        "hfov": extras.lens.hfov if extras.lens else None,
        "video": str(video) if imported else VIDEO,
        "reference_end": str(end) if end else None,
    }
