"""`memtax.verify`: how a release was scored, and whether its numbers are those of its videos."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from memtax.analysis.leaderboard import leaderboard
from memtax.analysis.means import ALL
from memtax.analysis.method_notes import unlike_stated
from memtax.config import project_root
from memtax.core.errors import ConfigError
from memtax.core.files import PathLike
from memtax.media.limits import MAX_SIDE
from memtax.metrics.columns import column_named
from memtax.metrics.lpips.weights import needs_a_download
from memtax.metrics.profiles import Size
from memtax.metrics.scores import METRICS
from memtax.metrics.settings import Scoring
from memtax.release.check import Disagreement, Reproduction, check
from memtax.release.contents import CLOSURE, Truths, Unchecked, Video, absolute, read_release, videos_of
from memtax.release.search import Outcome, fault_of, search
from memtax.reporting.published import PUBLISHED_DIGITS, PUBLISHED_SAMPLES, published_means, published_rows
from memtax.store.layout import MethodResults
from memtax.store.released.folder import ReleasedFolder
from memtax.store.released.keys import rounding

_IMAGES = "A needs `memtax download casm`, and OV needs --ov."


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
    published_checked: int
    """How many means were checked against those that the paper printed."""

    @property
    def disagreements(self) -> list[Disagreement]:
        return [disagreement for finding in self.findings for disagreement in finding.disagreements]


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
    for size in sizes:
        if len(size) != 2 or not all(32 <= side <= MAX_SIDE // 2 for side in size):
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
    has_lpips = any("lpips" in video.scores for video in videos)
    why_no_lpips = _why_no_lpips(lpips) if has_lpips else None
    scoring = Scoring(metrics=METRICS if has_lpips and not why_no_lpips else ("psnr", "ssim"), device=device)
    scoring.check()

    outcomes = search(videos, scoring, sizes)
    findings = [check(outcome, _chosen(outcome, videos, limit, unchecked), scoring) for outcome in outcomes]
    per_scope = Counter(video.scope for video in videos)
    findings.sort(key=lambda finding: (not finding.match, -sum(per_scope[scope] for scope in finding.scopes)))
    searched = {scope for outcome in outcomes for scope in outcome.scopes}
    faults = []
    for video in videos:
        if video.scope in searched:
            continue
        if fault := fault_of(video):
            faults.append(f"{video.name}: {fault}")
        else:
            unchecked.add(
                f"frame 0 does not give their scores, and their input images are not at hand. {_IMAGES}", video.name
            )

    not_checked = unchecked.sentences()
    if why_no_lpips:
        not_checked.append(why_no_lpips)
    means = published = 0
    for folder in folders:
        stored = MethodResults.of_release(folder, per_frame=False)
        faults += [*folder.faults, *(sample.fault for sample in folder.samples if sample.fault)]
        checked, wrong, why_not = _against_published(stored)
        faults += [f"{stored.manifest.name}: {text}." for text in (*unlike_stated(stored), *wrong)]
        if why_not:
            not_checked.append(f"{stored.manifest.name}: {why_not}.")
        published += checked
        means += _checkable_means(stored)
    faults += [fault for finding in findings for fault in finding.faults]
    if any(not outcome.match and not outcome.probes[0].video.truth for outcome in outcomes):
        not_checked.append(f"{CLOSURE} against their input images, which are not at hand, and may match. {_IMAGES}")
    ok = not faults and all(finding.match and not finding.disagreements for finding in findings)
    return Verification(path, ok, findings, settings_config(findings), means, faults, not_checked, published)


def _checkable_means(stored: MethodResults) -> int:
    """How many of a summary's means have samples to be checked against."""
    return sum(
        any(group in (ALL, result.mode) and result.get(metric) is not None for result in stored.results.values())
        for group, stated in stored.stated.items()
        for metric in stated
    )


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
        values = [result.get(name) or 0.0 for result in row.results] or [stored.stated[ALL][name]]
        if abs(score.value - printed) > 0.5 * 10**-digits + rounding(name, values) + 1e-9:
            wrong.append(f"its mean {column.title} is {score.value:.4f}, and the paper printed {printed:.{digits}f}")
    return len(row.scores), wrong, None


def settings_config(findings: Sequence[Reproduction]) -> str:
    """The first finding's profile is the one in use. The others' are defined beside it."""
    if not findings:
        return ""
    keys, tables = [], []
    for place, finding in enumerate(findings):
        if not finding.match:
            name = "nearest"
        elif place:
            name = f"paper_{finding.scopes[0].split()[0].lower()}"
        else:
            name = "paper"
        key = f'profile = "{finding.settings.profile(name).name}"'
        keys.append(f"# For {', '.join(finding.scopes)} in its place: {key}" if place else key)
        tables += finding.settings.table(name)
    references = [finding.settings.closure_reference for finding in findings]
    keys += [f'closure_reference = "{reference}"' for reference in references if reference]
    return "".join(f"{line}\n" for line in (*keys, *tables))


def _chosen(outcome: Outcome, videos: Sequence[Video], limit: int | None, unchecked: Unchecked) -> list[Video]:
    """The videos to score again under an outcome's settings."""
    chosen, counts = [], Counter[tuple[str, str]]()
    for video in videos:
        if video.scope not in outcome.scopes:
            continue
        if not video.truth and outcome.settings[0].closure_reference == "input":
            unchecked.add(f"their input images are not at hand. {_IMAGES}", video.name)
        elif limit and counts[video.method, video.task.mode] >= limit:
            unchecked.add("they are past --limit.", video.name)
        else:
            counts[video.method, video.task.mode] += 1
            chosen.append(video)
    return [probe.video for probe in outcome.probes] if limit == 0 else chosen


def _why_no_lpips(wanted: bool) -> str | None:
    """None if LPIPS is wanted, and can be measured without a download."""
    if not wanted:
        return "LPIPS: --no-lpips was given."
    if needs_a_download():
        return "LPIPS: AlexNet's weights are not at hand. Set MEMTAX_ALEXNET, or let `memtax doctor` download them."
    return None
