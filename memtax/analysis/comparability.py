"""Whether two methods' scores mean the same thing, and what differs where they do not."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from memtax.analysis.note import Note
from memtax.core.errors import quantity, some
from memtax.store.layout import MethodResults
from memtax.store.schema import Result

Reader = Callable[[Result], object]
Facts = dict[str, list[object]]
"""Each sample's targets and conditions. Most samples match, which one comparison of these lists shows."""
T = TypeVar("T")


def _path(result: Result) -> str | None:
    digest = result.provenance.scored_inputs.get("poses")
    return None if digest == "none" else digest


# A score against another target is another quantity, so such a sample is left out.
_TARGETS: dict[str, Reader] = {
    "closure reference (input image or frame 0)": lambda result: result.closure_reference,
    "reference image or ground truth": lambda result: result.provenance.input_pixels or result.provenance.truth,
    "number of ground-truth frames": lambda result: result.reference_frames,
    "task": lambda result: result.mode,
    "start frame": lambda result: result.start_frame,
}
_LENGTH = "number of frames"
_CONDITIONS: dict[str, Reader] = {
    "prompt": lambda result: result.prompt,
    "camera path": _path,
    "frames of context": lambda result: result.provenance.context,
    "field of view": lambda result: result.hfov,
    _LENGTH: lambda result: result.frames,
    "size at which frames were compared": lambda result: result.size,
}


@dataclass(frozen=True)
class Comparability:
    """How one method's results line up with another's."""

    shared: list[str] = field(default_factory=list)
    """The samples that both scored, in the same way and against the same target."""
    obstacles: list[Note] = field(default_factory=list)
    """Why the two may not be ranked together."""
    remarks: list[str] = field(default_factory=list)
    """Other differences, which may explain a gap between them."""


def comparability(ours: MethodResults, theirs: MethodResults) -> Comparability:
    return _comparability(ours, theirs, _facts(ours), _facts(theirs))


def against_largest_group(methods: Sequence[MethodResults]) -> dict[str, Comparability]:
    """Each method against the largest group that can be ranked together. Its members have no obstacles."""
    facts = list(map(_facts, methods))

    def against(index: int, group: list[int]) -> Comparability:
        # Two methods can each match a third, which did not record a choice, and still differ from one another.
        pairs = [_comparability(methods[index], methods[member], facts[index], facts[member]) for member in group]
        return next((pair for pair in pairs if pair.obstacles), pairs[0])

    groups: list[list[int]] = []
    for index in range(len(methods)):
        for group in groups:
            if not against(index, group).obstacles:
                group.append(index)
                break
        else:
            groups.append([index])
    largest = max(groups, key=len, default=[])
    return {
        stored.manifest.method: against(index, largest[:1] if index in largest else largest)
        for index, stored in enumerate(methods)
    }


def _facts(stored: MethodResults) -> Facts:
    readers = [*_TARGETS.values(), *_CONDITIONS.values()]
    return {sample: [read(result) for read in readers] for sample, result in stored.results.items()}


def _comparability(ours: MethodResults, theirs: MethodResults, our_facts: Facts, their_facts: Facts) -> Comparability:
    both = f"{ours.manifest.method} and {theirs.manifest.method}"
    if ours.manifest.demo != theirs.manifest.demo:
        return Comparability(obstacles=[Note(f"Only one of {both} ran on the demo world.")])
    profiles = [{"profile": stored.manifest.scoring.profile} for stored in (ours, theirs)]
    if scoring := unequal(*profiles) or unequal(_definition(ours), _definition(theirs)):
        obstacle = Note(f"{both} were scored differently: {scoring}.", "Rerun both with one config.")
        return Comparability(obstacles=[obstacle])

    samples = sorted(ours.results.keys() & theirs.results.keys())
    pairs = [
        (ours.results[sample], theirs.results[sample]) for sample in samples if our_facts[sample] != their_facts[sample]
    ]
    targets, conditions = _differing(pairs, _TARGETS), _differing(pairs, _CONDITIONS)
    if any(task.returns for task in ours.manifest.tasks.values()):
        conditions.pop(_LENGTH, None)
    obstacles = [Note(f"{both} differ in the {what} on {counted(where)}.") for what, where in targets.items()]
    remarks = [f"{both} differ in the {what} on {counted(where)}." for what, where in conditions.items()]
    if seeds := unequal(_seeds(ours), _seeds(theirs)):
        remarks.append(f"{both} ran with different settings: {seeds}.")
    left_out = {sample for differing in targets.values() for sample in differing}
    return Comparability([sample for sample in samples if sample not in left_out], obstacles, remarks)


def narrowed(stored: MethodResults, samples: Container[str]) -> MethodResults:
    """As if its sample list held only these. What is known only of the whole list is dropped."""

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
        stated_counts={},
        suite_scores=stored.suite_scores if all(sample in samples for sample in stored.results) else {},
    )


def all_narrowed(methods: Sequence[MethodResults], samples: Container[str]) -> list[MethodResults]:
    """A method without results stays as it is, and so keeps the means that its release states."""
    return [narrowed(stored, samples) if stored.results else stored for stored in methods]


def shared_samples(methods: Sequence[MethodResults]) -> set[str]:
    """The samples that all of these methods have. One with no current result narrows nothing."""
    lists = [set(stored.results) for stored in methods if stored.results and not stored.notice]
    return set.intersection(*lists) if lists else set()


def environment_of(results: Iterable[Result]) -> dict[str, str]:
    """The library versions and devices behind some results, with every value that each had."""
    seen = defaultdict(set)
    for result in results:
        for name, value in result.provenance.environment.items():
            seen[name].add(value)
    return {name: some(sorted(seen[name])) for name in sorted(seen)}


def unequal(ours: Mapping[str, object], theirs: Mapping[str, object]) -> str:
    """The values that differ, as in `seed 1 against 2`. Empty if none does."""
    return "; ".join(
        f"{name} {value} against {theirs[name]}" for name, value in ours.items() if _differ(value, theirs.get(name))
    )


def counted(samples: Sequence[str]) -> str:
    return f"{quantity(len(samples), 'sample')} ({some(samples, 3)})"


def _definition(stored: MethodResults) -> dict[str, object]:
    versions = sorted({result.provenance.protocol_version for result in stored.results.values()})
    return {"protocol version": some(versions) or None, **stored.manifest.scoring.definition}


def _seeds(stored: MethodResults) -> dict[str, object]:
    return {"seed": some(sorted(stored.seeds), 10) or stored.manifest.method_info.seed}


def _differing(pairs: Sequence[tuple[Result, Result]], readers: Mapping[str, Reader]) -> dict[str, list[str]]:
    differing = {what: [a.sample for a, b in pairs if _differ(read(a), read(b))] for what, read in readers.items()}
    return {what: samples for what, samples in differing.items() if samples}


def _differ(ours: object, theirs: object) -> bool:
    """None is a value that was not recorded, such as an imported video's seed."""
    return ours is not None and theirs is not None and ours != theirs
