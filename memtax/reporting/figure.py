"""One sample's videos as a figure for a paper or a talk."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from memtax.analysis.folders import Folders
from memtax.analysis.leaderboard import by_dataset, digits_of
from memtax.analysis.means import having
from memtax.analysis.note import MARK
from memtax.core.errors import ConfigError, MissingInput
from memtax.core.files import user_path
from memtax.metrics.columns import GAIN, Column
from memtax.reporting.cells import printed
from memtax.reporting.clips import NO_VIDEO, longest_of, scored_frame, target_of, video_of
from memtax.reporting.panels import Panel, draw_strip, write_teaser
from memtax.reporting.published import PAPER_COLUMNS
from memtax.reporting.samples import flags_of
from memtax.reporting.selection import SelectedResults, select
from memtax.store.layout import MethodResults
from memtax.store.schema import Result

_SUFFIXES = (".pdf", ".png", ".svg", ".mp4")
_USUAL_FRAMES, _MOST_FRAMES = 5, 16


def figure(
    results: Folders,
    sample: str,
    out: str | Path,
    *,
    methods: Sequence[str] = (),
    frames: Sequence[int] = (),
    suite: str | None = None,
    metrics: Sequence[str] = (),
    names: Mapping[str, str] | None = None,
) -> Path:
    """Write a strip of methods by frames (.pdf, .png or .svg) or a side-by-side video (.mp4), and return its path.

    `frames` are those of the longest video, and shorter ones are spread over it. Without `suite`, the sample is that of
    the first suite that has it. With several seeds, the video and the scores are the first seed's.
    """
    path = user_path(out)
    if (suffix := path.suffix.lower()) not in _SUFFIXES:
        raise ConfigError(f"{path}: memtax cannot write this kind of figure. End its name in {', '.join(_SUFFIXES)}.")
    if frames and suffix == ".mp4":
        raise ConfigError(f"{path}: a video shows every frame. Leave out --frames, or write a .pdf or a .png.")
    selection = select(results, methods=methods, names=names, metrics=metrics)
    path = selection.writable(path)
    title, members = _dataset(selection, sample, suite)
    present = {stored.manifest.method for stored in members}
    lacking = [name for name in selection.styles if name not in present]
    if methods and lacking:
        raise ConfigError(f"{lacking[0]} has no result for {sample} in {title}. Run it, or leave it out of --methods.")

    means = [stored.results[sample] for stored in members]
    known = [column for column in selection.columns(members) if having(means, column)]
    wanted = selection.asked or (*PAPER_COLUMNS, GAIN)
    columns = [column for column in known if column.name in wanted] or known[:1]
    scored = [(stored, next(iter(stored.seeds.values()), stored.results)[sample]) for stored in members]
    stored, longest = longest_of(scored)
    panels = [_panel(selection, *pair, columns) for pair in scored]
    if target := target_of(stored, longest):
        panels.insert(0, Panel("Input image" if longest.comparison == "closure" else "Ground truth", target))
    with tempfile.TemporaryDirectory() as spare:
        for panel in panels:
            panel.clip.check(selection.digests(Path(spare)))
            if path.resolve() == panel.clip.path.resolve():
                raise ConfigError(f"{path} is one of the files that the figure shows. Choose another name.")
    if suffix == ".mp4":
        # The longest video sets the frames, so it plays at its own rate, and the others are spread over it.
        clips = sorted((panel.clip for panel in panels if panel.colour), key=lambda clip: -len(clip.frames))
        write_teaser(path, f"{title}: {sample}", panels, longest.frames, clips[0].rate())
    else:
        draw_strip(path, f"{title}: {sample}", panels, _frames(frames, longest), longest.frames)
    return path


def _dataset(selection: SelectedResults, sample: str, suite: str | None) -> tuple[str, list[MethodResults]]:
    """The name of the first dataset that has the sample, and its methods that have scored it."""
    datasets = by_dataset(selection.stored)
    selection.check("suite", [suite] if suite else [], (dataset.suite for dataset in datasets))
    datasets = {dataset: methods for dataset, methods in datasets.items() if suite in (None, dataset.suite)}
    samples = dict.fromkeys(name for methods in datasets.values() for stored in methods for name in stored.results)
    selection.check("sample", [sample], samples)
    return next(
        (dataset.title, members)
        for dataset, methods in datasets.items()
        if (members := [stored for stored in methods if sample in stored.results])
    )


def _panel(selection: SelectedResults, stored: MethodResults, result: Result, columns: Sequence[Column]) -> Panel:
    name, tags = stored.manifest.method, flags_of(result)
    if stored.notice:
        tags.append("not current")
    values = {column: result.get(column.name) for column in columns}
    scores = [
        f"{column.title} {printed(column.shown(value), digits_of(column))}"
        for column, value in values.items()
        if value is not None
    ]
    if not (clip := video_of(stored, result)):
        raise MissingInput(f"{stored.folder / result.sample}: {NO_VIDEO}")
    colour = selection.styles[name].colour
    if tags:
        return Panel(name + MARK, clip, scores, colour, note=f"{MARK} {name}: {', '.join(tags)}.")
    return Panel(name, clip, scores, colour)


def _frames(asked: Sequence[int], longest: Result) -> list[int]:
    if outside := [frame for frame in asked if not 0 <= frame < longest.frames]:
        raise ConfigError(f"{longest.sample} has no frame {outside[0]}. Choose from 0 to {longest.frames - 1}.")
    if len(asked) > _MOST_FRAMES:
        raise ConfigError(
            f"{len(asked)} frames is past a strip's limit of {_MOST_FRAMES}. Give fewer, or write an .mp4."
        )
    return sorted(set(asked or np.linspace(0, scored_frame(longest), _USUAL_FRAMES).astype(int).tolist()))
