"""Digests of what a case's video and scores are made from."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

import numpy as np

from memtax.core.camera import Lens, Poses
from memtax.media.read import read_frames
from memtax.run.context import Context, cached_in_context
from memtax.run.spec.case_spec import CaseSpec
from memtax.run.spec.shaping import commanded_path
from memtax.store.digests import ABSENT, key_of, pixels_key
from memtax.store.schema import MethodInfo

FIRST_FRAME = "first frame"


def model_inputs(case: CaseSpec, context: Context) -> dict[str, str]:
    """What a model is given. Reading it refuses a bad sample before any GPU time is spent."""
    sample = case.sample
    inputs = {
        FIRST_FRAME: context.digests.of_frames(sample.input_source()),
        "prompt": key_of(sample.prompt()),
        "poses": poses_key(commanded_path(case.method, sample)),
        "lens": _lens_key(case.extras.lens or sample.lens()),
    }
    # The digest of the first frame covers the context's frames too.
    if (context_poses := sample.context_poses()) is not None:
        inputs["context"] = poses_key(context_poses)
    return inputs


def given_pixels(case: CaseSpec) -> str:
    """Of the frames that a model is shown. Another decoder may give other pixels, so their files are compared first."""
    return key_of([pixels_key(frame) for frame in read_frames(case.sample.given_frames())])


def generation_key(case: CaseSpec, method: MethodInfo, inputs: Mapping[str, str]) -> str:
    return key_of([method.fingerprint, inputs, case.sample.id])


def reference_digest(case: CaseSpec, context: Context, *, afresh: bool = False) -> str:
    """Of what the video is compared with. A process looks at each ground truth once, unless asked to look `afresh`."""
    if case.sample.task.closure:
        image = case.input_image(context.config.closure_reference)
        if image is None:
            return "frame 0"
        return context.digests.of_frames(image) if image.exists() else ABSENT
    digests, sample = _truth_digests(context), (case.suite, case.sample.id)
    if afresh or sample not in digests:
        digests[sample] = context.digests.of_frames(case.sample.truth())
    return digests[sample]


@cached_in_context
def _truth_digests(context: Context) -> dict[tuple[str, str], str]:
    """By suite and sample."""
    return {}


def scored_inputs(case: CaseSpec, context: Context, video: Path, *, afresh: bool = False) -> dict[str, str]:
    """What the scores are made from. `afresh` is as for `reference_digest`."""
    truth = reference_digest(case, context, afresh=afresh)
    extras, task = case.extras, case.sample.task
    inputs = {
        "video": context.digests.of_frames(video),
        "reference": truth,
        "phase bounds": str(extras.phase_bounds),
        "poses": "none" if extras.poses is None else poses_key(extras.poses),
        "lens": "none" if extras.lens is None else _lens_key(extras.lens),
    }
    # A new input is named only where it applies, so that adding one scores no other video again.
    if task.cycle:
        inputs["cycle"] = "true"
    if task.returns:
        inputs["returns"] = "true"
    if extras.lens and not case.sample.has_vfov:
        inputs["lens"] += ", or as the video's shape says"
    if case.lens_is_a_guess:
        inputs["lens"] += ", a guess"
    if task.context:
        inputs["context"] = f"{task.context} frames, {poses_key(extras.context[1]) if extras.context else 'no poses'}"
    if task.context > 1:
        inputs["context frames"] = context.digests.of_frames(case.sample.given_frames())
    if task.any_length and case.method.imported and case.method.table.trim_tail:
        inputs["trim_tail"] = f"past {case.sample.frames} frames"
    return inputs


def poses_key(poses: Poses) -> str:
    # In single precision and whole micrometres, so that another machine's last digits do not redo a rollout.
    return _poses_key(poses.astype("float32").tobytes())


@lru_cache(64)
def _poses_key(single: bytes) -> str:
    """A case asks twice, and the samples of a task share one path."""
    poses = np.frombuffer(single, np.float32).reshape(-1, 4, 4)
    return key_of((poses.astype("float64") * 1e6).round().astype("int64").tolist())


def _lens_key(lens: Lens) -> str:
    return f"{lens.hfov:.4f}° × {lens.vfov:.4f}°"
