"""From a read log to entries: which version of each file, folder and link a model met in its latest step."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from memtax.machine.read_log import Read, ReadLog
from memtax.models.process.tracer import CONFIG_SUFFIXES, WEIGHTS_SUFFIXES, in_site_packages
from memtax.run.dependencies.ignore import hub_folder
from memtax.run.reuse.named import Uses
from memtax.run.reuse.today import Today
from memtax.store.digests import ABSENT, key_of


@dataclass
class Seen:
    reads: dict[str, list[Read]] = field(default_factory=dict)
    """By entry. A large file's digest has yet to be found."""
    values: dict[str, str] = field(default_factory=dict)
    """Of the other entries."""


def uses_of(log: ReadLog, today: Today) -> Uses:
    """In all steps so far."""
    read = {path for step in log.steps for path in step.reads}
    return Uses(
        read={path for path in read - log.scratch if not today.ignore.by_default(path, log.caches)},
        unread={path for step in log.steps for path in step.written} | read,
        missing={path for step in log.steps for path in step.missing if not in_site_packages(path)},
        listed={path for step in log.steps for path in step.listings},
        packages=log.packages,
        caches=log.caches,
        is_traced=bool(log.traced or log.packages),
    )


def seen_in(log: ReadLog, today: Today, there_before: Mapping[str, str]) -> Seen:
    """`there_before` has the values of the entries that were known before the step."""
    step, files, seen = log.latest, today.files, Seen()
    for path in step.missing:
        if in_site_packages(path) or path in step.reads:
            continue
        if path.endswith((*WEIGHTS_SUFFIXES, *CONFIG_SUFFIXES)):
            seen.values |= dict.fromkeys(files.entries("named", path), ABSENT)
        elif path in step.sought and path not in step.written and not path.endswith(".py"):
            # It counts if it comes to be a folder.
            seen.values |= dict.fromkeys(files.entries("names", path), ABSENT)
    for path, names in step.listings.items():
        if not today.ignore.by_default(path, log.caches):
            seen.values |= dict.fromkeys(files.entries("names", path), today.names_value(Path(path), names))
    for path, target in step.links.items():
        # Weights in the table count by their content, wherever their link leads.
        if Path(path) not in files.weights:
            seen.values |= dict.fromkeys(files.entries("link", path), key_of(target))
    for path, reads in _reads(log):
        # Building a compiled module again gives other bytes.
        entries = files.entries("named" if path.endswith(".so") else "file", path)
        was_there = there_before.get(entries[0], ABSENT) != ABSENT or files.is_watched(Path(path))
        came_and_went = reads[0].changed_ns >= step.began_ns and not os.path.lexists(path) and not was_there
        if not came_and_went:
            for entry in entries:
                seen.reads.setdefault(entry, []).extend(reads)
    for entries_seen in (seen.reads, seen.values):
        for entry in [entry for entry in entries_seen if today.is_ignored_by_default(entry, log.caches)]:
            del entries_seen[entry]
    return seen


def _reads(log: ReadLog) -> Iterator[tuple[str, list[Read]]]:
    step = log.latest
    from_outside = step.reads.keys() - log.traced
    # Seen from outside, a file has its links resolved.
    traced = {os.path.realpath(path) for path in (*log.traced, *step.written)} if from_outside else set()
    for path, reads in step.reads.items():
        if path not in log.scratch and (path not in from_outside or path not in traced):
            yield path, reads


def written_refs(log: ReadLog) -> list[str]:
    """The hub's client notes the revision that it has fetched. That is a version of the model, and no cache."""
    return [path for path in log.latest.written if hub_folder(path) == "refs" and os.path.isfile(path)]  # noqa: PTH113
