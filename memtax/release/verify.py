"""`memtax.verify`: how a release was scored, and whether its numbers are those of its videos."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from memtax.analysis.leaderboard import leaderboard
from memtax.analysis.means import ALL
from memtax.analysis.method_notes import unlike_stated
from memtax.config import project_root
from memtax.core.errors import ConfigError
from memtax.media.limits import MAX_SIDE
from memtax.metrics.columns import column_named
from memtax.metrics.lpips.weights import ALEXNET_URL
from memtax.metrics.profiles import Size
from memtax.metrics.scores import METRICS
from memtax.metrics.settings import Scoring
from memtax.release.check import Disagreement, Reproduction, check
from memtax.release.contents import CLOSURE, PathLike, Truths, Unchecked, Video, absolute, read_release, videos_of
from memtax.release.search import Found, fault_of, search
from memtax.reporting.published import PUBLISHED_DIGITS, PUBLISHED_SAMPLES, published_means, published_rows
from memtax.store.layout import MethodResults
from memtax.store.released.folder import ReleasedFolder
from memtax.store.released.keys import rounding

_IMAGES = "A needs `memtax download casm`, and OV needs --ov."
_NO_WEIGHTS = "LPIPS: AlexNet's weights are not at hand. Set MEMTAX_ALEXNET, or let `memtax doctor` download them."


@dataclass(frozen=True)
class Verification:
    release: Path
    ok: bool
    """Whether all that was checked agrees. `unchecked` says what was not."""
    findings: list[Reproduction]
    """One for each set of tasks that share their settings. The first is the config's."""
    config: str
    """The lines for memtax.toml. Empty if no video could be scored."""
    means_checked: int
    """How many of the summaries' means were checked against their samples."""
    faults: list[str]
    """Scores that cannot be read, videos that cannot be scored, and summaries that are not their samples' means."""
    unchecked: list[str]
    published_checked: int = 0
    """How many means were checked against those that the paper printed."""

    @property
    def disagreements(self) -> list[Disagreement]:
        return [one for finding in self.findings for one in finding.disagreements]


def verify(
    release: PathLike,
    *,
    config: PathLike | None = None,
    casm: PathLike | None = None,
    memobench: PathLike | None = None,
    ov: PathLike | None = None,
    methods: Sequence[str] = (),
    sizes: Sequence[Size] = (),
    limit: int | None = None,
    lpips: bool = True,
    device: str = "cpu",
) -> Verification:
    """Find the settings that reproduce a release's scores, then check each video and each summary.

    Ground truth is in `casm` and `memobench`, or else where the config says. `ov` is a folder of OV input images.
    `sizes` are more (width, height) to try. `limit` checks only that many videos of each method and task.
    """
    if limit is not None and limit < 1:
        raise ConfigError("--limit is a count of videos. Give 1 or more.")
    for size in (size for size in sizes if len(size) != 2 or not all(32 <= side <= MAX_SIDE // 2 for side in size)):
        raise ConfigError(f"--size is {'x'.join(map(str, size))}. Give two sides from 32 to {MAX_SIDE // 2}.")
    path = absolute(release)
    folders = read_release(path, [methods] if isinstance(methods, str) else methods)
    truths = Truths.find(project_root(), absolute(config) if config else None, casm, memobench, ov)
    more = [(width, height) for width, height in sizes]
    return examine(path, folders, truths, sizes=more, limit=limit, lpips=lpips, device=device)


def examine(
    path: Path,
    folders: Sequence[ReleasedFolder],
    truths: Truths,
    *,
    sizes: Sequence[Size] = (),
    limit: int | None = None,
    lpips: bool = True,
    device: str = "cpu",
) -> Verification:
    """A `limit` of 0 checks only the videos of the search."""
    unchecked = Unchecked()
    videos = videos_of(folders, truths, unchecked)
    wanted = any("lpips" in video.scores for video in videos)
    skipped = wanted and ("LPIPS: --no-lpips was given." if not lpips else None if _has_weights() else _NO_WEIGHTS)
    scoring = Scoring(metrics=METRICS if wanted and not skipped else ("psnr", "ssim"), device=device)
    scoring.check()

    outcomes, faults = search(videos, scoring, sizes), list[str]()
    findings = [check(found, _chosen(found, videos, limit, unchecked), scoring) for found in outcomes]
    sizes_of = Counter(video.scope for video in videos)
    findings.sort(key=lambda finding: (not finding.match, -sum(sizes_of[scope] for scope in finding.scopes)))
    for video in (video for video in videos if not any(video.scope in found.scopes for found in outcomes)):
        if fault := fault_of(video):
            faults.append(f"{video.name}: {fault}")
        else:
            unchecked.add(
                f"frame 0 does not give their scores, and their input images are not at hand. {_IMAGES}", video.name
            )

    means, published, lacks = 0, 0, []
    for folder in folders:
        stored = MethodResults.of_release(folder, per_frame=False)
        faults += [*folder.faults, *(sample.fault for sample in folder.samples if sample.fault)]
        checked, wrong, why_not = _against_published(stored)
        faults += [f"{stored.manifest.name}: {text}." for text in (*unlike_stated(stored), *wrong)]
        lacks += [f"{stored.manifest.name}: {why_not}."] if why_not else []
        published += checked
        means += sum(
            any(group in (ALL, one.mode) and one.get(metric) is not None for one in stored.results.values())
            for group, stated in stored.stated.items()
            for metric in stated
        )
    faults += [fault for finding in findings for fault in finding.faults]
    lacks = [*unchecked.sentences(), *([skipped] if skipped else []), *lacks]
    if any(not found.match and not found.probes[0].video.truth for found in outcomes):
        lacks.append(f"{CLOSURE} against their input images, which are not at hand, and may match. {_IMAGES}")
    ok = not faults and all(finding.match and not finding.disagreements for finding in findings)
    return Verification(path, ok, findings, settings_config(findings), means, faults, lacks, published)


def _against_published(stored: MethodResults) -> tuple[int, list[str], str | None]:
    """How many of a baseline's means were checked against the paper's, those that differ, and why none was checked."""
    suite, method = stored.manifest.suite, stored.manifest.method
    if method not in published_rows():
        return 0, [], None
    [row] = leaderboard([stored], list(map(column_named, METRICS))).rows
    if (count := row.counts[0]) and count != PUBLISHED_SAMPLES[suite]:
        return 0, [], f"the published means are of {PUBLISHED_SAMPLES[suite]} samples, and this has {count}"
    wrong = []
    for name, score in row.scores.items():
        column, digits = column_named(name), PUBLISHED_DIGITS[suite][name]
        printed = column.shown(published_means(suite, method)[name])
        values = [one.get(name) or 0.0 for one in row.results] or [stored.stated[ALL][name]]
        if abs(score.value - printed) > 0.5 * 10**-digits + rounding(name, values) + 1e-9:
            wrong.append(f"its mean {column.title} is {score.value:.4f}, and the paper printed {printed:.{digits}f}")
    return len(row.scores), wrong, None


def settings_config(findings: Sequence[Reproduction]) -> str:
    """The first finding's profile is the one in use. The others' are defined beside it."""
    if not findings:
        return ""
    names = [
        "nearest" if not finding.match else f"paper_{finding.scopes[0].split()[0].lower()}" if place else "paper"
        for place, finding in enumerate(findings)
    ]
    keys, tables = [], []
    for place, (finding, name) in enumerate(zip(findings, names, strict=True)):
        key = f'profile = "{finding.settings.profile(name).name}"'
        keys.append(f"# For {', '.join(finding.scopes)} in its place: {key}" if place else key)
        tables += finding.settings.table(name)
    references = [finding.settings.closure_reference for finding in findings]
    keys += [f'closure_reference = "{reference}"' for reference in references if reference]
    return "".join(f"{line}\n" for line in (*keys, *tables))


def _chosen(found: Found, videos: Sequence[Video], limit: int | None, unchecked: Unchecked) -> list[Video]:
    chosen, counts = [], Counter[tuple[str, str]]()
    for video in (video for video in videos if video.scope in found.scopes):
        if not video.truth and found.settings[0].closure_reference == "input":
            unchecked.add(f"their input images are not at hand. {_IMAGES}", video.name)
        elif limit and counts[video.method, video.task.mode] >= limit:
            unchecked.add("they are past --limit.", video.name)
        else:
            counts[video.method, video.task.mode] += 1
            chosen.append(video)
    return [probe.video for probe in found.probes] if limit == 0 else chosen


def _has_weights() -> bool:
    """Whether LPIPS could be measured without a download."""
    import torch

    cached = Path(torch.hub.get_dir(), "checkpoints", ALEXNET_URL.rpartition("/")[2])
    return bool(os.environ.get("MEMTAX_ALEXNET")) or cached.is_file()
