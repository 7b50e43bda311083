"""A method of the config, with its defaults filled in."""

from __future__ import annotations

import importlib
import inspect
import os
import shutil
import sys
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from memtax.config.schema import MethodTable, locate
from memtax.core.errors import ConfigError, suggest
from memtax.models.catalog import BUILT_IN, released_spelling
from memtax.models.description import Description, Labels
from memtax.models.process.wire import Launch
from memtax.runtime.process import Model


@dataclass(frozen=True)
class Method:
    name: str
    table: MethodTable
    config_file: Path
    adapter: str | None
    """`/path/file.py:Class` or `module:Class`. None where the videos were made elsewhere."""
    built_in: bool
    description: Description
    options: dict[str, Any]

    @property
    def where(self) -> str:
        return f"{self.config_file}: methods.{self.name}"

    @property
    def gpus(self) -> int:
        if self.table.videos:
            return 0
        return self.description.gpus if self.table.gpus is None else self.table.gpus

    @property
    def labels(self) -> Labels:
        return Labels(**asdict(self.description.labels) | self.table.labels.model_dump(exclude_none=True))

    @property
    def source(self) -> str:
        """The adapter's file or module."""
        return str(self.adapter).rpartition(":")[0]

    def search_path(self) -> list[Path]:
        """Where the user's own modules are found first. A built-in adapter adds its checkout itself."""
        if self.built_in:
            return []
        beside = Path(self.source).parent if self.source.endswith(".py") else None
        return list(dict.fromkeys(filter(None, [beside, self.table.repo, self.config_file.parent])))

    def python(self) -> Path:
        named = self.table.python
        if named is None:
            return Path(sys.executable)
        path = locate((os.sep not in named and shutil.which(named)) or named, self.config_file.parent)
        if not path.is_file() or not os.access(path, os.X_OK):
            raise ConfigError(f"{self.where}.python: {path} is not a program. Name its environment's bin/python.")
        return path

    def model(self) -> Model:
        torchrun = self.description.torchrun and self.gpus > 1 if self.table.torchrun is None else self.table.torchrun
        launch = Launch(
            adapter=str(self.adapter),
            search_path=list(map(str, self.search_path())),
            repo=str(self.table.repo) if self.table.repo else None,
            options=self.options,
            gpus=self.gpus,
            ranks=self.gpus if torchrun else 0,
            imports=list(self.description.imports),
        )
        timeouts = self.table.timeout, self.table.load_timeout
        return Model(self.name, launch, self.python(), self.config_file.parent, *timeouts)


def resolve_method(name: str, table: MethodTable, config_file: Path) -> Method:
    """Check all that the config alone can tell. Files are checked only when the method runs."""
    method = Method(name, table, config_file, None, False, Description(Labels()), dict(table.options))
    if table.videos:
        return method
    if table.torchrun and table.gpus == 0:
        raise ConfigError(f"{method.where}: `torchrun` starts one process for each GPU. Set `gpus` to 1 or more.")
    adapter = (table.adapter or name).strip()
    if built_in := next((spec for key, spec in BUILT_IN.items() if adapter in (key, released_spelling(key))), None):
        return _built_in(method, built_in)
    source, _, class_name = adapter.rpartition(":")
    is_module = all(part.isidentifier() for part in source.split("."))
    if not class_name.isidentifier() or not (source.endswith(".py") or is_module):
        raise ConfigError(
            f'{method.where}.adapter is {adapter!r}. Give "file.py:Class", "module:Class" or a built-in name. '
            + suggest(adapter, BUILT_IN)
        )
    if source.endswith(".py"):
        source = str(locate(source, config_file.parent))
    return replace(method, adapter=f"{source}:{class_name}")


def _built_in(method: Method, adapter: str) -> Method:
    module, _, class_name = adapter.partition(":")
    model = getattr(importlib.import_module(module), class_name)
    description: Description = model.description
    if description.upstream and not method.table.repo:
        raise ConfigError(f"{method.where} needs `repo`: your checkout of {description.upstream}.")

    known = {
        name: p.default for name, p in inspect.signature(model).parameters.items() if name not in ("device", "repo")
    }
    for name in method.options:
        if name not in known:
            raise ConfigError(f"{method.where}.options: unknown option '{name}'. {suggest(name, known)}")
    options = known | method.options
    for name, value in options.items():
        if value is inspect.Parameter.empty:
            raise ConfigError(f'{method.where} needs the option `{name}`. Add options = {{ {name} = "..." }}.')
        if name in description.paths and value is not None:
            if not isinstance(value, str):
                raise ConfigError(f"{method.where}.options.{name} is {value!r}. Give a path in quotes.")
            options[name] = str(locate(value, method.config_file.parent))
    return replace(method, adapter=adapter, built_in=True, description=description, options=options)
