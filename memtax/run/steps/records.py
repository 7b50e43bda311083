"""Putting a case's result together."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from memtax.core.protocol import PROTOCOL_VERSION, sample_seed
from memtax.core.version import __version__
from memtax.datasets.sample import LENS_IS_UNSURE
from memtax.media.read import first_frame
from memtax.metrics.scores import Scores
from memtax.run.context import Context
from memtax.run.manifests import manifest_of
from memtax.run.spec.case_spec import CaseSpec
from memtax.store.digests import key_of, pixels_key
from memtax.store.schema import FORMAT_VERSION, Generation, Origin, Provenance, Result, Stored
from memtax.store.videos import ORIGIN, VIDEO

_OF_THE_SAMPLE = ("The input image is a stand-in", "The prompt is a stand-in", LENS_IS_UNSURE)
"""How a sample's own warnings begin. They follow today's config, whenever the video was scored."""


class Measured(Stored):
    """Scores, with what it took to measure them."""

    scores: Scores
    seconds: float
    environment: dict[str, str]
    metric_files: dict[str, str] = {}


def new_result(
    case: CaseSpec,
    context: Context,
    video: Path,
    scored_inputs: dict[str, str],
    measured: Measured,
    generation: Generation | None,
) -> Result:
    image = case.input_image(context.config.closure_reference) if case.sample.task.closure else None
    made = generation or _origin(case)
    provenance = Provenance(
        protocol_version=PROTOCOL_VERSION,
        **_keys(case, context, scored_inputs, generation),
        scored_inputs=scored_inputs,
        played=None if case.sample.task.closure else case.sample.played(),
        metric_files=measured.metric_files,
        input_pixels=pixels_key(first_frame(image)) if image else None,
        sample_seed=None if case.seed is None else sample_seed(case.seed, case.sample.id),
        environment={"memtax": __version__, **measured.environment, **made.environment},
    )
    timings = made.timings.model_copy(update={"score_s": measured.seconds})
    scores: dict[str, Any] = dict(measured.scores) | {"warnings": [*case.sample.warnings(), *measured.scores.warnings]}
    if generation:
        scores["trimmed_frames"] = generation.trimmed_frames
    return Result(**scores, **_facts(case, context, video), timings=timings, provenance=provenance)


def reused_result(
    case: CaseSpec, context: Context, video: Path, stored: Result, generation: Generation | None
) -> Result:
    """A current result under today's keys."""
    provenance = stored.provenance.model_copy(update=_keys(case, context, stored.provenance.scored_inputs, generation))
    facts = _facts(case, context, video)
    of_the_video = [warning for warning in stored.warnings if not warning.startswith(_OF_THE_SAMPLE)]
    facts["warnings"] = [*case.sample.warnings(), *of_the_video]
    return stored.model_copy(update={**facts, "provenance": provenance, "format_version": FORMAT_VERSION})


def scoring_key(case: CaseSpec, context: Context, scored_inputs: dict[str, str], generation_key: str | None) -> str:
    return key_of([scored_inputs, manifest_of(context.series[case.series_name], context).settings_key, generation_key])


def _keys(
    case: CaseSpec, context: Context, scored_inputs: dict[str, str], generation: Generation | None
) -> dict[str, Any]:
    manifest = manifest_of(context.series[case.series_name], context)
    generation_key = generation.generation_key if generation else None
    if generation:
        method = generation.method
    elif case.method.table.bundled:
        method = context.fingerprint(case.method).at_seed(case.seed)
        method = method.model_copy(update={"lossless": _origin(case).lossless})
    else:
        method = manifest.method_info
    return {
        "method": method,
        "scoring": manifest.scoring,
        "settings_key": manifest.settings_key,
        "generation_key": generation_key,
        "scoring_key": scoring_key(case, context, scored_inputs, generation_key),
        "loaded": generation.loaded if generation else {},
        "kept": generation.kept if generation else [],
    }


def _origin(case: CaseSpec) -> Origin:
    """Of a video that was made elsewhere, nothing is known."""
    return Origin.read(case.video().with_name(ORIGIN)) if case.method.table.bundled else Origin()


def _facts(case: CaseSpec, context: Context, video: Path) -> dict[str, Any]:
    """The fields that can change while the scores stay, as when the data moves or its prompts arrive."""
    sample, extras, imported = case.sample, case.extras, case.method.imported
    if sample.task.closure:
        image = case.input_image(context.config.closure_reference)
        # A generated case's image lies in its own folder, which may move.
        end = Path(image.name) if image and not imported else image
    else:
        end = sample.last_truth()
    return {
        "suite": case.suite,
        "method": case.method.name,
        "sample": sample.id,
        "mode": sample.mode,
        "prompt": extras.prompt,
        "scene": sample.scene,
        "start_frame": sample.start_frame,
        "hfov": extras.lens.hfov if extras.lens else None,
        "video": str(video) if imported else VIDEO,
        "reference_end": str(end) if end else None,
    }
