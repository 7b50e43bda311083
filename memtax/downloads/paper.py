"""The videos and scores that the paper's authors released."""

from __future__ import annotations

import re
import shlex
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from memtax.core.errors import ConfigError, some, suggest
from memtax.core.protocol import SUITES, result_prefix
from memtax.downloads.hub import Repository
from memtax.downloads.plan import DownloadError, Plan, videos_table

NAME = "MemoryTax-Res-world-model-mem"
REPOSITORY = f"hexuan21/{NAME}"
TEXT_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".md", ".txt", ".yaml", ".yml")

# A method's folder, or an archive of it, at any depth.
_RESULTS = re.compile(
    rf"(?P<parent>|.*?/)(?P<prefix>{'|'.join(map(result_prefix, SUITES))})(?P<method>[\w.+-]+?)"
    r"(?:/.*|\.(?:zip|tar|tgz)\b[^/]*)",
    re.IGNORECASE,
)


def plan_paper(folder: Path, methods: Sequence[str], scores_only: bool) -> Plan:
    """Files that belong to no method, such as a sample list, come with any choice of methods."""
    repository, plan = Repository.listed(REPOSITORY, "dataset"), Plan()
    owners, homes, prefixes = {}, defaultdict(set), defaultdict(set)
    for name in repository.files:
        if match := _RESULTS.fullmatch(name):
            owners[name] = method = match["method"].casefold()
            homes[method].add(folder / match["parent"])
            prefixes[method].add(match["prefix"].casefold())
    chosen = list(dict.fromkeys(method.casefold() for method in methods)) or sorted(homes)
    for method in chosen:
        if method not in homes:
            raise ConfigError(
                f"{repository}: has no results folder for the method '{method}'. {suggest(method, homes)}"
            )
        if lacking := [prefix + method for prefix in map(result_prefix, SUITES) if prefix not in prefixes[method]]:
            plan.notes.append(f"The release has no {some(lacking)}. Its methods are {some(sorted(homes), 20)}.")

    names = [name for name in repository.files if name not in owners or owners[name] in chosen]
    if scores_only:
        names = [name for name in names if name.lower().endswith(TEXT_SUFFIXES)]
        if not any(name in owners for name in names):
            raise DownloadError(f"{repository}: has no loose score files for these methods. Leave out --scores-only.")
    plan.note_archives(names)
    repository.add_to(plan, folder, names)

    places = {place for method in chosen for place in homes[method]}
    release = places.pop() if len(places) == 1 else folder
    if scores_only:
        plan.next_step = shlex.join(["memtax", "summarize", str(release)])
        return plan
    plan.next_step = shlex.join(["memtax", "init", "--from-release", str(release)])
    for method in chosen:
        home, *others = sorted(homes[method])
        plan.config += videos_table(method, home)
        if others:
            plan.notes.append(f"{method} also has results in {some(others)}. To use them, move them into {home}.")
    return plan
