"""The results folder: where each file lives, and which stored results count."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from memtax.core.errors import InputError
from memtax.core.files import Lock, write_json
from memtax.core.protocol import result_prefix
from memtax.metrics.scores import PerFrame
from memtax.store.schema import Manifest, Problem, Record, Result

MANIFEST = "manifest.json"
METRICS_FILE = "metrics.json"
PROBLEM = "problem.json"
_NO_FRAMES = PerFrame([], [], None, None, None)


def method_folder(out: Path, suite: str, method: str) -> Path:
    return out / f"{result_prefix(suite)}{method}"


def work_folder(out: Path) -> Path:
    """Caches, locks and logs. Nothing in it is a result."""
    return out / ".memtax"


def sample_lock(folder: Path) -> Lock:
    """Whoever holds it may change the videos in a sample's folder."""
    return Lock(work_folder(folder.parent.parent) / "locks" / folder.parent.name / folder.name)


def write_record(path: Path, record: Record) -> None:
    write_json(path, record.model_dump(mode="json"))


@dataclass(frozen=True)
class MethodResults:
    """One method on one suite. Every sample of the manifest is in `results` or in `missing`."""

    folder: Path
    manifest: Manifest
    results: dict[str, Result]
    missing: dict[str, str]
    """Why each of these samples has no result."""

    def path(self, result: Result, name: str) -> Path:
        """Where a result's `video` or `reference_end` is."""
        return self.folder / result.sample / name

    def missing_by_reason(self) -> dict[str, list[str]]:
        """The missing samples, by the first line of their reason."""
        groups: dict[str, list[str]] = {}
        for sample, reason in self.missing.items():
            groups.setdefault(reason.partition("\n")[0], []).append(sample)
        return groups


def read_method(folder: Path, manifest: Manifest | None = None, *, per_frame: bool = True) -> MethodResults:
    """The results in a method's folder that match its manifest, or the given one, in the manifest's order.

    Without `per_frame`, their per-frame scores are left empty. Those are most of a result's size.
    """
    manifest = manifest or Manifest.read(folder / MANIFEST)
    results, missing = {}, {}
    for entry in manifest.samples:
        found = current_result(folder / entry.sample, manifest)
        if isinstance(found, Result):
            results[entry.sample] = found if per_frame else found.model_copy(update={"per_frame": _NO_FRAMES})
        else:
            missing[entry.sample] = found
    return MethodResults(folder, manifest, results, missing)


def method_folders(out: Path) -> list[Path]:
    """The method folders in a results folder, or `out` itself if it is one."""
    folders = [out] if (out / MANIFEST).is_file() else sorted(path.parent for path in out.glob(f"res_*/{MANIFEST}"))
    if not folders:
        raise InputError(f"{out}: no memtax results here. Run `pytest benchmarks` first, or name the results folder.")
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


def current_result(folder: Path, manifest: Manifest) -> Result | str:
    """The sample's result, or the reason why it has none."""
    try:
        problem = Problem.read(folder / PROBLEM) if (folder / PROBLEM).exists() else None
        if not (folder / METRICS_FILE).exists():
            return problem.reason if problem else "not run"
        result = Result.read(folder / METRICS_FILE)
    except InputError as error:
        return f"{error} Rerun this sample to rebuild it."
    if problem and problem.voids == result.provenance.scoring_key:
        return problem.reason
    if (result.sample, result.provenance.settings_key) != (folder.name, manifest.settings_key):
        return "stale: it was made with other settings"
    return result
