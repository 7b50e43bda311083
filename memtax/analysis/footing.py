"""Whether two methods' scores mean the same thing, and what differs where they do not."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple, TypeVar

from memtax.analysis.summary import MIXED_REFERENCES, flag_count, mixed_environments, mixes_references, unlike_stated
from memtax.core.errors import some
from memtax.metrics.catalog import BUILT_IN
from memtax.store.layout import MethodResults
from memtax.store.schema import Result

DEMO_NOTE = "These scores are on memtax's demo world. They are not CASM or MemoBench results."
SUITE_NAMES = {"casm": "CASM", "memobench": "MemoBench"}

Reader = Callable[[Result], object]
Facts = dict[str, list[object]]
"""By sample, all that is compared. Most samples match in one look at these."""
T = TypeVar("T")

# A score against another target is another quantity, so such a sample is left out.
_TARGETS: dict[str, Reader] = {
    "closure reference (input image or frame 0)": lambda result: result.closure_reference,
    "reference image or ground truth": lambda result: (
        result.provenance.input_pixels or _scored_input(result, "reference")
    ),
    "number of ground-truth frames": lambda result: result.reference_frames,
    "task": lambda result: result.mode,
    "start frame": lambda result: result.start_frame,
}
_CONDITIONS: dict[str, Reader] = {
    "prompt": lambda result: result.prompt,
    "camera path": lambda result: _scored_input(result, "poses"),
    "field of view": lambda result: result.hfov,
    "number of frames": lambda result: result.frames,
    "size at which frames were compared": lambda result: result.size,
}


class Dataset(NamedTuple):
    """Results that may stand in one ranking. Demo results and released figures never stand among measured ones."""

    suite: str
    demo: bool
    released: bool


@dataclass(frozen=True)
class Footing:
    """How one method's results line up with another's."""

    shared: list[str] = field(default_factory=list)
    """The samples that both scored, in the same way and against the same target."""
    obstacles: list[str] = field(default_factory=list)
    """Why their means over all of their own samples may not be ranked."""
    remarks: list[str] = field(default_factory=list)
    """Other differences, which may explain a gap between them."""


def footing(ours: MethodResults, theirs: MethodResults) -> Footing:
    return _footing(ours, theirs, _facts(ours), _facts(theirs))


def _facts(stored: MethodResults) -> Facts:
    readers = [*_TARGETS.values(), *_CONDITIONS.values()]
    return {sample: [read(result) for read in readers] for sample, result in stored.results.items()}


def _footing(ours: MethodResults, theirs: MethodResults, our_facts: Facts, their_facts: Facts) -> Footing:
    if refusal := _scoring_difference(ours, theirs):
        return Footing(obstacles=[refusal])
    both = sorted(ours.results.keys() & theirs.results.keys())
    pairs = [
        (ours.results[sample], theirs.results[sample]) for sample in both if our_facts[sample] != their_facts[sample]
    ]
    targets = _differing(pairs, _TARGETS)
    left_out = {sample for samples in targets.values() for sample in samples}
    obstacles = [
        f"{one.manifest.method} has no result for {_listed(lacking)} that {other.manifest.method} has."
        for one, other in ((ours, theirs), (theirs, ours))
        if (lacking := sorted(other.results.keys() - one.results.keys()))
    ]
    obstacles += [_sample_difference(ours, theirs, what, samples) for what, samples in targets.items()]
    remarks = [_sample_difference(ours, theirs, *found) for found in _differing(pairs, _CONDITIONS).items()]
    if settings := _unequal(_run_settings(ours), _run_settings(theirs)):
        remarks.append(f"{_both(ours, theirs)} ran with different settings: {settings}.")
    obstacles += [f"{one.manifest.method} is not current: {one.notice}." for one in (ours, theirs) if one.notice]
    return Footing([sample for sample in both if sample not in left_out], obstacles, remarks)


def footings(methods: Sequence[MethodResults]) -> dict[str, Footing]:
    """Each method of one suite against the footing of the complete ones. Those without obstacles may be ranked.

    Where complete methods disagree, the footing is the one that most results share. A method that lacks a sample is
    ranked only if all lack the same.
    """
    facts = list(map(_facts, methods))
    between = cache(lambda one, other: _footing(methods[one], methods[other], facts[one], facts[other]))
    current = [index for index, one in enumerate(methods) if not one.notice] or range(len(methods))
    complete = [index for index in current if not methods[index].missing]
    alike = len({frozenset(methods[index].results) for index in current}) == 1

    def weight(index: int) -> int:
        return sum(len(found.shared) for other in current if not (found := between(other, index)).obstacles)

    base = max(complete or current, key=weight)
    standing, ranked = {}, [base]
    for index, stored in enumerate(methods):
        # Two methods can each match the base, where it did not record a choice, and still differ from one another.
        found = next((one for other in ranked if (one := between(index, other)).obstacles), between(index, base))
        if stored.missing and not alike and not (complete and found.obstacles):
            lack = f"It has no result for {_listed(list(stored.missing))}."
            found = replace(found, obstacles=[lack, *(between(index, index).obstacles)])
        standing[stored.manifest.method] = found
        if not found.obstacles:
            ranked.append(index)
    return standing


def on_shared_samples(methods: Sequence[MethodResults]) -> list[MethodResults]:
    """The methods of one suite, cut to the samples that all have. One with no current result narrows nothing."""
    lists = [set(stored.results) for stored in methods if stored.results and not stored.notice]
    shared = set.intersection(*lists) if lists else set()
    return [narrowed(stored, shared) for stored in methods]


def narrowed(stored: MethodResults, samples: Container[str]) -> MethodResults:
    """As if its sample list held only these."""

    def kept(by_sample: dict[str, T]) -> dict[str, T]:
        return {sample: value for sample, value in by_sample.items() if sample in samples}

    listed = [entry for entry in stored.manifest.samples if entry.sample in samples]
    return replace(
        stored,
        manifest=stored.manifest.model_copy(update={"samples": listed}),
        results=kept(stored.results),
        missing=kept(stored.missing),
        seeds={seed: kept(results) for seed, results in stored.seeds.items()},
        stated={},
    )


def ranking_notes(stored: MethodResults, standing: Footing) -> list[str]:
    """What a reader must know before quoting a method's mean beside the others."""
    name, results = stored.manifest.method, list(stored.results.values())
    notes = [f"{name} is not ranked. {' '.join(dict.fromkeys(standing.obstacles))}"] if standing.obstacles else []
    notes += camera_remark(name, results)
    # A metric's caveat says nothing of this method.
    caveats = {metric.caveat for metric in BUILT_IN.values()}
    if warned := [result for result in results if set(result.warnings) - caveats]:
        kinds = dict.fromkeys(text for result in warned for text in result.warnings if text not in caveats)
        notes.append(
            f"{name} has warnings on {_listed([result.sample for result in warned])}: {' '.join(list(kinds)[:2])}"
        )
    if (profile := stored.manifest.scoring.profile) != "memtax" and not stored.released:
        notes.append(f"{name} was scored with the profile {profile}.")
    if mixes_references(results):
        notes.append(f"{name}: {MIXED_REFERENCES}.")
    if mixed := mixed_environments(stored.every_result()):
        notes.append(f"{name}: {mixed}.")
    if stored.stated and not results:
        notes.append(f"{name}: no sample has a score, so its means are those of its own summary.")
    notes += [f"{name}: {text}." for text in unlike_stated(stored)[:3]] + stored.faults
    return notes + absent_remark(stored) + standing.remarks


def by_dataset(methods: Sequence[MethodResults]) -> dict[Dataset, list[MethodResults]]:
    """The methods of each dataset, with the paper's suites first."""
    groups = defaultdict(list)
    for stored in methods:
        groups[Dataset(stored.manifest.suite, stored.manifest.demo, stored.released)].append(stored)
    return dict(sorted(groups.items(), key=lambda item: (item[0].suite not in SUITE_NAMES, item[0])))


def dataset_name(suite: str, demo: bool, released: bool = False) -> str:
    name = SUITE_NAMES.get(suite, suite)
    name = name if not demo else f"Demo world ({name}{' layout' * (suite in SUITE_NAMES)})"
    return name + ", as released" * released


def absent_remark(stored: MethodResults) -> list[str]:
    absent = stored.manifest.absent
    return [f"Absent from the download, and not counted: {_listed(absent)}."] if absent else []


def camera_remark(method: str, results: Sequence[Result]) -> list[str]:
    """A warning, where the camera did not do as it was told. `unknown` is no evidence of that."""
    checked = [result for result in results if result.camera]
    counts = {flag: flag_count(checked, flag) for flag in ("frozen", "wrong_way", "short_turn")}
    if not (flagged := ", ".join(f"{count} {flag.replace('_', ' ')}" for flag, count in counts.items() if count)):
        return []
    return [f"{method} has camera flags ({flagged}, of {len(results)} samples): a good score there is not memory."]


def environment_of(results: Iterable[Result]) -> dict[str, str]:
    """The library versions and devices behind some results, with every value that each had."""
    seen = defaultdict(set)
    for result in results:
        for name, value in result.provenance.environment.items():
            seen[name].add(value)
    return {name: some(sorted(seen[name])) for name in sorted(seen)}


def environment_remark(ours: MethodResults, theirs: MethodResults) -> list[str]:
    found = _unequal(environment_of(ours.results.values()), environment_of(theirs.results.values()))
    return [f"{_both(ours, theirs)} ran in different environments: {found}."] if found else []


def _scoring_difference(ours: MethodResults, theirs: MethodResults) -> str | None:
    if ours.manifest.demo != theirs.manifest.demo:
        return f"Only one of {_both(ours, theirs)} ran on the demo world."
    profiles = [{"profile": stored.manifest.scoring.profile} for stored in (ours, theirs)]
    if differences := _unequal(*profiles) or _unequal(_definition(ours), _definition(theirs)):
        return f"{_both(ours, theirs)} were scored differently: {differences}. Rerun both with one config."
    return None


def _definition(stored: MethodResults) -> dict[str, object]:
    versions = sorted({result.provenance.protocol_version for result in stored.results.values()})
    return {"protocol version": some(versions) or None, **stored.manifest.scoring.choices}


def _scored_input(result: Result, name: str) -> str | None:
    """The digest of an input, or None where there was no file to read."""
    digest = result.provenance.scored_inputs.get(name)
    return None if digest in ("none", "frame 0") else digest


def _run_settings(stored: MethodResults) -> dict[str, object]:
    return {
        "seed": some(stored.seeds, 10) or _text(stored.manifest.method_info.seed),
        "lossless": stored.manifest.method_info.lossless,
    }


def _text(value: object) -> str | None:
    return None if value is None else str(value)


def _unequal(ours: Mapping[str, object], theirs: Mapping[str, object]) -> str:
    found = [
        f"{name} {value} against {theirs[name]}" for name, value in ours.items() if _differ(value, theirs.get(name))
    ]
    return "; ".join(found)


def _differing(pairs: Sequence[tuple[Result, Result]], readers: Mapping[str, Reader]) -> dict[str, list[str]]:
    found = {what: [a.sample for a, b in pairs if _differ(read(a), read(b))] for what, read in readers.items()}
    return {what: samples for what, samples in found.items() if samples}


def _differ(ours: object, theirs: object) -> bool:
    """None is a value that was not recorded, such as an imported video's seed."""
    return ours is not None and theirs is not None and ours != theirs


def _sample_difference(ours: MethodResults, theirs: MethodResults, what: str, samples: Sequence[str]) -> str:
    return f"{_both(ours, theirs)} differ in the {what} on {_listed(samples)}."


def _both(ours: MethodResults, theirs: MethodResults) -> str:
    return f"{ours.manifest.method} and {theirs.manifest.method}"


def _listed(samples: Sequence[str]) -> str:
    return f"{len(samples)} sample{'s' * (len(samples) != 1)} ({some(samples, 3)})"
