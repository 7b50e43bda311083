"""A released folder, in the records that memtax keeps of its own results."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import Any

from memtax.core.protocol import PROTOCOL_VERSION, TASKS
from memtax.metrics.profiles import STRETCHED_SIZE
from memtax.metrics.scores import METRICS, PerFrame
from memtax.models.catalog import BASELINES, built_in_class
from memtax.models.description import Labels
from memtax.store.released.folder import ReleasedFolder, ReleasedSample
from memtax.store.schema import Manifest, ManifestEntry, MethodInfo, Provenance, Result, ScoringInfo, Timings

AS_RELEASED = "as released"
"""The label of these figures. It stands where memtax's own results name their profile."""
RELEASED_NOTE = "Figures as released were not measured by memtax. `memtax verify` checks them against their videos."


def _memory(method: str) -> str | None:
    """A baseline's form of memory. Its other labels describe memtax's adapter, which did not make these videos."""
    return built_in_class(method).description.labels.memory if method in BASELINES else None


def manifest_of(folder: ReleasedFolder) -> Manifest:
    given = {metric for sample in folder.samples for metric in sample.scores}.union(*folder.means.values())
    return Manifest(
        suite=folder.suite,
        method=folder.method,
        settings_key=AS_RELEASED,
        method_info=MethodInfo(kind="released", labels=Labels(memory=_memory(folder.method))),
        scoring=ScoringInfo(
            profile=AS_RELEASED, metrics=[name for name in METRICS if name in given], camera_check=False
        ),
        samples=[ManifestEntry(sample=sample.id, mode=sample.mode) for sample in folder.samples],
    )


def result_of(sample: ReleasedSample, manifest: Manifest, *, per_frame: bool) -> Result | str:
    """The sample's result, or why it has none.

    A release does not say how it was scored. So `closure_reference` is None, and `size` is only a shape to show the
    video in. `video` is an absolute path, or empty.
    """
    if sample.fault or not sample.scores:
        return sample.fault or "the release gives no number for its PSNR, SSIM or LPIPS"
    curves: dict[str, Any] = {
        name: figure.curve for name, figure in sample.scores.items() if figure.curve and per_frame
    }
    frames = (per_frame and _stated_frames(sample.video)) or TASKS.get(sample.mode, TASKS["D"]).frames
    curves = {name: curve for name, curve in curves.items() if len(curve) == frames}
    warnings = [
        f"{name.upper()} was read from {figure.key}, which may mean something else."
        for name, figure in sample.scores.items()
        if figure.unusual
    ]
    warnings += [
        f"The release gives no number for {name.upper()}, so memtax takes no mean of it."
        for name in manifest.scoring.metrics
        if name not in sample.scores
    ]
    scores: dict[str, Any] = {name: figure.value for name, figure in sample.scores.items()}
    return Result(
        **scores,
        suite=manifest.suite,
        method=manifest.method,
        sample=sample.id,
        mode=sample.mode,
        prompt=sample.prompt,
        scene=sample.scene,
        start_frame=sample.start_frame,
        hfov=None,
        video=str(sample.video.absolute()) if sample.video else "",
        reference_end=None,
        frames=frames,
        comparison="closure" if sample.closure else "all",
        capped_frames=0,
        size=STRETCHED_SIZE,
        warnings=warnings,
        per_frame=PerFrame(frame=list(range(frames)) if curves else [], reference_frame=[], **curves),
        timings=Timings(),
        provenance=Provenance(
            protocol_version=PROTOCOL_VERSION,
            method=manifest.method_info,
            scoring=manifest.scoring,
            settings_key=manifest.settings_key,
            generation_key=None,
            scoring_key=AS_RELEASED,
        ),
    )


def _stated_frames(video: Path | None) -> int:
    """The count in an mp4's header, or 0. It only places a frame on the page, and counting would read every video."""
    if video and video.suffix.lower() == ".mp4" and video.is_file():
        import av

        from memtax.media.video import open_header

        with suppress(av.FFmpegError, IndexError), open_header(video, "mp4") as file:
            return file.streams.video[0].frames
    return 0
