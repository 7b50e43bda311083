"""Choosing cases by exact names, which `-k` cannot do: it matches any part of a name."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

import pytest

from memtax.config import CONFIG_NAME
from memtax.config.methods import SweptMethod
from memtax.config.schema import Config
from memtax.core.errors import ConfigError, suggest
from memtax.core.protocol import SUITES, TASKS, Task
from memtax.datasets.memobench.ids import clip_key
from memtax.models.catalog import BASELINES
from memtax.run.context import Context
from memtax.run.spec.case_spec import CaseSpec
from memtax.run.spec.method import Method

DATA_KEYS = {
    "casm": ['casm = "path/to/Context-as-Memory-Dataset"', 'casm_samples = "casm_test.jsonl"  # from `memtax subset`'],
    "memobench": ['memobench = "path/to/MemoBench"'],
}


class CaseFilter:
    def __init__(self, config: pytest.Config, context: Context) -> None:
        ids = [sample.id for listing in context.listings.values() for sample in listing.samples]
        sweeps = [method.sweep.of for method in context.methods.values() if method.sweep]
        modes = [task.mode for suite in context.suites.values() for task in suite.tasks]
        self._methods = _chosen(config, "method", dict.fromkeys([*context.methods, *sweeps]))
        self._tasks = _chosen(config, "task", dict.fromkeys([*TASKS, *modes, *(context.suites.keys() - SUITES)]))
        self._samples = _chosen(config, "sample", dict.fromkeys(ids))
        self._order = {name: place for place, name in enumerate(context.cases)}
        self._limit = config.option.memtax_limit
        if self._limit is not None and self._limit < 1:
            raise ConfigError(f"--memtax-limit is {self._limit}. Give how many samples of each task to take, from 1.")

    def among(self, specs: list[CaseSpec]) -> list[CaseSpec]:
        """A limit takes the first samples of each task, the same for every method, in whatever order they come."""
        last = len(self._order)
        specs = sorted(filter(self._matches, specs), key=lambda spec: (self._order.get(spec.name, last), spec.name))
        if self._limit is None:
            return specs
        taken = defaultdict[Task, set[str]](set)
        for spec in specs:
            if len(taken[spec.sample.task]) < self._limit:
                taken[spec.sample.task].add(spec.sample.id)
        return [spec for spec in specs if spec.sample.id in taken[spec.sample.task]]

    def _matches(self, spec: CaseSpec) -> bool:
        if self._methods and not any(map(spec.method.goes_by, self._methods)):
            return False
        if self._tasks and self._tasks.isdisjoint((spec.sample.mode, spec.suite)):
            return False
        return not self._samples or spec.sample.id in self._samples


def _chosen(config: pytest.Config, kind: str, known: Collection[str]) -> set[str]:
    def key(name: str) -> str:
        return clip_key("real", name) or name.casefold()

    chosen = set()
    for given in config.getoption(f"memtax_{kind}"):
        by_key = {key(name): name for name in known}
        # A name may itself hold a comma.
        names = [given] if given in known else [name.strip() for name in given.split(",")]
        for name in names:
            if name in known:
                chosen.add(name)
            elif key(name) in by_key:
                chosen.add(by_key[key(name)])
            else:
                raise ConfigError(f"--memtax-{kind}: there is no {kind} '{name}'. {suggest(name, known)}")
    return chosen


def keyword_words(config: pytest.Config) -> list[str]:
    """The names that `-k` asks for. An expression with `not` may name anything."""
    words = re.findall(r"[^\s()]+", config.option.keyword.lower())
    return [] if "not" in words else [word for word in words if word not in ("and", "or")]


def named_methods(config: pytest.Config, methods: list[Method]) -> list[Method]:
    """Those that --memtax-method names, or else those that a word of `-k` matches."""
    if exact := _exact_methods(config):
        return [method for method in methods if any(map(method.goes_by, exact))]
    return [method for method in methods if any(word in method.name.lower() for word in keyword_words(config))]


def _exact_methods(config: pytest.Config) -> list[str]:
    return [name.strip() for given in config.option.memtax_method for name in given.split(",")]


def require_named_methods(config: pytest.Config, file: Path, settings: Config) -> None:
    """Asking for a baseline that is not set up is an error, and never an empty or a different run."""
    words, exact = keyword_words(config), _exact_methods(config)
    unknown = [word for word in words if not any(word in name.lower() for name in settings.methods)]
    swept = [table.point.of for table in settings.methods.values() if isinstance(table, SweptMethod)]
    lacking = [name for name in BASELINES if name in (*unknown, *exact) and name not in (*settings.methods, *swept)]
    if not lacking:
        return
    data = settings.data
    is_demo = file.name == "demo.toml" and not config.option.memtax_config
    has = {"casm": data.casm_samples or data.demo, "memobench": data.memobench or data.demo}
    suites = [suite for suite in DATA_KEYS if suite in words]
    if not suites and (is_demo or not any(has.values())):
        suites = list(DATA_KEYS)
    keys = [line for suite in suites if is_demo or not has[suite] for line in DATA_KEYS[suite]]
    lines = ["[data]", *keys] if keys else []
    for name in lacking:
        lines += [f"[methods.{name}]", 'repo = "path/to/its/checkout"', 'python = "path/to/its/env/bin/python"']
        lines.append(f'options = {{ checkpoint = "path/to/its/weights" }}  # see docs/baselines.md#{name}')
    where = f"Create {file.parents[1] / CONFIG_NAME} with" if is_demo else f"Add to {file}"
    indented = "".join(f"\n  {line}" for line in lines)
    raise ConfigError(f"{' and '.join(lacking)}: not configured. {where}:{indented}\nThen run `memtax doctor`.")
