"""What a method's memory wins and loses against a reference method."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from statistics import fmean
from typing import Any

from memtax.analysis.comparability import comparability, counted, environment_of, narrowed, unequal
from memtax.analysis.folders import Folders, folder_paths, method_order, own_name, read_folders
from memtax.analysis.frame_0 import frame_0_decides, frame_0_note
from memtax.analysis.means import ALL, may_pool, score_range
from memtax.analysis.method_notes import column_notes, own_notes, warning_notes, why_unranked
from memtax.analysis.rewinding import gains_on_spin, rewinding_caveat
from memtax.analysis.statistics import Estimate, benefit_tax_net, scene_of
from memtax.core.errors import ConfigError, InputError, some, suggest
from memtax.metrics.columns import Column
from memtax.metrics.scores import METRICS
from memtax.store.layout import MethodResults
from memtax.store.schema import Result

Pairs = Sequence[tuple[Result, Result]]
"""For each sample, a method's result and the reference's."""

DEFAULT_REFERENCE = "i3dm"
_DEMO_REFERENCE = "forget"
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
    """The units that were resampled. A clip without a scene counts as one, and so do a CASM environment's scenes."""
    benefit: Estimate
    tax: Estimate
    net: Estimate
    wins: int
    losses: int
    ties: int
    seed_noise: float | None = None
    """The benefit, and the equal tax, that two equal methods would show with these seeds. None with one seed each."""


@dataclass(frozen=True)
class SuiteEffect:
    """A metric of the whole suite. It has no samples to win or lose, and no interval."""

    metric: str
    samples: int
    net: float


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
    suite_effects: list[SuiteEffect] = field(default_factory=list)


def compare(
    results: Folders,
    *,
    reference: str | None = None,
    methods: Sequence[str] = (),
    suite: str | None = None,
    seed: int = 0,
) -> list[Comparison]:
    """Benefit, tax and net value of each method in some results folders, or of `methods`, against `reference`.

    With d a sample's improvement on the reference, benefit is the mean of max(d, 0) and tax the mean of max(−d, 0).
    Without `reference`, each suite gets the one that `choose_reference` picks.
    """
    paths = folder_paths(results)
    where, every_method = some(paths), read_folders(paths)
    named = {reference, *methods}
    wanted = [stored for stored in every_method if not stored.left_the_config or stored.manifest.method in named]
    wanted = wanted or every_method
    spin_gains = gains_on_spin(wanted)
    if suite is not None:
        suites = sorted({stored.manifest.suite for stored in wanted})
        if suite not in suites:
            raise ConfigError(f"{where} has no results for the suite '{suite}'. {suggest(suite, suites)}")
        wanted = [stored for stored in wanted if stored.manifest.suite == suite]
    names = list(dict.fromkeys(stored.manifest.method for stored in wanted))
    if reference is not None:
        reference = _find_reference(where, names, reference)
    for name in methods:
        if name == reference:
            raise ConfigError(f"'{name}' is the reference. Name another method, or another --reference.")
        if name not in names:
            raise ConfigError(f"{where} has no results for the method '{name}'. {suggest(name, names)}")
    if len(names) == 1:
        raise InputError(f"{where} holds only one method, '{names[0]}'. Run another method into the same folder.")

    comparisons = []
    for suite_name in dict.fromkeys(stored.manifest.suite for stored in wanted):
        members = {stored.manifest.method: stored for stored in wanted if stored.manifest.suite == suite_name}
        # A method that the user wants to see is the reference only if there is no other.
        candidates = {name: stored for name, stored in members.items() if name not in methods} or members
        against = reference or choose_reference(candidates)
        for name, ours in members.items():
            if name == against or name not in (methods or names):
                continue
            if against not in members:
                comparisons.append(_without_reference(ours, against))
                continue
            comparison = compare_pair(ours, members[against], seed=seed)
            if caveat := rewinding_caveat([ours, members[against]], spin_gains):
                comparison = replace(comparison, notes=[*comparison.notes, caveat])
            comparisons.append(comparison)
    return comparisons


def choose_reference(methods: Mapping[str, MethodResults], asked: str | None = None) -> str:
    """Among one suite's methods with results: the one asked for, or i3dm, or else preferably one that is ranked."""

    def merit(name: str) -> tuple[bool, bool, bool, bool, int]:
        stored = methods[name]
        is_wanted = (asked or DEFAULT_REFERENCE) in (name, own_name(name))
        can_be_ranked = not stored.notice and not why_unranked(stored)
        return bool(stored.results), is_wanted, can_be_ranked, name == _DEMO_REFERENCE, len(stored.results)

    return max(sorted(methods, key=lambda name: method_order(methods[name])), key=merit)


def _find_reference(where: str, names: Sequence[str], reference: str) -> str:
    """A name that several folders have means the first folder's method."""
    for name in names:
        if reference in (name, own_name(name)):
            return name
    choices = some(sorted(names), 50)
    raise ConfigError(
        f"{where} has no results for the reference, '{reference}'. Pass --reference with one of: {choices}."
    )


def compare_pair(ours: MethodResults, theirs: MethodResults, *, seed: int, only: Collection[str] = ()) -> Comparison:
    """`only` names the columns to compare. The default is all."""
    manifest, match = ours.manifest, comparability(ours, theirs)
    names = (manifest.method, theirs.manifest.method)
    pairs = [(ours.results[sample], theirs.results[sample]) for sample in match.shared]
    expected = len({entry.sample for entry in (*manifest.samples, *theirs.manifest.samples)})
    notes = [*map(str, match.obstacles), *match.remarks]
    if not pairs:
        notes.append(f"{names[0]} is not compared with {names[1]}: no sample is comparable.")
    elif len(pairs) < expected:
        notes.append(f"{names[0]} is compared on only {len(pairs)} of {expected} listed samples.")
    columns = [
        column
        for name, column in manifest.columns.items()
        if name in theirs.manifest.columns
        and (column.partial or all(result.get(name) is not None for pair in pairs for result in pair))
    ]
    wanted = dict.fromkeys([*METRICS, *manifest.scoring.metrics, *theirs.manifest.scoring.metrics])
    if unmeasured := [name for name in wanted if name not in {column.name for column in columns}]:
        titles = some(name.upper() if name in METRICS else name for name in unmeasured)
        notes.append(f"Not measured for both {names[0]} and {names[1]}: {titles}.")
    columns = [column for column in columns if not only or column.name in only]
    for side, rival in ((ours, theirs), (theirs, ours)):
        notes += _side_notes(side, rival, set(match.shared), columns)
    notes += _frame_0_notes(columns, pairs, names)
    if libraries := unequal(environment_of(ours.results.values()), environment_of(theirs.results.values())):
        notes.append(f"{names[0]} and {names[1]} ran in different environments: {libraries}.")
    if ours.released != theirs.released:
        notes.append(RESCORE_RELEASED)
    return Comparison(
        manifest.suite,
        manifest.demo,
        *names,
        shared=len(pairs),
        expected=expected,
        effects=_effects(ours, theirs, pairs, columns, seed),
        notes=notes,
        released=ours.released,
        suite_effects=_suite_effects(ours, theirs, len(pairs), columns),
    )


def _effects(
    ours: MethodResults, theirs: MethodResults, pairs: Pairs, columns: Sequence[Column], seed: int
) -> list[Effect]:
    effects = []
    for group in (ALL, *ours.manifest.modes):
        members = [pair for pair in pairs if group in (ALL, pair[0].mode)]
        for column in columns:
            both = [pair for pair in members if all(result.get(column.name) is not None for result in pair)]
            if both and may_pool((result for result, _ in members), column):
                noise = _seed_noise((ours, theirs), [result.sample for result, _ in both], column)
                effects.append(_effect(group, column, both, seed, noise))
    return effects


def _suite_effects(
    ours: MethodResults, theirs: MethodResults, shared: int, columns: Sequence[Column]
) -> list[SuiteEffect]:
    """A score of a whole suite is compared only if both are of just the shared samples."""
    effects = []
    for column in columns:
        our_score, their_score = ours.suite_scores.get(column.name), theirs.suite_scores.get(column.name)
        if our_score and their_score and our_score.samples == their_score.samples == shared:
            effects.append(SuiteEffect(column.name, shared, column.sign * (our_score.value - their_score.value)))
    return effects


def _side_notes(stored: MethodResults, other: MethodResults, shared: set[str], columns: Sequence[Column]) -> list[str]:
    """What is to be said of one side of a comparison, on the samples that were compared."""
    name, compared, notes = stored.manifest.method, narrowed(stored, shared), []
    if lacking := sorted(other.results.keys() - stored.results.keys()):
        notes.append(f"{name} has no result for {counted(lacking)} that {other.manifest.method} has.")
    if stored.notice:
        notes.append(f"{name} is not current: {stored.notice}.")
    if fault := why_unranked(compared):
        notes.append(f"{name} is not ranked: {fault}")
    own = own_notes(compared) + column_notes(compared, columns) + warning_notes(compared)
    return notes + [f"{name}: {note}" for note in own]


def _seed_noise(methods: Sequence[MethodResults], samples: Sequence[str], column: Column) -> float | None:
    """Half the mean gap between two seeds is their benefit. Averaging k seeds divides its square by k."""
    halves = []
    for stored in methods:
        seeds: list[list[Any]] = [[own[sample].get(column.name) for sample in samples] for own in stored.seeds.values()]
        gaps = [abs(a - b) for pair in combinations(seeds, 2) for a, b in zip(*pair, strict=True) if None not in (a, b)]
        halves.append(fmean(gaps) / 2 if gaps else None)
    if not (known := [half for half in halves if half is not None]):
        return None
    # A method with one seed is taken to be as noisy as the other.
    squares = [
        (known[0] if half is None else half) ** 2 / max(len(stored.seeds), 1)
        for half, stored in zip(halves, methods, strict=True)
    ]
    return math.sqrt(fmean(squares))


def _effect(group: str, column: Column, pairs: Pairs, seed: int, noise: float | None) -> Effect:
    gains = [column.sign * (ours.get(column.name) - theirs.get(column.name)) for ours, theirs in pairs]  # type: ignore[operator]
    scenes = [scene_of(ours if ours.scene else theirs) for ours, theirs in pairs]
    decided = [gain for gain, pair in zip(gains, pairs, strict=True) if not _ties_by_frame_0(column, *pair)]
    wins, losses = sum(gain > 0 for gain in decided), sum(gain < 0 for gain in decided)
    least, most = score_range([result for pair in pairs for result in pair], column)
    benefit, tax, net = (part.within(most - least) for part in benefit_tax_net(gains, scenes, seed=seed))
    ties = len(gains) - wins - losses
    return Effect(group, column.name, len(gains), len(set(scenes)), benefit, tax, net, wins, losses, ties, noise)


def _ties_by_frame_0(column: Column, ours: Result, theirs: Result) -> bool:
    return column.name == "psnr" and frame_0_decides([ours], [theirs])


def _frame_0_notes(columns: Sequence[Column], pairs: Pairs, names: tuple[str, str]) -> list[str]:
    samples = defaultdict(list)
    for ours, theirs in pairs:
        if any(_ties_by_frame_0(column, ours, theirs) for column in columns):
            samples[names if (ours.psnr or 0) > (theirs.psnr or 0) else names[::-1]].append(ours.sample)
    return [frame_0_note(*order, where=f" on {counted(tied)}") for order, tied in samples.items()]


def _without_reference(stored: MethodResults, reference: str) -> Comparison:
    manifest = stored.manifest
    note = f"{reference} has no results on this suite. Run it there, or pass another --reference."
    names = (manifest.method, reference)
    return Comparison(manifest.suite, manifest.demo, *names, 0, len(manifest.samples), [], [note], stored.released)
