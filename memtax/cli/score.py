"""`memtax score`."""

from __future__ import annotations

import json
import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from memtax.core.errors import MemtaxError
from memtax.core.files import encodable

if TYPE_CHECKING:
    from memtax.metrics.api import VideoScore
    from memtax.metrics.metric import Metric
    from memtax.metrics.profiles import Profile

_DETAILS = (
    "comparison",
    "closure_reference",
    "reference_frames",
    "size",
    "capped_frames",
    "warnings",
    "defects",
    "nulls",
)


def score(
    generated: Annotated[list[Path], typer.Argument(help="Videos or frame folders.", readable=False)],
    reference: Annotated[
        Path | None,
        typer.Option(help="The true video or frame folder; with --closure, the input image.", readable=False),
    ] = None,
    closure: Annotated[
        bool,
        typer.Option(
            "--closure", help="Compare the last frame with --reference or frame 0, and give the revisit gain."
        ),
    ] = False,
    profile: Annotated[str, typer.Option(help="memtax, memobench, or one of the config's.")] = "memtax",
    metrics: Annotated[str, typer.Option(help="Which to measure, separated by commas.")] = "psnr,ssim,lpips",
    camera: Annotated[bool, typer.Option("--camera", help="Measure how far the camera turns.")] = False,
    hfov: Annotated[
        float | None,
        typer.Option(
            metavar="DEG",
            help="The true horizontal field of view, if you know it. Without it, turns are measured with a 60° lens.",
        ),
    ] = None,
    device: Annotated[str, typer.Option(help="Where LPIPS runs: cpu, cuda or cuda:N.")] = "cpu",
    kernels: Annotated[str, typer.Option(help="fast, or reference for scikit-image and lpips.")] = "fast",
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object a line, in argument order.")] = False,
) -> None:
    """Score videos against their ground truth, or by how well they return to their first frame."""
    compared = closure or reference is not None
    if not compared and not camera:
        raise typer.BadParameter("give --reference GT, --closure or --camera.")

    from memtax.metrics import api
    from memtax.metrics.settings import Scoring, definition

    scoring = Scoring(*_named(profile, metrics.lower().replace(",", " ").split()), kernels, device)
    results = api.score(
        generated,
        reference,
        closure=closure,
        profile=scoring.profile,
        metrics=scoring.metrics,
        camera=camera,
        hfov=hfov,
        device=device,
        kernels=kernels,
    )
    errors = [result for result in results if isinstance(result, MemtaxError)]
    scored = [result for result in results if not isinstance(result, MemtaxError)]
    if as_json:
        for video, result in zip(generated, results, strict=True):
            record = {"video": str(video), **_record(result)}
            if compared and not isinstance(result, MemtaxError):
                record |= {"profile": profile, "definition": definition(scoring)}
            print(json.dumps(record, allow_nan=False))
    elif scored:
        names = scoring.names if compared else []
        _print_table(scored, names)
        _print_footnotes(scored, names, profile)
    for result in scored:
        if result.details:
            for warning in result.details.warnings:
                print(f"memtax: WARNING: {result.video}: {warning}", file=sys.stderr)
    for error in errors:
        print(f"memtax: {error}", file=sys.stderr)
    if errors:
        raise typer.Exit(1)


def _named(profile: str, metrics: list[str]) -> tuple[Profile | str, list[Metric | str]]:
    """The config is read only for a name that is not built in."""
    from memtax.metrics.catalog import BUILT_IN
    from memtax.metrics.profiles import PROFILES

    if profile in PROFILES and set(metrics) <= set(BUILT_IN):
        return profile, [*metrics]
    from memtax.config import CONFIG_NAME, project_root, read_config
    from memtax.run.dependencies.custom_metrics import metrics_of
    from memtax.store.digests import Digests

    if not (file := project_root() / CONFIG_NAME).exists():
        return profile, [*metrics]
    config = read_config(file)
    config = config.model_copy(update={"metrics": [name for name in metrics if name in config.custom_metrics]})
    own = {metric.name: metric for metric in metrics_of(config, file, Digests(config.out, print))}
    for name in own:
        if config.custom_metrics[name].scope == "suite":
            raise MemtaxError(f"{name} is one number for a whole suite. Measure it with `pytest benchmarks`.")
    chosen: list[Metric | str] = [own.get(name, name) for name in metrics]
    if profile in config.profiles:
        return config.profiles[profile].profile(profile), chosen
    return profile, chosen


def _record(result: VideoScore | MemtaxError) -> dict[str, Any]:
    headline = ("psnr", "ssim", "lpips", "frames")
    if isinstance(result, MemtaxError):
        return {**dict.fromkeys(headline), "error": str(result)}
    record = {name: getattr(result, name) for name in headline}
    if result.details:
        record |= {name: getattr(result.details, name) for name in _DETAILS} | (result.details.model_extra or {})
    if result.details and result.details.revisits:
        record["revisits"] = result.details.revisits.model_dump(mode="json")
    if result.camera:
        record["camera"] = asdict(result.camera)
    return record


def _number(value: float | None, digits: int) -> str:
    return "-" if value is None else f"{value:.{digits}f}"


def _print_table(results: list[VideoScore], metrics: Sequence[str]) -> None:
    """The path comes last and is never cut or wrapped, since videos often differ only at the end of a long one."""
    details, camera = results[0].details, results[0].camera
    has_gain = bool(details and details.revisits)
    titles = [*(name.upper() for name in metrics), *(["revisit_gain"] if has_gain else []), "frames"]
    if camera:
        titles += ["turn", "flag"]
    if has_rot_err := any(result.get("rot_err") is not None for result in results):
        titles.append("rot_err")
    rows = [[*titles, "video"]]
    for result in results:
        row = [_number(result.get(name), 3 if name == "psnr" else 4) for name in metrics]
        if has_gain:
            row.append(_number(result.revisit_gain, 3))
        row.append(str(result.frames))
        if check := result.camera:
            row += ["-" if check.peak_turn_deg is None else f"{check.peak_turn_deg:+.1f}° {check.axis}"]
            row += [check.flag or "-"]
        if has_rot_err:
            row.append(_number(result.get("rot_err"), 1))
        rows.append([*row, encodable(str(result.video))])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for *cells, video in rows:
        print(*(cell.rjust(width) for cell, width in zip(cells, widths, strict=False)), video, sep="  ")


def _print_footnotes(results: list[VideoScore], metrics: Sequence[str], profile: str) -> None:
    details, camera = results[0].details, results[0].camera
    if details:
        against = {
            None: f"each frame against the reference's {details.reference_frames}",
            "input": "the last frame against the reference image",
            "frame0": "the last frame against frame 0",
        }
        print(f"Profile {profile}: {against[details.closure_reference]}.")
        for name in metrics:
            if name in details.nulls:
                print(f"No {name}: {details.nulls[name]}")
    for result in results:
        if result.details and result.details.revisits and (reason := result.details.revisits.reason):
            print(f"{encodable(str(result.video))} lost gain, because {reason}.")
    if camera and camera.hfov_assumed:
        print(f"Turns assume a horizontal field of view of {camera.hfov:g}°; --hfov sets it.")
