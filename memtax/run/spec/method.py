"""A method of the config, with its defaults filled in."""

from __future__ import annotations

import inspect
import os
import shutil
import sys
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from memtax.config.methods import MethodTable, SweptMethod
from memtax.config.values import locate
from memtax.core.errors import ConfigError, suggest
from memtax.datasets.imported import ImportedVideos
from memtax.machine.launcher import Launcher
from memtax.models.catalog import BASELINES, BUILT_IN, built_in_class
from memtax.models.description import Description, Labels
from memtax.models.options import check_options
from memtax.models.process.wire import Launch
from memtax.run.spec.arguments import named_files
from memtax.store.schema import Sweep


@dataclass(frozen=True, eq=False)
class Method:
    """A run has one object for each method, so they compare and hash by identity."""

    name: str
    table: MethodTable
    config_file: Path
    adapter: str | None
    """`/path/file.py:Class` or `module:Class`. None for a command, and where the videos were made elsewhere."""
    built_in: str | None
    """The adapter's name in the catalog."""
    description: Description
    options: dict[str, Any]
    defaults: dict[str, Any] = field(default_factory=dict)
    """Of a built-in adapter's options."""

    @property
    def where(self) -> str:
        return f"{self.config_file}: methods.{self.name}"

    @cached_property
    def imported(self) -> ImportedVideos | None:
        return ImportedVideos(self.table.videos, self.name) if self.table.videos else None

    @property
    def made_elsewhere(self) -> bool:
        """Whether memtax cannot know what its videos were made from. A bundle's are imported, but memtax made them."""
        return bool(self.table.videos) and not self.table.bundled

    @property
    def gpus(self) -> int:
        if self.table.videos:
            return 0
        return self.description.gpus if self.table.gpus is None else self.table.gpus

    @property
    def labels(self) -> Labels:
        return Labels(**asdict(self.description.labels) | self.table.labels.model_dump(exclude_none=True))

    @property
    def sweep(self) -> Sweep | None:
        if self.table.bundled:
            return self.table.bundled.sweep
        return self.table.point if isinstance(self.table, SweptMethod) else None

    @property
    def table_name(self) -> str:
        """Its name in the config, which the methods of a sweep share."""
        return self.sweep.of if self.sweep else self.name

    def goes_by(self, name: str | None) -> bool:
        """A sweep's name stands for all of its methods."""
        return name in (None, self.name, self.table_name)

    @property
    def source(self) -> str:
        """The adapter's file or module."""
        return str(self.adapter).rpartition(":")[0]

    def search_path(self) -> list[Path]:
        """Where the user's own modules are found first. A built-in adapter adds its checkout itself."""
        if self.built_in:
            return []
        return list(dict.fromkeys(filter(None, [self.code_folder(), self.table.repo, self.config_file.parent])))

    def homes(self) -> list[str]:
        """The folders of the project, the adapter or script, and the checkout, also with their links resolved."""
        folders = filter(None, [self.config_file.parent, self.code_folder(), self.table.repo])
        return list(dict.fromkeys(str(spelling) for folder in folders for spelling in (folder, folder.resolve())))

    def code_folder(self) -> Path | None:
        """That of the adapter's file, or of the command's first script."""
        files = named_files(self.table, self.config_file.parent) if self.table.command else [Path(self.source)]
        return next((file.parent for file in files if file.suffix == ".py"), None)

    def python(self) -> Path:
        named = self.table.python
        if named is None:
            return Path(sys.executable)
        if os.sep not in named:
            named = shutil.which(named) or named
        path = locate(named, self.config_file.parent)
        if not path.is_file() or not os.access(path, os.X_OK):
            raise ConfigError(f"{self.where}.python: {path} is not a program. Name its environment's bin/python.")
        return path

    def launcher(self) -> Launcher:
        torchrun = self.table.torchrun
        if torchrun is None:
            torchrun = self.description.torchrun and self.gpus > 1
        launch = Launch(
            adapter=str(self.adapter),
            search_path=list(map(str, self.search_path())),
            repo=str(self.table.repo) if self.table.repo else None,
            options=self.options,
            gpus=self.gpus,
            ranks=self.gpus if torchrun else 0,
            imports=list(self.description.imports),
            output_range=self.table.output_range,
            trim_tail=self.table.trim_tail,
        )
        folder = self.config_file.parent
        timeouts = self.table.timeout, self.table.load_timeout
        return Launcher(self.name, launch, self.python(), folder, *timeouts, self.homes(), self.table.command or ())


def resolve_method(name: str, table: MethodTable, config_file: Path) -> Method:
    """Check all that the config alone can tell. Files are checked only when the method runs."""
    method = Method(name, table, config_file, None, None, Description(Labels()), dict(table.options))
    if table.videos:
        if name.casefold() not in BASELINES:
            return method
        # A published model's form of memory is the same wherever its videos were made.
        labels = built_in_class(name.casefold()).description.labels
        return replace(method, description=Description(labels))
    if table.command:
        return method
    if table.torchrun and table.gpus == 0:
        raise ConfigError(f"{method.where}: `torchrun` starts one process for each GPU. Set `gpus` to 1 or more.")
    adapter = (table.adapter or name).strip()
    if adapter in BUILT_IN:
        return _built_in(method, adapter)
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


def _built_in(method: Method, built_in: str) -> Method:
    model = built_in_class(built_in)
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
    try:
        check_options(model, method.options)
    except ConfigError as error:
        raise ConfigError(f"{method.where}.options: {error}") from None
    for name, value in options.items():
        if value is inspect.Parameter.empty:
            raise ConfigError(f'{method.where} needs the option `{name}`. Add options = {{ {name} = "..." }}.')
        if name in description.paths and value is not None:
            if not isinstance(value, str):
                raise ConfigError(f"{method.where}.options.{name} is {value!r}. Give a path in quotes.")
            options[name] = str(locate(value, method.config_file.parent))
    return replace(
        method, adapter=BUILT_IN[built_in], built_in=built_in, description=description, options=options, defaults=known
    )
