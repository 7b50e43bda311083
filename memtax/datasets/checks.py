"""Finding a download's faults before a run does."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable
from typing import TypeVar

from memtax.core.errors import InputError, MissingInput, some
from memtax.core.progress import Update
from memtax.datasets.sample import Listing, Sample
from memtax.media.read import count_frames, first_frame

T = TypeVar("T")


def data_faults(listing: Listing, *, generating: bool, progress: Update | None = None) -> list[str]:
    """Each fault with its fix. Faults that differ only in their file and their numbers are given once.

    Without `generating`, only what scoring needs must be there. Frames are counted and the first is decoded, so damage
    to a later one shows only when it is scored.
    """
    groups = defaultdict[str, dict[str, str]](dict)
    for done, sample in enumerate(listing.samples, 1):
        for message in _sample_faults(sample, generating):
            groups[_kind(message, sample)].setdefault(sample.id, message)
        if progress:
            progress(done, len(listing.samples))
    faults = []
    for messages in groups.values():
        affected = f"{len(messages)} samples: " if len(messages) > 1 else ""
        faults.append(f"{next(iter(messages.values()))} ({affected}{some(messages)})")
    return faults


def _kind(message: str, sample: Sample) -> str:
    """The message without its file, names and numbers, so that one fault reads the same for every sample."""
    cause = message.partition(": ")[2] or message
    cause = cause.replace(sample.id, "")
    if sample.scene:
        cause = cause.replace(sample.scene, "")
    return re.sub(r"-?[0-9]+(\.\w+)?(, | and | more)*", "", cause)


def _sample_faults(sample: Sample, generating: bool) -> list[str]:
    faults = []

    def attempt(step: Callable[[], T], *, needed: bool = True) -> T | None:
        try:
            return step()
        except InputError as error:
            if needed or not isinstance(error, MissingInput):
                faults.append(str(error))
            return None

    has_truth = not sample.task.closure and attempt(lambda: _truth_length(sample)) is not None
    attempt(sample.phase_bounds)
    if has_truth:
        attempt(sample.check)
    # Poses in the wrong convention may also seem too fast, which is not the fault to mend.
    poses_fit = not (has_truth and faults)
    if generating:
        attempt(sample.prompt)
    # Scoring can do without a lens and poses, but it loses scores to a broken file of them.
    attempt(sample.lens, needed=generating)
    if generating:
        attempt(sample.input_frame)
    if poses_fit:
        attempt(sample.trajectory, needed=generating)
    return list(dict.fromkeys(faults))


def _truth_length(sample: Sample) -> int:
    truth = sample.ground_truth()
    first_frame(truth)
    return count_frames(truth)
