"""What `memtax rank` prints: the screen that ends any run, and what is particular to folders of videos."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from memtax.analysis.comparability import counted
from memtax.analysis.method_notes import missing_notes
from memtax.reporting.screen import screen, wrapped
from memtax.store.layout import MethodResults
from memtax.store.schema import SCORED_WITHOUT, Result

_WITHOUT_A_PATH = "--poses or --truth would hold every model to one path."


def ranking_text(methods: Sequence[MethodResults], more_notes: Sequence[str]) -> str:
    results = [result for stored in methods for result in stored.results.values()]
    notes = [*_sample_notes(results), *(note for stored in methods for note in missing_notes(stored)), *more_notes]
    if not any(result.camera and result.camera.command for result in results):
        notes.append(_WITHOUT_A_PATH)
    if any(stored.missing for stored in methods):
        notes.append("The report's switch “Shared samples only” ranks all models on the videos that they share.")
    return "\n".join([screen(methods), *wrapped(notes)])


def _sample_notes(results: Sequence[Result]) -> list[str]:
    """What holds for a sample whatever the method: that it has no gain, or that a file of it could not be used."""
    samples = defaultdict[str, dict[str, None]](dict)
    for result in results:
        for note in result.notes:
            if note.startswith(SCORED_WITHOUT):
                samples[note.rstrip(".")][result.sample] = None
        if result.revisits and not result.revisits.pairs:
            samples[f"there is no gain, because {result.revisits.reason}"][result.sample] = None
    return [f"On {counted(list(names))}, {note}." for note, names in samples.items()]
