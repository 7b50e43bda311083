"""Judging a video that an earlier release made. It is judged by what its record holds, and gains the rest.

`store.legacy` upgrades all else as it is read. These upgrades need today's files.
"""

from __future__ import annotations

import base64
import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from importlib.metadata import Distribution, distributions
from pathlib import Path
from urllib.parse import unquote

from memtax.core.files import is_python_environment
from memtax.core.records import Record
from memtax.core.secrets import COMMAND, HIDDEN, hide, real_secrets_in
from memtax.models.process.tracer import WEIGHTS_SUFFIXES
from memtax.run.context import Context
from memtax.run.dependencies.entries import parse
from memtax.run.dependencies.fingerprint import Fingerprint
from memtax.run.dependencies.fingerprinting import as_part, watched_parts
from memtax.run.reuse.compare import Comparison
from memtax.run.spec.case_spec import CaseSpec
from memtax.run.spec.method import Method
from memtax.store.digests import ABSENT, key_of
from memtax.store.legacy import EarlierPart, checkout_of, upgraded_fingerprint
from memtax.store.schema import KEY_RULE, Generation, MethodInfo, MethodVersion
from memtax.store.values import UNKNOWN
from memtax.store.videos import StoredVideo


class _EarlierParts(Record):
    parts: dict[str, EarlierPart]


def key_covers_a_secret(record: Generation) -> bool:
    """Such a key cannot be made again, since the secret is dropped as the record is read."""
    return HIDDEN in str([record.method.options, record.method.adapter])


def has_earlier_key(version: MethodVersion) -> bool:
    return version.method.key_rule < KEY_RULE


def table_changes(version: MethodVersion, case: CaseSpec, context: Context, video: StoredVideo) -> list[str]:
    """`Fingerprint.changes_since`, for a version that `has_earlier_key`."""
    today, stored = context.fingerprint(case.method), version.method
    if stored.key_rule < 3 and stored.fingerprint != today.at_seed(case.seed).fingerprint:
        # Shared, so that all of a run's workers judge by the same files.
        read = partial(_earlier_parts, case.method, context)
        earlier_parts = context.cache.get(f"earlier parts/{case.method.name}", _EarlierParts, read).parts
        parts = upgraded_fingerprint(
            stored.fingerprint, today.info.fingerprint, earlier_parts, today.defaults, today.placement, video.made_at()
        )
        stored = stored.model_copy(update={"fingerprint": parts})
    changed = _changes_by_digest(stored, today, case.seed)
    # Rule 3 noted the parts that the model's own download changed.
    downloaded = {
        entry.removeprefix("part "): value for entry, value in version.loaded.items() if entry.startswith("part ")
    }
    if changed and downloaded:
        as_left = stored.model_copy(update={"fingerprint": stored.fingerprint | downloaded})
        return _changes_by_digest(as_left, today, case.seed)
    return changed


def _changes_by_digest(stored: MethodInfo, today: Fingerprint, seed: int | None) -> list[str]:
    """No earlier rule listed the files behind a digest in `loaded`, so a digest that differs is itself a change."""
    parts_of_files = []
    for part in stored.fingerprint | today.info.fingerprint:
        then, now = stored.fingerprint.get(part), today.info.fingerprint.get(part)
        if now == ABSENT:
            continue  # This machine lacks the files, so they cannot be compared.
        if then is None and part.startswith("option "):
            continue  # Its rule did not key this option.
        if "sha256:" in f"{then} {now}":
            parts_of_files.append(part)
    return today.changes_since(stored, seed, counting=parts_of_files)


def _earlier_parts(method: Method, context: Context) -> _EarlierParts:
    """Rules 1 and 2 read neither the weights within an option's list or table, nor a watched Python environment."""
    digests, weights, parts = context.digests, context.fingerprint(method).weights, {}

    def add(part: str, then: str, unseen: list[Path]) -> None:
        written = max((file.stat().st_mtime for path in unseen for file in digests.files(path)), default=0)
        parts[part] = EarlierPart(then=then, unseen_until=written)

    for name, value in method.options.items():
        within = [Path(path) for where, path in weights.items() if where.startswith(f"option {name}.")]
        if unseen := list(filter(os.path.exists, within)):
            add(f"option {name}", as_part(hide(value, real_secrets_in({name: value}))), unseen)
    for part, paths in watched_parts(method).items():
        unseen = list(filter(is_python_environment, paths))
        if unseen and all(map(Path.exists, paths)):
            then = sorted(key_of({}) if path in unseen else digests.of_what_is_left(path) for path in paths)
            add(part, key_of(then), unseen)
    return _EarlierParts(parts=parts)


def loaded_by_todays_rule(version: MethodVersion, comparison: Comparison, video: StoredVideo) -> dict[str, str]:
    """An old entry that still holds gets today's value, and one that does not gets a value that matches nothing."""
    loaded = {}
    for old, then in (version.loaded | checkout_of(version.method.fingerprint)).items():
        for entry, holds in _entries_for(old, then, comparison):
            if holds is None:
                loaded[entry] = then
            elif loaded.get(entry) != UNKNOWN:
                loaded[entry] = comparison.run_values.of([entry])[entry] if holds else UNKNOWN
    named = comparison.named_today(loaded)
    for option in comparison.today.secrets.keys() - {*version.method.options, COMMAND}:
        named[f"secret {option}"] = ABSENT
    # Nothing says which files it read in a folder of weights.
    for folder in filter(Path.is_dir, comparison.today.files.weights):
        named |= comparison.run_values.of(comparison.today.files.entries("folder", folder))
    # Before rule 3, no record had the weights that a model names. Their age is all that can tell.
    made = video.made_at() if version.method.key_rule < 3 else None
    for entry in named:
        path = comparison.today.path(entry)
        is_weights = path and parse(entry).kind == "named" and path.suffix in WEIGHTS_SUFFIXES and path.is_file()
        if made and path and is_weights and path.stat().st_mtime > made:
            named[entry] = UNKNOWN
    return named | loaded


def _entries_for(old: str, then: str, comparison: Comparison) -> Iterator[tuple[str, bool | None]]:
    """Today's entries for an old one, and whether it still holds. None where its value can be compared as it is."""
    kind, _, rest = old.partition(" ")
    if kind == "part":
        return
    if kind == "variable":
        yield old, then == (key_of(os.environ[rest]) if rest in os.environ else ABSENT)
    elif kind == "package":
        yield from _packages(rest, then, comparison)
    elif "*" in old:
        name, star, pattern = (rest if kind in ("maybe", "newest") else old).partition("*")
        now = _listing(comparison.today.files.path(name), star + pattern, only_newest=kind == "newest")
        yield f"{'newest' if kind == 'newest' else 'names'} {name.rstrip('/')}", then == now
    else:
        yield (f"named {rest}" if kind == "maybe" else old), None


def _listing(folder: Path | None, pattern: str, *, only_newest: bool) -> str:
    if folder is None or not folder.is_dir():
        return ABSENT
    if pattern == "*{weights}":
        found = [path for path in folder.glob("*") if path.suffix in WEIGHTS_SUFFIXES]
    else:
        found = list(folder.glob(unquote(pattern)))
    matches = sorted(path for path in found if "/." not in f"/{path.relative_to(folder)}" and path.is_file())
    if only_newest:
        matches = sorted(matches, key=lambda path: path.stat().st_mtime_ns)[-1:]
    return key_of([path.parts[-pattern.count("*") :] for path in matches])


def _packages(old: str, then: str, comparison: Comparison) -> Iterator[tuple[str, bool]]:
    """Rule 3 had a distribution's name and version, and the folder that held it if that was not a usual one."""
    today, (name, _, site) = comparison.today, old.partition(" ")
    folders = [str(today.files.path(site))] if site else today.interpreter.module_path()
    installed = next(iter(distributions(name=name, path=folders)), None)
    if installed is None:
        yield f"package {name.replace('-', '_')}", False
        return
    record = installed.read_text("RECORD") or ""
    tops = set(re.findall(r"(?m)^(\w+(?=/.*\.py,)|\w+\.py(?=,))", record)) or {name.replace("-", "_")}
    for top in sorted(tops):
        yield f"package {top.removesuffix('.py')} {site and site + top}".strip(), then == _version(installed, record)


def _version(installed: Distribution, record: str) -> str:
    """With a digest of the Python files that were edited after it was installed."""
    number, site, edited = installed.version.partition("+")[0], installed.locate_file(""), {}
    if own := re.search(r"(?m)^[^/\n]+-info/RECORD", record):
        installed_at = Path(f"{site}/{own[0]}").stat().st_mtime
        for name, recorded in re.findall(r"(?m)^(.+\.py),sha256=([^,]*),", record):
            with suppress(OSError):
                if (file := Path(f"{site}/{name}")).stat().st_mtime > installed_at:
                    digest = base64.urlsafe_b64encode(hashlib.sha256(file.read_bytes()).digest()).decode().rstrip("=")
                    if digest != recorded:
                        edited[name] = digest
    return f"{number}, edited {key_of(edited)[-8:]}" if edited else number
