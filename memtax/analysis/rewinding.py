"""Whether a revisit gain could come from playing the way out backwards, which only the task `spin` rules out."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from memtax.analysis.means import having, mean_of
from memtax.analysis.method_notes import why_unranked, why_unranked_in
from memtax.metrics.columns import GAIN_COLUMN
from memtax.metrics.memory import GAIN_WITHOUT_MEMORY
from memtax.store.layout import MethodResults

SPIN = "spin"
RETRACES = "These paths come back the way they went, so a model that plays its first half backwards gains too."
MAY_RETRACE = "If these paths come back the way they went, a model that plays its first half backwards gains too."
SPIN_SETTLES_IT = "The task `spin` would settle it."


def gains_on_spin(methods: Iterable[MethodResults]) -> dict[str, float]:
    """By method, where the results are whole and current. One whose videos keep it unranked shows no memory."""
    gains = {}
    for stored in methods:
        manifest, results = stored.manifest, stored.results.values()
        if manifest.suite != SPIN or stored.notice or stored.missing or why_unranked_in(stored, GAIN_COLUMN):
            continue
        # A user's own task may have that name.
        if (gain := mean_of(results, GAIN_COLUMN)) is not None and not any(result.retraces for result in results):
            gains[manifest.method] = 0.0 if why_unranked(stored) else gain
    return gains


def rewinding_caveat(methods: Iterable[MethodResults], spin_gains: Mapping[str, float]) -> str | None:
    """A caveat, if one of these methods shows memory on a path that may retrace itself, and has not on `spin`."""
    for stored in methods:
        name, results = stored.manifest.method, having(stored.results.values(), GAIN_COLUMN)
        if (mean_of(results, GAIN_COLUMN) or 0) <= GAIN_WITHOUT_MEMORY or spin_gains.get(name, 0) > GAIN_WITHOUT_MEMORY:
            continue
        outcome = f"On `spin`, where that fails, {name} shows no memory." if name in spin_gains else SPIN_SETTLES_IT
        if any(result.retraces for result in results):
            return f"{RETRACES} {outcome}"
        if any(result.provenance.scored_inputs.get("poses") == "none" for result in results):
            return f"{MAY_RETRACE} {outcome}"
    return None


def is_rewinding_caveat(note: str) -> bool:
    return note.startswith((RETRACES, MAY_RETRACE))
