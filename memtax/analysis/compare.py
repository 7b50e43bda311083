"""What a method's memory wins and loses against a reference method."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from statistics import fmean

from memtax.analysis.footing import absent_remark, camera_remark, environment_remark, footing
from memtax.analysis.statistics import Estimate, benefit_tax_net
from memtax.analysis.summary import MIXED_REFERENCES, mixes_references
from memtax.core.errors import ConfigError, InputError, some, suggest
from memtax.core.files import user_path
from memtax.metrics.columns import Column
from memtax.metrics.scores import METRICS
from memtax.store.layout import MethodResults, read_results
from memtax.store.schema import Result

DEFAULT_REFERENCE = "i3dm"
CAVEATS = ("Methods on different backbones differ in more than their memory.",)
RESCORE_RELEASED = (
    "Scores as released are not compared with memtax's own. `memtax init --from-release` scores both in one way."
)
NO_SEEDS = "Seed noise alone gives some benefit and some tax. Set `seeds = [42, 43, 44]` to see how much."


@dataclass(frozen=True)
class Effect:
    """One metric over one group of shared samples. Positive is better for every metric, LPIPS too."""

    group: str
    """`all`, or a task or split."""
    metric: str
    samples: int
    scenes: int
    """The units that were resampled. A clip without a scene counts as one."""
    benefit: Estimate
    tax: Estimate
    net: Estimate
    wins: int
    losses: int
    ties: int
    seed_noise: float | None = None
    """The benefit, and the equal tax, that two equal methods would show with these seeds. None with one seed each."""


@dataclass(frozen=True)
class Comparison:
    """One method against the reference, on one suite. Where `effects` is empty, `notes` says why."""

    suite: str
    demo: bool
    method: str
    reference: str
    shared: int
    expected: int
    """How many samples the two methods' lists hold between them."""
    effects: list[Effect]
    notes: list[str]
    released: bool = False
    """Whether the method's scores are as released, and were not measured by memtax."""


def compare(
    results: str | Path,
    *,
    reference: str = DEFAULT_REFERENCE,
    methods: Sequence[str] = (),
    suite: str | None = None,
    seed: int = 0,
) -> list[Comparison]:
    """Benefit, tax and net value of each method in a results folder, or of `methods`, against `reference`.

    With d a sample's improvement on the reference, benefit is the mean of max(d, 0) and tax the mean of max(−d, 0).
    """
    out = user_path(results).absolute()
    stored = read_results(out)
    if suite is not None:
        if suite not in (suites := sorted({one.manifest.suite for one in stored})):
            raise ConfigError(f"{out} has no results for the suite '{suite}'. {suggest(suite, suites)}")
        stored = [one for one in stored if one.manifest.suite == suite]
    check_reference(out, stored, reference)
    names = sorted({one.manifest.method for one in stored} - {reference})
    for name in methods:
        if name == reference:
            raise ConfigError(f"'{name}' is the reference. Name another method, or another --reference.")
        if name not in names:
            raise ConfigError(f"{out} has no results for the method '{name}'. {suggest(name, names)}")
    if not names:
        raise InputError(f"{out} holds only the reference, '{reference}'. Run another method into the same folder.")

    references = {one.manifest.suite: one for one in stored if one.manifest.method == reference}
    return [
        compare_pair(one, references[one.manifest.suite], seed=seed)
        if one.manifest.suite in references
        else _without_reference(one, reference)
        for one in stored
        if one.manifest.method in (methods or names)
    ]


def check_reference(out: Path, stored: Sequence[MethodResults], reference: str) -> None:
    names = sorted({one.manifest.method for one in stored})
    if reference not in names:
        which = "the default reference" if reference == DEFAULT_REFERENCE else "the reference"
        raise ConfigError(
            f"{out} has no results for {which}, '{reference}'. Pass --reference with one of: {some(names, 50)}."
        )


def compare_pair(ours: MethodResults, theirs: MethodResults, *, seed: int, only: Collection[str] = ()) -> Comparison:
    """`only` names the columns to compare. The default is all."""
    manifest, found = ours.manifest, footing(ours, theirs)
    pairs = [(ours.results[sample], theirs.results[sample]) for sample in found.shared]
    expected = len({entry.sample for entry in (*manifest.samples, *theirs.manifest.samples)})
    notes = absent_remark(ours) + found.obstacles
    if not pairs:
        notes.append(f"{manifest.method} is not compared with {theirs.manifest.method}: no sample is comparable.")
    elif len(pairs) < expected:
        notes.append(f"{manifest.method} is compared on only {len(pairs)} of {expected} listed samples.")
    columns = [column for name, column in manifest.columns.items() if name in theirs.manifest.columns]
    lacking = [c.name for c in columns if not c.partial and any(r.get(c.name) is None for pair in pairs for r in pair)]
    columns = [column for column in columns if column.name not in lacking]
    wanted = dict.fromkeys([*METRICS, *manifest.scoring.metrics, *theirs.manifest.scoring.metrics])
    if unmeasured := [
        name.upper() if name in METRICS else name for name in wanted if name not in {c.name for c in columns}
    ]:
        notes.append(f"Not measured for both {manifest.method} and {theirs.manifest.method}: {some(unmeasured)}.")
    effects = []
    for group in ("all", *manifest.modes):
        members = [pair for pair in pairs if group in ("all", pair[0].mode)]
        if mixed := mixes_references(result for result, _ in members):
            notes.append(f"{manifest.method}, {group}: {MIXED_REFERENCES}.")
        for column in (column for column in columns if not only or column.name in only):
            both = [pair for pair in members if all(result.get(column.name) is not None for result in pair)]
            if both and not (mixed and column.kind == "metric"):
                noise = _seed_noise((ours, theirs), [result.sample for result, _ in both], column)
                effects.append(_effect(group, column, both, seed, noise))
    notes += found.remarks + environment_remark(ours, theirs)
    notes += camera_remark(manifest.method, [result for result, _ in pairs])
    notes += camera_remark(theirs.manifest.method, [result for _, result in pairs])
    if ours.released != theirs.released:
        notes.append(RESCORE_RELEASED)
    names = (manifest.method, theirs.manifest.method)
    return Comparison(manifest.suite, manifest.demo, *names, len(pairs), expected, effects, notes, ours.released)


def scene_of(result: Result) -> str:
    """The unit that is resampled: the scene, or the clip where it has none."""
    return f"scene {result.scene}" if result.scene else f"clip {result.sample}"


def _seed_noise(methods: Sequence[MethodResults], samples: Sequence[str], column: Column) -> float | None:
    """Half the mean gap between two seeds is their benefit. Averaging k seeds divides its square by k."""
    halves = [
        fmean(
            abs(a[sample].get(column.name) - b[sample].get(column.name)) / 2  # type: ignore[operator]
            for a, b in combinations(stored.seeds.values(), 2)
            for sample in samples
        )
        if stored.seeds
        else None
        for stored in methods
    ]
    if not (known := [half for half in halves if half is not None]):
        return None
    # A method with one seed is taken to be as noisy as the other.
    squares = [
        (known[0] if half is None else half) ** 2 / max(len(one.seeds), 1)
        for half, one in zip(halves, methods, strict=True)
    ]
    return math.sqrt(fmean(squares))


def _effect(
    group: str, column: Column, pairs: Sequence[tuple[Result, Result]], seed: int, noise: float | None
) -> Effect:
    gains = [column.sign * (ours.get(column.name) - theirs.get(column.name)) for ours, theirs in pairs]  # type: ignore[operator]
    scenes = [scene_of(ours if ours.scene else theirs) for ours, theirs in pairs]
    wins, losses = sum(gain > 0 for gain in gains), sum(gain < 0 for gain in gains)
    benefit, tax, net = benefit_tax_net(gains, scenes, seed=seed)
    return Effect(
        group,
        column.name,
        len(gains),
        len(set(scenes)),
        benefit,
        tax,
        net,
        wins,
        losses,
        len(gains) - wins - losses,
        noise,
    )


def _without_reference(stored: MethodResults, reference: str) -> Comparison:
    manifest = stored.manifest
    note = f"{reference} has no results on this suite. Run it there, or pass another --reference."
    names = (manifest.method, reference)
    return Comparison(manifest.suite, manifest.demo, *names, 0, len(manifest.samples), [], [note], stored.released)
