"""What the page shows of each sample: every method's scores, video and camera check, and the ground truth."""

from __future__ import annotations

import math
import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from memtax.analysis.leaderboard import Leaderboard, digits_of
from memtax.core.errors import some
from memtax.core.progress import progress
from memtax.metrics.columns import GAIN, Column
from memtax.reporting.clips import NO_VIDEO, longest_of, scored_frame, target_of, video_of
from memtax.reporting.dataset_view import Json
from memtax.reporting.media import NOT_CONVERTED, Media
from memtax.store.layout import MethodResults
from memtax.store.schema import Result

_TURN_POINTS = 33
_MOST_PAIRS = 4


def sample_views(board: Leaderboard, media: Media) -> list[Json]:
    """Every listed sample, worst first."""
    methods, columns = [row.stored for row in board.rows], board.columns
    modes = {entry.sample: entry.mode for stored in methods for entry in stored.manifest.samples}
    fullest = max(len(stored.results) for stored in methods)
    judges = [stored for stored in methods if len(stored.results) == fullest]
    # The page opens on the gain where there is one, and its first videos should be ready first.
    gain_first = sorted(columns, key=lambda column: column.name != GAIN)
    order = sorted(modes, key=lambda sample: _merit(judges, sample, gain_first))
    views = []
    with progress("Finding videos") as update:
        for rank, sample in enumerate(order):
            views.append({"id": sample, "mode": modes[sample], **_sample(methods, sample, columns, media, rank)})
            update(rank + 1, len(order))
    return views


def changed_notes(samples: Sequence[Json]) -> list[str]:
    changed: dict[str, list[str]] = {}
    for sample in samples:
        for run in sample["runs"]:
            if run.get("video", {}).get("changed"):
                changed.setdefault(run["method"], []).append(sample["id"])
    return [
        f"{method}'s video of {some(ids, 3)} has changed since it was scored. Its scores here are the old video's."
        for method, ids in changed.items()
    ]


def unshown_videos(datasets: Sequence[Json], problems: Mapping[str, str]) -> str | None:
    """A sentence that counts and names the videos that the page cannot show."""
    videos = []
    for sample in (sample for dataset in datasets for sample in dataset["samples"]):
        videos += [(f"{run['method']}'s {sample['id']}", run["video"]) for run in sample["runs"] if "video" in run]
        if sample.get("target"):
            videos.append((f"the target of {sample['id']}", sample["target"]))
    kinds = defaultdict(list)
    for name, video in videos:
        if (problem := video.get("problem") or problems.get(video["url"])) and problem != NO_VIDEO:
            kinds["past --max-previews" if problem == NOT_CONVERTED else "missing, damaged or changed"].append(name)
    if not kinds:
        return None
    parts = "; ".join(f"{len(names)} {kind} ({some(names, 10)})" for kind, names in kinds.items())
    return f"The report lacks {sum(map(len, kinds.values()))} of its {len(videos)} videos: {parts}."


def _merit(methods: Sequence[MethodResults], sample: str, columns: Sequence[Column]) -> float:
    results = [stored.results[sample] for stored in methods if sample in stored.results]
    for column in columns:
        if values := [value for result in results if (value := result.get(column.name)) is not None]:
            return column.sign * statistics.fmean(values)
    return math.inf


def _sample(methods: Sequence[MethodResults], sample: str, columns: Sequence[Column], media: Media, rank: int) -> Json:
    """The longest video sets the frame numbers, and the ground truth is paired with that one."""
    scored = [(stored, stored.results[sample]) for stored in methods if sample in stored.results]
    view: Json = {"prompts": list(dict.fromkeys(result.prompt for _, result in scored if result.prompt))}
    if scored:
        stored, longest = longest_of(scored)
        target = target_of(stored, longest)
        view |= {
            "frames": longest.frames,
            "size": longest.size,
            "closure": longest.comparison == "closure",
            "scoredFrame": scored_frame(longest),
            "turnaround": _turnaround(longest),
            "phases": [(phase.first, name) for name, phase in longest.phases.items()],
            "target": media.target(target, rank) if target else None,
        }
    return view | {"runs": [_run(stored, sample, columns, media, rank) for stored in methods]}


def _run(stored: MethodResults, sample: str, columns: Sequence[Column], media: Media, rank: int) -> Json:
    name = stored.manifest.method
    if not (result := stored.results.get(sample)):
        return {
            "method": name,
            "missing": stored.missing.get(sample, "not in this method's sample list").partition("\n")[0],
        }
    remarks = [_camera_line(result), *result.warnings, *result.notes]
    remarks += [f"No {metric}: {reason}" for metric, reason in result.nulls.items()]
    if reason := result.revisits_to_show.reason:
        remarks.append(f"No revisit gain ({reason})" if result.get(GAIN) is None else f"Gain was lost: {reason}")
    if stored.seeds:
        remarks.append(
            f"The scores are means over {len(stored.seeds)} seeds. The video is seed {next(iter(stored.seeds))}."
        )
    if result.echoed_frames:
        remarks.append(f"{result.echoed_frames} frames at the start repeat the context, and were not scored.")
    if result.trimmed_frames:
        remarks.append(f"{result.trimmed_frames} more frames at the end were not scored.")
    return {
        "method": name,
        "frames": result.frames,
        "ownTarget": result.closure_reference == "frame0",
        "flags": flags_of(result),
        "turns": _turns(result),
        "pairs": _pairs(result),
        "scores": {column.name: column.shown(result.get(column.name)) for column in columns},
        "curves": {column.name: curve for column in columns if (curve := _curve(result, column))},
        "phases": {
            column.name: {name: column.shown(phase.get(column.name)) for name, phase in result.phases.items()}
            for column in columns
            if result.phases and column.kind == "metric"
        },
        "remarks": [f"{remark.rstrip('.')}." for remark in remarks if remark],
        "video": media.video(clip, rank) if (clip := video_of(stored, result)) else {"problem": NO_VIDEO},
    }


def flags_of(result: Result) -> list[str]:
    flags = [*result.flags, *result.defects]
    silent = ("unknown", "no_motion") if "frozen" in flags else ("unknown",)
    return [flag.replace("_", " ") for flag in flags if flag not in silent]


def _turns(result: Result) -> Json | None:
    """The measured and the commanded turn in whole degrees, at evenly spread frames."""
    if not (camera := result.camera) or not camera.measured_turns:
        return None
    turns = {"measured": camera.measured_turns, "commanded": camera.commanded_turns}
    return {name: [round(own[index]) for index in _even_indices(len(own), _TURN_POINTS)] for name, own in turns.items()}


def _pairs(result: Result) -> list[Json]:
    """Some of the pairs behind the gain. They are of the video that is shown."""
    pairs = [pair for pair in result.revisits_to_show.pairs if not pair.seed_index]
    return [
        {
            "away": pair.away,
            "kind": pair.kind,
            "gain": round(pair.gain, 3),
            "left": round(pair.left, 2),
            "reason": pair.reason,
            "frames": pair.frames,
            "alignment": np.round(pair.alignment, 4).tolist(),
            "cells": pair.cells,
        }
        for pair in (pairs[index] for index in _even_indices(len(pairs), _MOST_PAIRS))
    ]


def _even_indices(count: int, most: int) -> list[int]:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()


def _curve(result: Result, column: Column) -> list[int] | None:
    """The score at each frame, in units of its last printed digit. Whole numbers keep the page small."""
    values = result.per_frame.get(column.name)
    if not values or result.comparison == "closure":
        return None
    return (column.shown(np.array(values)) * 10.0 ** digits_of(column)).round().astype(int).tolist()


def _camera_line(result: Result) -> str | None:
    if not (camera := result.camera):
        return None
    if camera.reason or camera.peak_turn_deg is None:
        return camera.reason
    asked = "" if camera.commanded_turn_deg is None else f", asked for {camera.commanded_turn_deg:.1f}°"
    return f"The camera turns {camera.peak_turn_deg:.1f}°{asked}."


def _turnaround(result: Result) -> tuple[str, int]:
    """The frame that is furthest from the first view, with its name."""
    last = scored_frame(result)
    if result.camera and result.camera.turnaround_frame is not None and result.camera.turnaround_frame < last:
        return "Turnaround", result.camera.turnaround_frame
    return "Middle", last // 2
