"""Custom metrics with `scope = "suite"`: one number from all of a method's videos on a suite."""

from __future__ import annotations

import math
import tempfile
from pathlib import Path
from statistics import fmean

from memtax.core.errors import MemtaxError
from memtax.core.protocol import FPS
from memtax.media.read import Source, read_frames
from memtax.media.write import write_video
from memtax.metrics.custom import CustomMetric
from memtax.run.context import Context
from memtax.run.spec.case_spec import CaseSpec, Series
from memtax.store.layout import SUITE_SCORES, MethodResults, write_record
from memtax.store.schema import SuiteScore, SuiteScores


def measure_suite_metrics(series: Series, context: Context, stored: MethodResults) -> None:
    """Add those that are not current to `stored`, and to its folder. A method that lacks a sample gets none."""
    if stored.missing or not stored.results:
        return
    for metric in context.suite_metrics:
        if metric.name not in stored.suite_scores:
            context.show_activity(f"{series.name}: measuring {metric.name} over {len(stored.results)} samples")
            values = [
                _value(metric, [case for case in series.cases if case.seed == seed], context) for seed in series.seeds
            ]
            _require_own_videos(series, context, stored)
            scored = [path for case in series.cases for path in (case.video(), _truth(case, context))]
            stored.suite_scores[metric.name] = SuiteScore(
                value=fmean(values),
                samples=len(stored.results),
                key=stored.suite_key(metric.name),
                metric_files=context.metric_files.used([metric], [path for path in scored if isinstance(path, Path)]),
            )
            write_record(series.folder / SUITE_SCORES, SuiteScores(scores=stored.suite_scores))


def _require_own_videos(series: Series, context: Context, stored: MethodResults) -> None:
    if series.method.imported:
        return
    for result in stored.every_result():
        video = stored.path(result, result.video)
        if context.digests.of(video) != result.provenance.scored_inputs["video"]:
            raise MemtaxError(f"Another run has replaced {video}, so {series.name} has no score as a whole. Run again.")


def _value(metric: CustomMetric, cases: list[CaseSpec], context: Context) -> float:
    where = f"{cases[0].series_name}: {metric.name}"
    with tempfile.TemporaryDirectory(prefix="memtax-") as folder:
        videos = [_as_path(case.frames(case.video()), Path(folder, f"video-{n}.mp4")) for n, case in enumerate(cases)]
        truths = [_as_path(_truth(case, context), Path(folder, f"truth-{n}.mp4")) for n, case in enumerate(cases)]
        try:
            value = metric.value(videos, truths)
        except MemtaxError as error:
            raise MemtaxError(f"{where} failed: {error}") from None
    if not math.isfinite(value):
        raise MemtaxError(f"{where} is {value}. {metric.source} must return a finite number.")
    return value


def _truth(case: CaseSpec, context: Context) -> Source | None:
    if case.sample.task.closure:
        return case.input_image(context.config.closure_reference)
    return case.sample.truth()


def _as_path(source: Source | None, spare: Path) -> Path | None:
    """What is not one file, such as a part of a clip or a folder of frames, is written without loss."""
    if source is None or (isinstance(source, Path) and source.is_file()):
        return source
    write_video(spare, (frame[None] for frame in read_frames(source)), fps=FPS, lossless=True)
    return spare
