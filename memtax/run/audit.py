"""Checking the stored results that a run did not touch, so that no summary or gate counts a stale one."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress

from memtax.core.files import WriteError
from memtax.run.plan import Track
from memtax.run.spec import Subject
from memtax.store.layout import MethodResults, read_method, write_problem


def audit(track: Track, trusted: Collection[str], *, mark: bool) -> MethodResults:
    """The track's current results. `trusted` names subjects that this run has just checked.

    With `mark`, a stale result is recorded as such, for the commands that read the results without the config.
    """
    stored = read_method(track.folder, track.manifest, per_frame=False)
    for sample in track.listing.samples:
        subject, result = Subject(track, sample), stored.results.get(sample.id)
        if result and subject.name not in trusted and (why := subject.outdated(result)):
            del stored.results[sample.id]
            stored.missing[sample.id] = f"stale: {why}"
            if mark:
                # It voids that one result only, so it is harmless if another run has replaced it meanwhile.
                with suppress(WriteError):
                    write_problem(subject.folder, f"stale: {why}", result.provenance.scoring_key)
    return stored
