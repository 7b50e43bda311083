"""The results folder: where each file lives, and which stored results count."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from memtax.core.errors import InputError, some
from memtax.core.files import Lock, write_json
from memtax.core.protocol import result_prefix
from memtax.core.records import Record
from memtax.datasets.disk import children
from memtax.metrics.scores import METRICS, PerFrame
from memtax.store.released.folder import ReleasedFolder, is_released, read_folder, suite_and_method
from memtax.store.released.records import manifest_of, result_of
from memtax.store.schema import NO_LONGER_IN_CONFIG, Manifest, Notice, Problem, Result, SuiteScore, SuiteScores
from memtax.store.seeds import mean_over_seeds
from memtax.store.values import agree

MANIFEST = "manifest.json"
METRICS_FILE = "metrics.json"
PROBLEM = "problem.json"
NOTICE = "notice.json"
SUITE_SCORES = "suite_scores.json"
WRITTEN = "written.jsonl"
_NO_FRAMES = PerFrame(frame=[], reference_frame=[])
_FIRST_KEYS = ("format_version", "suite", "method", "sample", "mode")


def method_folder(out: Path, suite: str, method: str) -> Path:
    return out / f"{result_prefix(suite)}{method}"


def work_folder(out: Path) -> Path:
    """Caches, locks and logs. Nothing in it is a result."""
    return out / ".memtax"


def case_lock(folder: Path, place: str) -> Lock:
    """Whoever holds it may change the videos of one case in a method's folder."""
    sample, _, seed = place.partition("/")
    return Lock(work_folder(folder.parent) / "locks" / seed / folder.name / sample)


def write_record(path: Path, record: Record) -> None:
    """A person who opens the file sees first what it is of, and its scores, and last the long lists."""
    content = record.model_dump(mode="json")
    first = [key for key in (*_FIRST_KEYS, *METRICS, *(record.model_extra or ())) if key in content]
    order = sorted(dict.fromkeys([*first, *content]), key=lambda key: key in ("revisits", "per_frame"))
    write_json(path, {key: content[key] for key in order})


@dataclass(frozen=True)
class MethodResults:
    """One method on one suite. Every sample of the manifest is in `results` or in `missing`."""

    folder: Path
    manifest: Manifest
    results: dict[str, Result]
    """With several seeds, each holds the means over them, and the first seed's video."""
    missing: dict[str, str]
    """Why each of these samples has no result."""
    seeds: dict[int, dict[str, Result]] = field(default_factory=dict)
    """Where there are several, each seed's own results for the samples in `results`."""
    notice: str | None = None
    """Why these results are not those of today's config."""
    stated: dict[str, dict[str, float]] = field(default_factory=dict)
    """The means that a release's own summary gives, for `all` and each task."""
    stated_counts: dict[str, int] = field(default_factory=dict)
    """How many samples each of those means is over, where the summary says."""
    faults: list[str] = field(default_factory=list)
    """Why a release's table could not be read."""
    suite_scores: dict[str, SuiteScore] = field(default_factory=dict)
    """Of the metrics that give one number for all of these results."""

    @classmethod
    def of_release(cls, folder: ReleasedFolder, *, per_frame: bool = True) -> MethodResults:
        manifest = manifest_of(folder)
        outcomes = {sample.id: result_of(sample, manifest, per_frame=per_frame) for sample in folder.samples}
        results = {sample: result for sample, result in outcomes.items() if isinstance(result, Result)}
        missing = {sample: why for sample, why in outcomes.items() if isinstance(why, str)}
        return cls(
            folder.path,
            manifest,
            results,
            missing,
            stated=folder.means,
            stated_counts=folder.counts,
            faults=folder.faults,
        )

    @property
    def released(self) -> bool:
        """Whether these scores were read from a release as they stand, and not measured by memtax."""
        return self.manifest.method_info.kind == "released"

    @property
    def left_the_config(self) -> bool:
        """Whether the folder's last run found that the config no longer has this method on this suite."""
        return self.notice is not None and self.notice.endswith(NO_LONGER_IN_CONFIG)

    def path(self, result: Result, name: str) -> Path:
        """Where a result's `video` or `reference_end` is."""
        return self.folder / self.manifest.place(result.sample, result.provenance.method.seed) / name

    def every_result(self) -> list[Result]:
        """One for each video."""
        by_seed = self.seeds.values() or [self.results]
        return [results[sample] for sample in self.results for results in by_seed]

    def entries(self) -> set[str]:
        """All that the videos depend on."""
        return {entry for result in self.every_result() for entry in result.provenance.loaded}

    def suite_key(self, metric: str) -> str:
        scored = (result.provenance.scored_inputs for result in self.every_result())
        parts = [
            self.manifest.scoring.suite_metrics[metric],
            *(f"{inputs.get('video')} {inputs.get('reference')}" for inputs in scored),
        ]
        return "sha256:" + hashlib.sha256("\n".join(parts).encode()).hexdigest()

    def without(self, reasons: Mapping[str, str]) -> MethodResults:
        """With these samples among the missing."""

        def kept(results: dict[str, Result]) -> dict[str, Result]:
            return {sample: result for sample, result in results.items() if sample not in reasons}

        seeds = {seed: kept(results) for seed, results in self.seeds.items()}
        whole = {} if reasons else self.suite_scores
        return replace(
            self, results=kept(self.results), seeds=seeds, missing={**reasons, **self.missing}, suite_scores=whole
        )

    def missing_by_reason(self) -> dict[str, list[str]]:
        """The missing samples, by the first line of their reason."""
        groups: dict[str, list[str]] = {}
        for sample, reason in self.missing.items():
            groups.setdefault(reason.partition("\n")[0], []).append(sample)
        return groups


def read_method(
    folder: Path,
    manifest: Manifest | None = None,
    *,
    per_frame: bool = True,
    judged: Mapping[str, Result | str] | None = None,
) -> MethodResults:
    """The results in a method's folder that match its manifest, or the given one, in the manifest's order.

    Without `per_frame`, their per-frame scores are left empty. Those are most of a result's size.
    `judged` takes the place of what is stored for these places: a result, or the reason why there is none.
    A release's folder has no manifest, and gives its scores as they stand.
    """
    if manifest is None and is_released(folder):
        return MethodResults.of_release(read_folder(folder), per_frame=per_frame)
    manifest = manifest or Manifest.read(folder / MANIFEST)
    stored = MethodResults(folder, manifest, {}, {}, {seed: {} for seed in manifest.seeds}, notice_of(folder))
    seeds: list[int | None] = [*manifest.seeds] or [None]
    for entry in manifest.samples:
        results = []
        for seed in seeds:
            outcome = (judged or {}).get(manifest.place(entry.sample, seed))
            outcome = outcome or current_result(folder, manifest, entry.sample, seed)
            if isinstance(outcome, str):
                stored.missing[entry.sample] = outcome if seed is None else f"seed {seed}: {outcome}"
                break
            results.append(outcome if per_frame else without_frames(outcome))
        else:
            stored.results[entry.sample] = mean_over_seeds(results)
            for own, result in zip(stored.seeds.values(), results, strict=False):
                own[entry.sample] = result
    if manifest.scoring.suite_metrics and not stored.missing:
        with suppress(InputError):
            for name, score in SuiteScores.read(folder / SUITE_SCORES).scores.items():
                if name in manifest.scoring.suite_metrics and score.key == stored.suite_key(name):
                    stored.suite_scores[name] = score
    return stored


def without_frames(result: Result) -> Result:
    return result.model_copy(update={"per_frame": _NO_FRAMES, "frame_0_psnr": result.psnr_of_frame_0})


def stored_manifest(folder: Path) -> Manifest | None:
    with suppress(InputError):
        return Manifest.read(folder / MANIFEST)
    return None


def notice_of(folder: Path) -> str | None:
    with suppress(InputError):
        return Notice.read(folder / NOTICE).reason
    return None


def method_folders(out: Path) -> list[Path]:
    """The method folders in a results folder or a release, or `out` itself if it is one."""
    own = [out] if (out / MANIFEST).is_file() else [path.parent for path in out.glob(f"res_*/{MANIFEST}")]
    if folders := sorted({*own, *released_folders(out, deeper=not own)}):
        return folders
    if packed := [path.name for path in children(out) if path.name.lower().startswith("res_") and path.is_file()]:
        raise InputError(f"{out}: holds {some(packed, 2)}, and no folder of results. Unpack them there.")
    raise InputError(f"{out}: no memtax results here. Run `pytest benchmarks` first, or name the results folder.")


def released_folders(out: Path, *, deeper: bool = True) -> list[Path]:
    """The method folders that memtax did not write: `out`, those in it, or else those one level `deeper`."""
    folders = [out] if is_released(out) else list(filter(is_released, children(out)))
    if deeper and not folders:
        folders = sorted(filter(is_released, out.glob("[!.]*/[Rr][Ee][Ss]_*")))
    seen: dict[tuple[str, str], Path] = {}
    for folder in folders:
        if (other := seen.setdefault(suite_and_method(folder), folder)) != folder:
            raise InputError(f"{other} and {folder} are of one method and suite. Name the folder of one release.")
    return folders


def read_results(out: Path) -> list[MethodResults]:
    return [read_method(folder) for folder in method_folders(out)]


def write_result(folder: Path, result: Result) -> None:
    """Store a result in its sample's folder, which ends any problem recorded there."""
    try:
        unchanged = Result.read(folder / METRICS_FILE) == result
    except InputError:
        unchanged = False
    if not unchanged:
        write_record(folder / METRICS_FILE, result)
    (folder / PROBLEM).unlink(missing_ok=True)


def write_problem(folder: Path, reason: str, voids: str | None) -> None:
    """Record why a sample has no usable result. `voids` is the scoring key of a stored one that must not count."""
    write_record(folder / PROBLEM, Problem(reason=reason, voids=voids))


def void_result(folder: Path, reason: str) -> None:
    """Keep any result in a case's folder out of summaries and gates, until a run gets through that case."""
    try:
        scoring_key = Result.read(folder / METRICS_FILE).provenance.scoring_key
    except InputError:
        scoring_key = None
    write_problem(folder, reason, scoring_key)


def current_result(folder: Path, manifest: Manifest, sample: str, seed: int | None = None) -> Result | str:
    """A case's result in a method's folder, or the reason why it has none. Without `seed`, the first seed's."""
    folder = folder / manifest.place(sample, seed)
    try:
        problem = Problem.read(folder / PROBLEM) if (folder / PROBLEM).exists() else None
        if not (folder / METRICS_FILE).exists():
            return problem.reason if problem else "not run"
        result = Result.read(folder / METRICS_FILE)
    except InputError as error:
        return f"{error} Rerun this sample to rebuild it."
    if problem and problem.voids == result.provenance.scoring_key:
        return problem.reason
    if seed is None:
        seed = manifest.method_info.seed
    same_case = result.sample == sample and result.provenance.method.seed == seed
    if not same_case or result.provenance.settings_key not in (manifest.settings_key, *manifest.earlier_keys):
        return "stale: it was made with other settings"
    loaded, today = result.provenance.loaded, manifest.loaded
    if not all(agree(loaded[entry], today[entry]) for entry in loaded.keys() & today.keys()):
        return "stale: it was made by another version of the model"
    return result
